//! The command line. The doc comments on its commands and flags are its help and its reference.

mod backlog;
mod conversation;
mod demo;
mod init;
mod knowledge;
mod memory;
mod morning;
mod plugin;
mod progress;
mod queue;
#[cfg(test)]
mod reference;
mod run;
mod spec;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};
use orchestrator::Project;
use orchestrator::run::control::DETACHED;

pub use run::parse_until;

/// Works through your task queue with parallel Claude Code agents, and lands only tested, reviewed commits
#[derive(Parser)]
#[command(name = "nightloop", version, after_help = "Start with `nightloop demo`, then `nightloop run TODO.md`.")]
struct Cli {
    /// Work as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR", display_order = 900)]
    start_in: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Find out how the project is set up and tested, try that, and save it in nightloop.toml
    Init {
        /// Only show what the project's files suggest; run and save nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        json: Json,
    },
    #[command(flatten)]
    Run(run::Command),
    #[command(flatten)]
    Queue(queue::Command),
    #[command(flatten)]
    Backlog(backlog::Command),
    #[command(flatten)]
    Morning(morning::Command),
    #[command(flatten)]
    Knowledge(knowledge::Command),
    /// Tie sections of Markdown specs to tasks, and see which are verified
    #[command(subcommand)]
    Spec(spec::Command),
    /// Watch the real loop on a sample project, with a scripted agent and no account
    Demo,
    /// Install the Claude Code plugin: slash commands, hooks and the MCP server
    Setup {
        /// Remove it again
        #[arg(long)]
        undo: bool,
    },
    /// Serve MCP on standard input and output, for Claude Code
    Mcp,
    /// Answer a Claude Code hook whose JSON is on standard input
    Hook {
        #[arg(long, hide = true)]
        night: bool,
    },
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args, Clone, Copy)]
struct Json {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Json {
    fn or<T: serde::Serialize>(self, value: &T, show: impl FnOnce(&T)) -> Result<()> {
        if self.json {
            return crate::terminal::print_json(value);
        }
        show(value);
        Ok(())
    }
}

/// A list as it was typed, where `""` stands for an empty one.
fn given(list: Option<Vec<String>>) -> Option<Vec<String>> {
    list.map(|list| list.into_iter().filter(|item| !item.is_empty()).collect())
}

pub fn reading() -> Result<Project> {
    Project::read(Path::new("."))
}

pub fn writing() -> Result<Rc<Project>> {
    Project::open(Path::new(".")).map(Rc::new)
}

/// Returns the exit code.
pub fn main() -> Result<i32> {
    let cli = Cli::parse();
    // A detached run is started in the folder that -C named.
    if let Some(folder) = cli.start_in.filter(|_| std::env::var_os(DETACHED).is_none()) {
        std::env::set_current_dir(&folder).with_context(|| format!("cannot work in {}", folder.display()))?;
    }
    match cli.command {
        Command::Init { dry_run, json } => return init::run(dry_run, json),
        Command::Run(command) => return command.run(),
        Command::Morning(command) => return command.run(),
        Command::Demo => return demo::run(),
        Command::Queue(command) => command.run()?,
        Command::Backlog(command) => command.run()?,
        Command::Knowledge(command) => command.run()?,
        Command::Spec(command) => command.run()?,
        Command::Setup { undo } => plugin::setup(undo)?,
        Command::Mcp => crate::mcp::serve()?,
        Command::Hook { night } => crate::hook::run(night),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "nightloop", &mut script);
            crate::terminal::print(&String::from_utf8_lossy(&script));
        }
    }
    Ok(0)
}
