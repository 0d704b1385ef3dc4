//! The front doors: the command line, the hook, the MCP server and the web page. The rules are all in
//! the libraries.

#[macro_use]
mod terminal;

mod cli;
mod hook;
mod mcp;
mod show;
mod web;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use orchestrator::process::{confine, keeper, network};

fn main() -> ExitCode {
    let mut words = std::env::args_os();
    let (name, arguments): (PathBuf, Vec<OsString>) = (words.next().unwrap_or_default().into(), words.collect());
    // These run around every command of a night, so they skip the command line's parser.
    let result = match arguments.split_first() {
        _ if name.ends_with(confine::ALIAS) => confine::run(&arguments),
        Some((first, rest)) if first == keeper::FLAG => keeper::keep(rest),
        Some((first, rest)) if first == confine::FLAG => confine::run(rest),
        Some((first, rest)) if first == network::FLAG => network::create_namespace(rest),
        _ => cli::main(),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        terminal::fail(&error);
        2
    }) as u8)
}
