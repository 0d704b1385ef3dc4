use std::fs::File;
use std::time::Duration;

use anyhow::Result;
use store::problem;

use crate::Project;

/// Proof of being the one process that may use the pool and move the landing branch. The system lets go
/// of it when that process dies, however it dies.
pub struct Lock {
    _file: File,
}

impl Lock {
    pub fn take(project: &Project) -> Result<Self> {
        Self::try_take(project)?.ok_or_else(|| {
            problem(
                "a run is already live in this repository",
                "`nightloop status` shows it, and `nightloop stop` ends it",
            )
        })
    }

    pub fn try_take(project: &Project) -> Result<Option<Self>> {
        let file = File::create(project.repo.store_folder().join("run.lock"))?;
        // It is held for an instant by somebody who is only looking, and after a kill by a child that was just starting.
        for _ in 0..100 {
            if file.try_lock().is_ok() {
                return Ok(Some(Self { _file: file }));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(None)
    }

    pub fn is_held(project: &Project) -> bool {
        File::open(project.repo.store_folder().join("run.lock")).is_ok_and(|file| file.try_lock_shared().is_err())
    }
}
