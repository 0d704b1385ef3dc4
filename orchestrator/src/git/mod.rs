//! Git. `Repo` reads through git2; everything that writes goes through the `git` program, which alone
//! honours sparse checkouts, filters and merge drivers.

mod command;
mod merge;
mod repo;
mod worktree;

use serde::{Deserialize, Serialize};

pub use command::{Author, Git, LOCATION_VARIABLES};
pub use merge::Merge;
pub use repo::Repo;
pub use worktree::Worktree;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Commit(pub String);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tree(pub String);

impl Commit {
    pub fn short(&self) -> &str {
        &self.0[..self.0.len().min(8)]
    }
}

/// The ref that keeps a task's latest work until it lands.
pub fn task_ref(task: store::TaskId) -> String {
    format!("refs/nightloop/tasks/{task}")
}

/// The branch on which work for the user's branch `base` lands.
pub fn landing_branch(base: &str) -> String {
    format!("nightloop/{base}")
}
