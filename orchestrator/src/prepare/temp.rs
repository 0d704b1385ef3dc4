//! Temp folders with short paths. A Unix socket's path holds about a hundred bytes, and tests make sockets there.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::process::{Pid, test_kill_process};

use crate::process::remove_folder;

const PREFIX: &str = "nl";

/// This process's folder under `/tmp`. A link in the state folder tells the next run of it, should this one be killed.
pub struct TempRoot {
    path: PathBuf,
    link: PathBuf,
}

impl TempRoot {
    pub fn create(state: &Path) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix(PREFIX).rand_bytes(4).tempdir_in("/tmp");
        let path = folder.context("cannot make a folder in /tmp")?.keep();
        // Servers that refuse to run as root have their data below it.
        let mode = if rustix::process::geteuid().is_root() { 0o711 } else { 0o700 };
        std::fs::set_permissions(&path, PermissionsExt::from_mode(mode))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let link = state.join(format!("tmp/{}-{name}", std::process::id()));
        std::fs::create_dir_all(state.join("tmp"))?;
        std::os::unix::fs::symlink(&path, &link)?;
        Ok(Self { path, link })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for TempRoot {
    fn drop(&mut self) {
        // If it cannot be removed now, the link stays, and the next run tries again.
        if remove_folder(&self.path).is_ok() {
            let _ = std::fs::remove_file(&self.link);
        }
    }
}

/// Removes the temp folders of processes that were killed.
pub fn remove_abandoned(state: &Path) {
    for link in state.join("tmp").read_dir().into_iter().flatten().flatten() {
        let name = link.file_name().to_string_lossy().into_owned();
        let owner = name.split('-').next().and_then(|id| Pid::from_raw(id.parse().ok()?));
        if link.file_type().is_ok_and(|kind| kind.is_dir()) {
            let _ = remove_folder(&link.path());
        } else if let (Ok(path), Some(Err(_))) = (link.path().read_link(), owner.map(test_kill_process)) {
            drop(TempRoot { path, link: link.path() });
        }
    }
}
