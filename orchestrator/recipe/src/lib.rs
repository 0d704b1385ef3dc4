//! What a project's set-up, services and gates are. Files go in and candidates come out; nothing here runs a command.
//!
//! [`Proposal::detect`] reads the project's CI (`ci`), then its manifests, by the rows of `ecosystems.toml`. Then
//! [`search`] has the candidates tried, and those that hold make the [`Recipe`].
#![warn(missing_docs)]

mod candidates;
mod chosen;
mod ci;
mod database_url;
pub mod dotenv;
mod ecosystem;
mod files;
mod part;
mod probe;
mod proposal;
mod save;
pub mod script;
pub mod search;
mod service;
pub mod setup;
#[cfg(test)]
mod tests;
mod trial;

pub use chosen::{Coverage, Recipe};
pub use database_url::DatabaseUrl;
pub use ecosystem::{Carry, carried_files, how_to_get, is_setup_input, lock_command, tool_variables};
pub use files::{Files, is_within, resolve};
pub use part::{Part, hints_at_tests, is_test, language_of};
pub use proposal::{Candidate, Machine, Proposal};
pub use save::with_recipe;
pub use service::{Kind, Service, merge_services};

/// The variable that holds the root of the worktree in which a command runs.
pub const WORKTREE: &str = "NIGHTLOOP_WORKTREE";
