//! One worktree of the pool: putting a tree into it, and taking its files into a commit.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Commit, Git, Tree};
use crate::Project;

/// A smaller file is quicker to check out than to copy and compare.
const LARGE_FILE_BYTES: u64 = 32 << 10;

pub struct Worktree {
    pub number: u32,
    pub path: PathBuf,
    pub git: Git,
    git_dir: PathBuf,
    excludes: String,
}

impl Worktree {
    pub fn at(project: &Project, number: u32) -> Self {
        let name = format!("nightloop-{number}");
        let (path, git_dir) = (project.worktrees().join(&name), project.repo.common.join("worktrees").join(name));
        let excludes = format!("core.excludesFile={}", project.state.join("excludes").display());
        let settings = [project.repo.identity(), project.repo.config_in(&["filter"])].concat();
        let git = Git::new(&git_dir, Some(&path), &project.state).with_settings(settings);
        Self { number, git, path, git_dir, excludes }
    }

    /// Whether git knows this very folder; in a copied repository it knows the original's.
    pub fn is_sound(&self) -> bool {
        let known = std::fs::read_to_string(self.git_dir.join("gitdir")).map(|path| self.git_dir.join(path.trim_end()));
        let folder = known.ok().and_then(|link| link.parent()?.canonicalize().ok());
        folder.is_some() && folder == self.path.canonicalize().ok()
    }

    /// Two of these at once race for git's lock, so the caller takes turns.
    pub async fn create(&self, project: &Project, at: &Commit) -> Result<()> {
        self.remove()?;
        std::fs::create_dir_all(&self.path)?;
        let path = self.path.to_string_lossy();
        project.git().run(&["worktree", "add", "--quiet", "--detach", "--no-checkout", "-ff", &path, &at.0]).await?;
        self.link_filter_keys(project)
    }

    /// A filter such as git-crypt keeps its key in a folder of its own name, which it looks for in each git folder.
    fn link_filter_keys(&self, project: &Project) -> Result<()> {
        let filters = project.repo.config_in(&["filter"]);
        for folder in [&project.repo.git_dir, &project.repo.common] {
            for entry in folder.read_dir()?.flatten().filter(|entry| entry.path().is_dir()) {
                let (name, link) =
                    (entry.file_name().to_string_lossy().into_owned(), self.git_dir.join(entry.file_name()));
                let is_named =
                    |filter: &String| [".", "-"].iter().any(|end| filter.starts_with(&format!("filter.{name}{end}")));
                if filters.iter().any(is_named) && link.symlink_metadata().is_err() {
                    std::os::unix::fs::symlink(entry.path(), link)?;
                }
            }
        }
        Ok(())
    }

    /// Gives a new worktree the checkout's large files, and has git keep those that are as `tree` has them.
    pub async fn start_from_checkout(&self, project: &Project, tree: &Tree) -> Result<()> {
        // Sizes would be fetched one by one in a partial clone, and a sparse checkout has no use for most files.
        let is_partial = project.repo.config_in(&["remote"]).iter().any(|setting| setting.contains(".promisor="));
        if is_partial
            || project.repo.is_set("core.sparsecheckout")
            || !crate::prepare::can_clone_files(&project.repo.common, &self.path)
        {
            return Ok(());
        }
        let entries = self.git.list(&["ls-tree", "-r", "-z", "--long", &tree.0]).await?;
        let is_large = |about: &str| {
            about.starts_with("100")
                && about.rsplit(' ').next().and_then(|size| size.parse().ok()) >= Some(LARGE_FILE_BYTES)
        };
        let large: Vec<&str> = entries
            .iter()
            .filter_map(|entry| entry.split_once('\t'))
            .filter(|(about, _)| is_large(about))
            .map(|(_, path)| path)
            .collect();
        if !large.is_empty() {
            crate::prepare::clone_large_files(&project.repo.root, &self.path, &large);
            self.git.run(&["read-tree", &tree.0]).await?;
            self.git.attempt(&["update-index", "-q", "--ignore-missing", "--refresh"]).await?;
        }
        Ok(())
    }

