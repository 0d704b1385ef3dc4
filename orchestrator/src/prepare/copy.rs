//! Copies installed dependencies to another place, where the paths inside them have to change.
//!
//! `std::fs::copy` makes a reflink where the file system has them, as APFS, Btrfs and XFS do.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use regex::bytes::{Captures, Regex};

/// Paths are looked for in text files up to this size.
const LARGEST_TEXT: u64 = 2 << 20;
const MOST_THREADS: usize = 8;

#[derive(Default)]
pub struct Copier {
    /// Each old path, and the one that takes its place in text files and links. The first that fits counts.
    pub moves: Vec<(PathBuf, PathBuf)>,
    /// The files that hold such a path, if they are known.
    pub movable: Option<BTreeSet<PathBuf>>,
    /// Where to link those files from that their package manager never edits in place. With none, all are copied.
    pub store: Option<PathBuf>,
}

impl Copier {
    /// Copies the `entries` of `from` to the same places in `to`. Returns the files that held an old path.
    pub async fn run(self, from: PathBuf, to: PathBuf, entries: Vec<String>) -> Result<BTreeSet<PathBuf>> {
        tokio::task::spawn_blocking(move || self.copy(&from, &to, &entries)).await?
    }

    fn copy(&self, from: &Path, to: &Path, entries: &[String]) -> Result<BTreeSet<PathBuf>> {
        let olds: Vec<String> = self.moves.iter().map(|(old, _)| regex::escape(&old.to_string_lossy())).collect();
        let old_path = Regex::new(&format!(r"({})((?-u:[^\w.-])|$)", olds.join("|")))?;
        let mut files = Vec::new();
        for entry in entries
            .iter()
            .map(|entry| from.join(entry.trim_end_matches('/')))
            .filter(|path| path.symlink_metadata().is_ok())
        {
            std::fs::create_dir_all(to.join(entry.strip_prefix(from)?.parent().unwrap_or(Path::new(""))))?;
            for found in walkdir::WalkDir::new(entry).follow_root_links(false) {
                let found = found?;
                let name = found.path().strip_prefix(from)?;
                if found.file_type().is_dir() {
                    std::fs::create_dir_all(to.join(name))?;
                } else if found.file_type().is_symlink() {
                    let target = self.moved(&old_path, found.path().read_link()?.as_os_str().as_bytes());
                    std::os::unix::fs::symlink(std::ffi::OsString::from_vec(target), to.join(name))?;
                } else if found.file_type().is_file() {
                    files.push(name.to_owned());
                }
            }
        }
        let (next, changed) = (AtomicUsize::new(0), Mutex::new(BTreeSet::new()));
        // Threads take runs of files, since two that create files in one folder wait for each other.
        let runs: Vec<&[PathBuf]> = files.chunks(128).collect();
        let work = || {
            while let Some(run) = runs.get(next.fetch_add(1, Ordering::Relaxed)) {
                for name in *run {
                    if self
                        .file(&old_path, from, to, name)
                        .with_context(|| format!("cannot copy {}", name.display()))?
                    {
                        changed.lock().unwrap_or_else(std::sync::PoisonError::into_inner).insert(name.clone());
                    }
                }
            }
            Ok::<_, anyhow::Error>(())
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().map_err(|_| anyhow::anyhow!("a copy failed"))?)
        })?;
        Ok(changed.into_inner()?)
    }

    /// Returns whether the file held an old path.
    fn file(&self, old_path: &Regex, from: &Path, to: &Path, name: &Path) -> Result<bool> {
        let (original, copy) = (from.join(name), to.join(name));
        let about = original.metadata()?;
        if self.movable.as_ref().map_or(about.len() <= LARGEST_TEXT, |movable| movable.contains(name)) {
            let text = std::fs::read(&original)?;
            if old_path.is_match(&text) && !text.contains(&0) {
                std::fs::write(&copy, self.moved(old_path, &text))?;
                std::fs::set_permissions(&copy, about.permissions())?;
                return Ok(true);
            }
        }
        // pnpm, Bun and uv link files from their stores themselves, and pip only ever replaces a file.
        let is_never_edited = about.nlink() > 1 || name.iter().any(|folder| folder == "site-packages");
        let Some(stored) = self.store.as_ref().filter(|_| is_never_edited).map(|store| store.join(name)) else {
            return copy_with_time(&original, &copy, &about).map(|()| false);
        };
        if std::fs::hard_link(&stored, &copy).is_err() {
            copy_with_time(&original, &copy, &about)?;
            // Another worktree may have stored it meanwhile, which does as well.
            let _ = std::fs::create_dir_all(stored.parent().unwrap_or(&stored))
                .and_then(|()| std::fs::hard_link(&copy, &stored));
        }
        Ok(false)
    }

    fn moved(&self, old_path: &Regex, text: &[u8]) -> Vec<u8> {
        let replace = |found: &Captures| {
            let new = self.moves.iter().find(|(old, _)| old.as_os_str().as_bytes() == &found[1]);
            [new.map_or(&found[1], |(_, new)| new.as_os_str().as_bytes()), &found[2]].concat()
        };
        old_path.replace_all(text, replace).into_owned()
    }
}

/// Compiled Python is thrown away if its source seems to have changed.
fn copy_with_time(original: &Path, copy: &Path, about: &Metadata) -> Result<()> {
    std::fs::copy(original, copy)?;
    Ok(File::open(copy)?.set_modified(about.modified()?)?)
}

/// Whether a file of `from` can be given to `to` as a reflink. Every Mac's disk can; elsewhere one is tried.
pub fn can_clone_files(from: &Path, to: &Path) -> bool {
    #[cfg(target_os = "linux")]
    {
        let files = File::open(from.join("config")).and_then(|original| Ok((original, tempfile::tempfile_in(to)?)));
        files.is_ok_and(|(original, copy)| rustix::fs::ioctl_ficlone(copy, original).is_ok())
    }
    #[cfg(not(target_os = "linux"))]
    from.metadata().and_then(|from| Ok(from.dev() == to.metadata()?.dev())).unwrap_or(false)
}

/// Starts a new worktree with the checkout's copies of `files`, which as reflinks take no room. Git then replaces any
/// that is not what it should be, so a failure here costs nothing.
pub fn clone_large_files(checkout: &Path, worktree: &Path, files: &[&str]) {
    for name in files {
        let (original, copy) = (checkout.join(name), worktree.join(name));
        if original.symlink_metadata().is_ok_and(|about| about.is_file()) {
            let _ =
                std::fs::create_dir_all(copy.parent().unwrap_or(worktree)).and_then(|()| std::fs::copy(original, copy));
        }
    }
}
