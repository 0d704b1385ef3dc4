//! Runs `git` so that nothing an agent wrote can run with it: the git folder is named, and hooks are off.

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use anyhow::{Result, bail, ensure};
use store::problem;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::{Commit, Tree};
use crate::process::OWNER;

/// Set when nightloop is called from a git hook or alias, and wrong for everything that it starts.
pub const LOCATION_VARIABLES: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

const CONFIG: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    // What the store points to must survive a power cut.
    "core.fsync=objects,reference",
    "core.fsyncMethod=batch",
    "color.ui=false",
    "log.showSignature=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
];

/// A filter or a submodule may wait on the network for ever.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30 * 60);
/// Enough for any change that a model could read.
const MOST_DIFF: u64 = 4 << 20;

#[derive(Clone)]
pub struct Git {
    git_dir: PathBuf,
    work_tree: Option<PathBuf>,
    pub(super) state: PathBuf,
    author: Author,
    /// Settings of the checkout's, each as `name=value`.
    settings: Vec<String>,
}

/// The variables that name a commit's author. With none, it is the user.
pub type Author = Vec<(&'static str, String)>;

impl Git {
    pub fn new(git_dir: &Path, work_tree: Option<&Path>, state: &Path) -> Self {
        Self {
            git_dir: git_dir.into(),
            work_tree: work_tree.map(Into::into),
            state: state.into(),
            author: Author::new(),
            settings: Vec::new(),
        }
    }

    pub fn with_settings(self, settings: Vec<String>) -> Self {
        Self { settings, ..self }
    }

    pub fn by(self, author: Author) -> Self {
        Self { author, ..self }
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        for name in LOCATION_VARIABLES {
            command.env_remove(name);
        }
        command.env("GIT_DIR", &self.git_dir).envs(self.work_tree.iter().map(|path| ("GIT_WORK_TREE", path)));
        command.env(OWNER, &self.state).envs(self.author.clone()).envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            // A large file that the user has not downloaded stays a pointer, as it is in their checkout.
            ("GIT_LFS_SKIP_DOWNLOAD_ERRORS", "1"),
            ("LANGUAGE", "en"),
        ]);
        let settings = self.settings.iter().map(String::as_str).chain(CONFIG.iter().copied());
        command.args(settings.flat_map(|setting| ["-c", setting])).args(args);
        // In a group of its own, so that Ctrl-C does not cut a write short.
        command.current_dir(self.work_tree.as_ref().unwrap_or(&self.git_dir)).stdin(Stdio::null()).process_group(0);
        command
    }

    pub async fn output(&self, args: &[&str]) -> Result<Output> {
        let child = self.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let child = child.map_err(|error| problem(format!("cannot run git: {error}"), "install git 2.38 or later"))?;
        let group = child.id().and_then(|id| rustix::process::Pid::from_raw(id as i32));
        let mut output = std::pin::pin!(child.wait_with_output());
        let Ok(output) = tokio::time::timeout(PATIENCE, &mut output).await else {
            let _ = group.map(|group| rustix::process::kill_process_group(group, rustix::process::Signal::TERM));
            bail!("git {} did not finish in {}", name(args), store::Minutes::from(PATIENCE));
        };
        Ok(output?)
    }

    /// What the command printed, without the last line break.
    pub async fn run(&self, args: &[&str]) -> Result<String> {
        let output = self.output(args).await?;
        if !output.status.success() {
            bail!("git {} failed: {}", name(args), String::from_utf8_lossy(&output.stderr).trim());
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into())
    }

    /// The same for a command whose failure only means "no".
    pub async fn attempt(&self, args: &[&str]) -> Result<Option<String>> {
        let output = self.output(args).await?;
        Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into()))
    }

    /// The entries of a command that was given `-z`.
    pub async fn list(&self, args: &[&str]) -> Result<Vec<String>> {
        Ok(self.run(args).await?.split('\0').filter(|entry| !entry.is_empty()).map(Into::into).collect())
    }

    pub async fn files(&self, commit: &Commit) -> Result<Vec<String>> {
        self.list(&["ls-tree", "-r", "-z", "--name-only", "--full-tree", &commit.0]).await
    }

    /// The same for a tree, without links and submodules.
    pub async fn regular_files(&self, tree: &Tree) -> Result<Vec<String>> {
        let entries = self.list(&["ls-tree", "-r", "-z", "--full-tree", &tree.0]).await?;
        let regular = entries.iter().filter(|entry| entry.starts_with("100"));
        Ok(regular.filter_map(|entry| entry.split_once('\t')).map(|(_, path)| path.into()).collect())
    }

    /// The patch between two commits or trees, cut off at a few megabytes.
    pub async fn diff(&self, from: &str, to: &str) -> Result<String> {
        let mut child =
            self.command(&["diff-tree", "-p", "-M", from, to]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut patch = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MOST_DIFF).read_to_end(&mut patch).await?;
        }
        if !child.wait().await?.success() && patch.is_empty() {
            bail!("git cannot compare {from} with {to}");
        }
        Ok(String::from_utf8_lossy(&patch).into())
    }

    /// The same, whole and byte for byte, to apply.
    pub async fn patch(&self, from: &str, to: &str) -> Result<Vec<u8>> {
        let output = self.output(&["diff-tree", "-p", "-M", "--binary", from, to]).await?;
        ensure!(output.status.success(), "git cannot compare {from} with {to}");
        Ok(output.stdout)
    }

    /// The files that differ, and the lines added and removed.
    pub async fn changes(&self, from: &str, to: &str) -> Result<(Vec<String>, u32, u32)> {
        let (mut files, mut added, mut removed) = (Vec::new(), 0, 0);
        for entry in self.list(&["diff-tree", "-r", "-z", "--numstat", from, to]).await? {
            if let [plus, minus, path] = entry.splitn(3, '\t').collect::<Vec<_>>()[..] {
                (added, removed) = (added + plus.parse().unwrap_or(0), removed + minus.parse().unwrap_or(0));
                files.push(path.into());
            }
        }
        Ok((files, added, removed))
    }

    /// An unsigned commit for nightloop's own use.
    pub async fn draft(&self, tree: &Tree, parents: &[&Commit], message: &str) -> Result<Commit> {
        let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", message, &tree.0];
        args.extend(parents.iter().flat_map(|parent| ["-p", &parent.0]));
        self.run(&args).await.map(Commit)
    }

    pub async fn set_ref(&self, name: &str, commit: &Commit) -> Result<()> {
        self.run(&["update-ref", name, &commit.0]).await.map(drop)
    }
}

fn name<'a>(args: &[&'a str]) -> &'a str {
    args.iter().copied().find(|arg| !arg.starts_with('-') && !arg.contains('=')).unwrap_or_default()
}
