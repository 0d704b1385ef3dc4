//! End to end, through the binary, with real git and real SQLite. The ignored tests need what `.ci/run`
//! installs, or take a minute.

#[path = "../support/mod.rs"]
mod support;

mod backlog;
mod branch;
mod claude_code;
mod dashboard;
mod faults;
mod gates;
mod handoff;
mod limits;
mod morning;
mod preflight;
mod recipes;
mod reject;
mod rounds;
mod safety;
mod services;
mod specs;
mod worktrees;
