//! The morning: the report, the three decisions, and the ways to look closer.

use anyhow::Result;
use clap::{Args, Subcommand};
use orchestrator::block_on;
use orchestrator::morning::{self, Errand};
use orchestrator::plan::Scope;
use orchestrator::run::Options;
use store::queue::Selection;
use store::text::count;
use store::{RunId, TaskId};

use super::{Json, reading, writing};
use crate::{show, terminal};

#[derive(Subcommand)]
pub enum Command {
    /// Show what a run did, with what needs you first
    Report {
        /// A past run, such as r3 [default: the last]
        run: Option<RunId>,
        /// List the runs instead
        #[arg(long)]
        list: bool,
        /// Print Markdown
        #[arg(long, conflicts_with_all = ["html", "json"])]
        markdown: bool,
        /// Print one self-contained HTML page
        #[arg(long, conflicts_with = "json")]
        html: bool,
        #[command(flatten)]
        json: Json,
    },
    /// Serve the dashboard on loopback
    Ui {
        /// The port [default: any free one]
        #[arg(long)]
        port: Option<u16>,
        /// Only print the address
        #[arg(long)]
        no_open: bool,
    },
    /// Bring the landed work into your branch, and tick the backlog file
    Accept(Gates),
    /// Take out a task and all that depends on it, and reopen them
    Reject {
        /// The task
        id: TaskId,
        /// What was wrong; every later attempt is told
        #[arg(long, value_name = "TEXT")]
        why: String,
        #[command(flatten)]
        gates: Gates,
    },
    /// Answer a blocked task's question, which puts it back in the queue
    Answer {
        /// The task
        id: TaskId,
        /// Your answer
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Queue a correction on top of a task that has landed
    Revise {
        /// The task
        id: TaskId,
        /// What should be different
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Show a task's change, or its last attempt
    Diff {
        /// The task
        id: TaskId,
        #[command(flatten)]
        json: Json,
    },
    /// Open a shell in a prepared worktree of the night's result; when piped, print its path
    Try,
    /// Finish a task yourself in Claude Code, then send it through the gates
    Takeover {
        /// The task
        id: TaskId,
        #[command(flatten)]
        gates: Gates,
    },
    /// Push the landing branch, and open or update a pull request with `gh`
    Pr {
        /// The remote [default: your branch's, or origin]
        #[arg(long)]
        remote: Option<String>,
    },
}

#[derive(Args)]
pub struct Gates {
    /// The gate, in place of the settings' or the last run's
    #[arg(long, value_name = "CMD")]
    test: Option<String>,
}

impl Gates {
    fn test(self, project: &orchestrator::Project) -> Option<store::ledger::Gate> {
        self.test.map(|command| project.repo.typed_gate(command))
    }
}

impl Command {
    pub fn run(self) -> Result<i32> {
        match self {
            Self::Report { list: true, json, .. } => {
                let store = reading()?.store;
                let runs = store.runs(u32::MAX)?;
                let row = |run: &store::ledger::Run| {
                    let (landed, cost) = store.run_totals(run.id).unwrap_or_default();
                    [
                        run.id.to_string(),
                        run.started.to_string(),
                        run.branch.clone(),
                        count(landed, "task"),
                        cost.to_string(),
                    ]
                };
                json.or(&runs, |runs| terminal::table(runs.iter().map(row), None))?;
            }
            Self::Report { run, markdown, html, json, .. } => {
                json.or(&morning::report(&reading()?, run)?, |report| {
                    let page = show::report(report, false);
                    terminal::print(&if markdown {
                        page.markdown()
                    } else if html {
                        page.html()
                    } else {
                        page.terminal()
                    });
                })?
            }
            Self::Ui { port, no_open } => {
                crate::web::serve(reading()?.repo.root, port.unwrap_or(0), !no_open && terminal::is_attended())?
            }
            Self::Accept(gates) => {
                let project = writing()?;
                let test = gates.test(&project);
                say!("{}", block_on(morning::carry_out(project, Errand::Accept { test }))?)
            }
            Self::Reject { id, why, gates } => {
                let project = writing()?;
                let test = gates.test(&project);
                say!("{}", block_on(morning::carry_out(project, Errand::Reject { task: id, why, test }))?)
            }
            Self::Answer { id, text } => {
                writing()?.store.answer(id, &text.join(" "))?;
                say!("{id} is back in the queue.");
            }
            Self::Revise { id, text } => say!("{}", writing()?.store.revise(id, &text.join(" "))?),
            Self::Diff { id, json } if !json.json && !console::Term::stdout().is_term() => {
                // A reader such as `head` may close the pipe early.
                let _ = std::io::Write::write_all(&mut std::io::stdout(), &block_on(morning::patch(&reading()?, id))?);
            }
            Self::Diff { id, json } => diff(&block_on(morning::diff(&reading()?, id))?, json)?,
            Self::Try => {
                let path = block_on(morning::try_out(writing()?))?;
                say!("{}", path.display());
                if terminal::is_attended() {
                    say!("This shell is in the night's result; `exit` leaves it.");
                    std::process::Command::new(std::env::var_os("SHELL").unwrap_or("sh".into()))
                        .current_dir(path)
                        .status()?;
                }
            }
            Self::Takeover { id, gates } => {
                let project = writing()?;
                block_on(morning::take_over(project.clone(), id))?;
                let scope = Scope {
                    ids: Selection::parse(&[id.to_string()])?,
                    profile: Some(project.settings()?.profile),
                    label: None,
                };
                let last = project.store.last_run()?.and_then(|run| run.test.and(run.gates.into_iter().next()));
                let test = gates.test(&project);
                return super::run::start(project, Options { scope, test: test.or(last), ..Options::default() });
            }
            Self::Pr { remote } => {
                let project = writing()?;
                let body = show::report(&morning::report_for_review(&project)?, false).markdown();
                say!("{}", block_on(morning::pull_request(&project, remote.as_deref(), &body))?);
            }
        }
        Ok(0)
    }
}

fn diff(patch: &str, json: Json) -> Result<()> {
    json.or(&serde_json::json!({"diff": patch}), |_| {
        for line in terminal::tame(patch).lines() {
            let line = match line.chars().next() {
                Some('+') => console::style(line).green(),
                Some('-') => console::style(line).red(),
                Some(' ') | None => console::style(line),
                _ => console::style(line).dim(),
            };
            terminal::print(&line.to_string());
        }
    })
}
