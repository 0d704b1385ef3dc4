//! The handoff store: one SQLite file that every nightloop process opens for itself.
//!
//! `queue` holds the tasks, `knowledge` what agents are told, `ledger` what runs did, and `backlog`
//! reads the files that people keep their tasks in.

#[macro_use]
mod values;

pub mod backlog;
mod database;
mod export;
pub mod glob;
pub mod knowledge;
pub mod ledger;
mod problem;
pub mod queue;
pub mod text;

pub use database::Store;
pub use problem::{Problem, problem};
pub use values::{ConversationId, DecisionId, JobId, MemoryId, Minutes, RunId, TaskId, Time, Usd};
