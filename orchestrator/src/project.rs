use std::path::{Path, PathBuf};

use anyhow::Result;
use store::{JobId, Store, text};

use crate::git::{Git, Repo};
use crate::settings::Settings;

/// A repository with its store: what every command starts from.
pub struct Project {
    pub repo: Repo,
    pub store: Store,
    /// Logs and caches, outside the repository, where no test runner finds them.
    pub state: PathBuf,
}

impl Project {
    /// Opens the project that `folder` is in, and creates its store if it has none.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::with(Repo::discover(folder)?, Store::open)
    }

    /// Opens it for reading, which leaves no trace in a repository that does not use nightloop.
    pub fn read(folder: &Path) -> Result<Self> {
        Self::with(
            Repo::discover(folder)?,
            |folder| if Store::exists(folder) { Store::open(folder) } else { Store::scratch() },
        )
    }

    /// Opens it only if it already uses nightloop.
    pub fn existing(folder: &Path) -> Result<Option<Self>> {
        let repo = Repo::discover(folder).ok().filter(|repo| Store::exists(&repo.store_folder()));
        repo.map(|repo| Self::with(repo, Store::open)).transpose()
    }

    fn with(repo: Repo, open: impl Fn(&Path) -> Result<Store>) -> Result<Self> {
        let store = open(&repo.store_folder())?;
        let name = repo.common.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(16).collect();
        let state =
            state_home().join(format!("{name}-{}", &text::digest(repo.common.as_os_str().as_encoded_bytes())[..8]));
        Ok(Self { repo, store, state })
    }

    /// Git on the repository itself, with no work tree.
    pub fn git(&self) -> Git {
        Git::new(&self.repo.common, None, &self.state).with_settings(self.repo.identity())
    }

    /// Git in the user's checkout.
    pub fn checkout_git(&self) -> Git {
        Git::new(&self.repo.git_dir, Some(&self.repo.root), &self.state).with_settings(self.repo.identity())
    }

    pub fn settings(&self) -> Result<Settings> {
        Settings::load(&self.repo.root)
    }

    /// The folder of the worktrees. Many tools skip or refuse whatever lies below a folder whose name starts with a
    /// dot, as the usual state folder does, so a project's tests would fail there.
    pub fn worktrees(&self) -> PathBuf {
        let in_state = self.state.join("worktrees");
        if in_state.exists() { in_state } else { self.worktrees_in_plain_sight().unwrap_or(in_state) }
    }

    /// Where the worktrees belong, if that is not in the state folder.
    pub(crate) fn worktrees_in_plain_sight(&self) -> Option<PathBuf> {
        let is_hidden = |path: &Path| path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        let home = home().canonicalize().ok().filter(|home| is_hidden(&self.state) && !is_hidden(home))?;
        Some(home.join("nightloop-worktrees").join(self.state.file_name()?))
    }

    pub fn log_path(&self, job: JobId) -> PathBuf {
        self.state.join(format!("logs/{job}.log"))
    }
}

pub(crate) fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_else(std::env::temp_dir)
}

/// The folder that holds every project's state.
pub fn state_home() -> PathBuf {
    let set = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    set.unwrap_or_else(|| home().canonicalize().unwrap_or_else(|_| home()).join(".local/state")).join("nightloop")
}

/// Runs the loop's futures. They share the store, so they all live on one thread.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, future);
    // A prompt that timed out leaves a thread reading the terminal.
    runtime.shutdown_background();
    result
}
