//! One worktree of the pool: putting a tree into it, and taking its files into a commit.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Commit, Git, Tree};
use crate::Project;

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
        let (path, git_dir) =
            (project.state.join("worktrees").join(&name), project.repo.common.join("worktrees").join(name));
        let excludes = format!("core.excludesFile={}", project.state.join("excludes").display());
        Self { number, git: Git::new(&git_dir, Some(&path), &project.state), path, git_dir, excludes }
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
        project
            .git()
            .run(&["worktree", "add", "--quiet", "--detach", "--no-checkout", "-ff", &path, &at.0])
            .await
            .map(drop)
    }

    pub fn remove(&self) -> Result<()> {
        [&self.git_dir, &self.path].into_iter().try_for_each(|folder| crate::process::remove_folder(folder))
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
            self.fill_submodules(project).await?;
        }
        Ok(())
    }

    /// Clones submodules from the user's own copies, which needs no network and no credentials.
    async fn fill_submodules(&self, project: &Project) -> Result<()> {
        let paths =
            self.git.attempt(&["config", "-z", "-f", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$"]).await?;
        let mut config = Vec::new();
        for (key, path) in paths.iter().flat_map(|paths| paths.split('\0')).filter_map(|entry| entry.split_once('\n')) {
            let (name, local) = (key.trim_end_matches(".path"), project.repo.root.join(path));
            if local.join(".git").exists() {
                config.extend([
                    format!("{name}.url={}", local.display()),
                    format!("{name}.active=true"),
                    "protocol.file.allow=always".into(),
                ]);
            }
            // An agent could have pointed its `.git` at a folder with hooks or filters of its own.
            self.put(&format!("{path}/.git"), None)?;
        }
        let mut args: Vec<&str> = config.iter().flat_map(|setting| ["-c", setting]).collect();
        args.extend(["submodule", "update", "--quiet", "--init", "--recursive", "--force", "--checkout"]);
        self.git.run(&args).await.map(drop)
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