    pub fn remove(&self) -> Result<()> {
        [&self.git_dir, &self.path].into_iter().try_for_each(|folder| crate::process::remove_folder(folder))
    }

    /// Python reuses what it has compiled if a file's size and its time in whole seconds are the same. So a file must
    /// not be replaced within the second in which the last checkout wrote it.
    pub async fn wait_for_next_second(&self) {
        let written = self.git_dir.join("index").metadata().map(|about| about.mtime());
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        if let Some(next) = written.ok().and_then(|second| u64::try_from(second + 1).ok()) {
            // The clock by which files are stamped lags by up to a tick.
            let wait = (Duration::from_secs(next) + Duration::from_millis(15)).saturating_sub(now);
            tokio::time::sleep(wait.min(Duration::from_secs(2))).await;
        }
    }

    /// Makes the files those of `tree`, with HEAD at `base`, so that `git diff HEAD` shows the change.
    /// Ignored files stay, which keeps builds warm.
    pub async fn check_out(&self, project: &Project, base: &Commit, tree: &Tree) -> Result<()> {
        self.put(".git", Some(format!("gitdir: {}\n", self.git_dir.display()).as_bytes()))?;
        let files = async {
            self.git.run(&["read-tree", "-u", "--reset", &tree.0]).await?;
            self.git.run(&["-c", &self.excludes, "clean", "-ffdq"]).await
        };
        let head =
            ["-c", "core.logAllRefUpdates=false", "-c", "core.fsync=none", "update-ref", "--no-deref", "HEAD", &base.0];
        tokio::try_join!(files, self.git.run(&head))?;
        if self.path.join(".gitmodules").exists() {
            self.fill_submodules(&self.git, &self.git_dir, "", &project.repo.root).await?;
        }
        Ok(())
    }

    /// Clones the submodules of `folder` from the user's own copies, which needs no network and no credentials. One that
    /// they have left empty stays so.
    async fn fill_submodules(&self, git: &Git, git_dir: &Path, folder: &str, checkout: &Path) -> Result<()> {
        for (name, path) in submodules(git).await? {
            let inside = format!("{folder}{path}/");
            let local = checkout.join(&inside);
            if !local.join(".git").exists() {
                continue;
            }
            // An agent could have pointed its `.git` at a folder with hooks or filters of its own.
            self.put(&format!("{inside}.git"), None)?;
            let (url, active) =
                (format!("submodule.{name}.url={}", local.display()), format!("submodule.{name}.active=true"));
            let settings = ["-c", &url, "-c", &active, "-c", "protocol.file.allow=always", "--literal-pathspecs"];
            git.run(
                &[&settings[..], &["submodule", "update", "--quiet", "--force", "--checkout", "--", &path]].concat(),
            )
            .await?;
            let own_dir = git_dir.join("modules").join(&name);
            if self.path.join(&inside).join(".gitmodules").exists() {
                let own = Git::new(&own_dir, Some(&self.path.join(&inside)), &git.state);
                Box::pin(self.fill_submodules(&own, &own_dir, &inside, checkout)).await?;
            }
        }
        Ok(())
    }

    pub async fn empty_submodules(&self) -> Result<Vec<String>> {
        let paths = submodules(&self.git).await?.into_iter().map(|(_, path)| path);
        Ok(paths.filter(|path| !self.path.join(path).join(".git").exists()).collect())
    }

    /// The files and whole folders that git does not track, ignored or not.
    pub async fn others(&self) -> Result<BTreeSet<String>> {
        Ok(self.git.list(&["ls-files", "-z", "--others", "--directory"]).await?.into_iter().collect())
    }

    /// Removes all that git does not track.
    pub async fn remove_untracked(&self) -> Result<()> {
        for path in self.others().await?.iter().map(|entry| self.path.join(entry.trim_end_matches('/'))) {
            if path.symlink_metadata()?.is_dir() {
                crate::process::remove_folder(&path)?
            } else {
                std::fs::remove_file(path)?
            }
        }
        Ok(())
    }

