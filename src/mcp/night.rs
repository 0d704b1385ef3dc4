//! A night agent's tools. It can look things up, record and file, but not mark work done or start a run.

use anyhow::{Context, Result};
use orchestrator::agent::desk::{self, Ask};

use super::day::Query;
use super::{Tool, tool};

pub fn tools() -> Vec<Tool> {
    let mut tools =
        vec![tool("search", "Search the project's decisions, memories and tasks.", |Query { query }, _| {
            ask(Ask::Search(query))
        })];
    if std::env::var("NIGHTLOOP_ROLE").is_ok_and(|role| role == "developer") {
        tools.push(tool("decide", "Record a decision now, so that parallel agents hear of it.", |ruling, _| {
            ask(Ask::Decide(ruling))
        }));
        tools.push(tool("file_task", "File a follow-up task for a later run.", |follow_up, _| {
            ask(Ask::File(follow_up))
        }));
    }
    tools
}

fn ask(ask: Ask) -> Result<String> {
    desk::ask(&std::env::var(desk::ADDRESS).context("no run is live")?, &ask)
}
