//! Child processes: each under a keeper that outlives a crash, within time limits, and confined.

mod child;
pub mod confine;
mod environment;
mod gauge;
pub mod keeper;
mod log;
pub mod machine;
pub mod network;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};

pub use child::{Exit, Interrupted, Launch, Next, capture};
pub use environment::{Environment, PARENT_CONVERSATION};
pub use gauge::Gauge;
pub use log::{Log, prune_logs};

/// In the environment of all that a project's runs start, so that orphans, and only those, can be found.
pub const OWNER: &str = "NIGHTLOOP_OWNER";

/// This program. Asked once, because the answer changes if it is upgraded during a run.
pub fn program() -> &'static Path {
    static PROGRAM: LazyLock<PathBuf> =
        LazyLock::new(|| std::env::current_exe().unwrap_or_else(|_| "nightloop".into()));
    &PROGRAM
}

/// Removes a folder of nightloop's own, if it is there, even where a tool has made parts of it read-only.
pub fn remove_folder(folder: &Path) -> Result<()> {
    if folder.exists() && std::fs::remove_dir_all(folder).is_err() {
        std::process::Command::new("chmod").args(["-R", "u+rwX"]).arg(folder).output()?;
        std::fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    Ok(())
}