    /// Replaces what a tracked file holds, if it is there, and keeps its mode.
    pub fn overwrite(&self, name: &str, content: &[u8]) -> Result<()> {
        let Some(about) = self.path.join(name).symlink_metadata().ok().filter(|about| about.is_file()) else {
            return Ok(());
        };
        self.put(name, Some(content))?;
        Ok(std::fs::set_permissions(self.path.join(name), about.permissions())?)
    }

    /// The files as they are now, whatever the agent did or did not commit.
    pub async fn snapshot(&self) -> Result<Tree> {
        let add = ["-c", &self.excludes, "add", "--all"];
        let added = self.git.output(&add).await?;
        if !added.status.success() || String::from_utf8_lossy(&added.stderr).contains("embedded git repository") {
            // Git would keep only a pointer to a repository that the agent made, and its files would be lost.
            self.git.run(&["read-tree", "HEAD"]).await?;
            let new = self.untracked().await?;
            new.iter()
                .filter(|path| path.ends_with('/'))
                .try_for_each(|folder| self.put(&format!("{folder}.git"), None))?;
            self.git.run(&add).await?;
        }
        self.git.run(&["write-tree"]).await.map(Tree)
    }

    /// Puts files back as they are in `tree`. Returns whether it has them all.
    pub async fn restore(&self, tree: &Tree, paths: &[&str]) -> Result<bool> {
        Ok(self.git.attempt(&[&["--literal-pathspecs", "checkout", &tree.0, "--"], paths].concat()).await?.is_some())
    }

    /// The tree that was checked out, with only these files as they are now.
    pub async fn stage(&self, paths: &[&str]) -> Result<Tree> {
        self.git.run(&[&["--literal-pathspecs", "add", "--force", "--"], paths].concat()).await?;
        self.git.run(&["write-tree"]).await.map(Tree)
    }

    pub async fn untracked(&self) -> Result<Vec<String>> {
        self.git.list(&["-c", &self.excludes, "ls-files", "-z", "--others", "--exclude-standard"]).await
    }

    /// The files that differ from HEAD.
    pub async fn touched(&self) -> Result<Vec<String>> {
        let status =
            ["-c", &self.excludes, "status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules"];
        Ok(self.git.list(&status).await?.iter().filter_map(|entry| entry.get(3..)).map(Into::into).collect())
    }

    /// Writes a file, or with `None` removes it, without following a link that an agent left in its way.
    pub fn put(&self, name: &str, content: Option<&[u8]>) -> Result<()> {
        let path = self.path.join(name);
        let mut folders = Path::new(name).ancestors().skip(1).map(|folder| self.path.join(folder)).collect::<Vec<_>>();
        folders.reverse();
        if let Some(link) = folders.iter().find(|folder| folder.is_symlink()) {
            // A link that the project itself tracks may stay, as long as it leads nowhere else.
            if !link
                .canonicalize()
                .is_ok_and(|target| self.path.canonicalize().is_ok_and(|root| target.starts_with(root)))
            {
                std::fs::remove_file(link)?;
            }
        }
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => std::fs::remove_dir_all(&path)?,
            Ok(found) if found.is_file() && std::fs::read(&path).ok().as_deref() == content => return Ok(()),
            Ok(_) => std::fs::remove_file(&path)?,
            Err(_) => {}
        }
        let Some(content) = content else { return Ok(()) };
        std::fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
        std::fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// The name and the path of each submodule that the work tree of `git` declares and has a folder for.
async fn submodules(git: &Git) -> Result<Vec<(String, String)>> {
    let listed = git.attempt(&["config", "-z", "-f", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$"]).await?;
    let links = git.list(&["ls-files", "-z", "--stage"]).await?;
    let is_link = |path: &str| {
        links
            .iter()
            .any(|entry| entry.starts_with("160000") && entry.split_once('\t').is_some_and(|(_, at)| at == path))
    };
    let entries = listed.iter().flat_map(|listed| listed.split('\0')).filter_map(|entry| entry.split_once('\n'));
    let named =
        |(key, path): (&str, &str)| Some((key.strip_prefix("submodule.")?.strip_suffix(".path")?.into(), path.into()));
    Ok(entries.filter(|(_, path)| is_link(path)).filter_map(named).collect())
}
