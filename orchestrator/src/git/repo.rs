//! Discovery, refs and history.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{MergeFileInput, Oid, Repository};
use store::problem;

use super::{Author, Commit, Tree};

pub struct Repo {
    inner: Repository,
    /// The checkout that the command was run in, and its git folder.
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// The git folder that all worktrees share.
    pub common: PathBuf,
    /// The folder that the command was run in, from the root.
    pub start: String,
    config: OnceCell<BTreeMap<String, String>>,
}

impl Repo {
    pub fn discover(folder: &Path) -> Result<Self> {
        let refuse = |why: &str| {
            let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
            problem(
                format!("{} is not in a git checkout ({why})", folder.display()),
                "run this in your project, name it with -C, or start one with `git init`",
            )
        };
        let inner = Repository::discover(folder).map_err(|error| refuse(error.message()))?;
        let root = inner.workdir().ok_or_else(|| refuse("the repository is bare"))?.canonicalize()?;
        let (git_dir, common) = (inner.path().canonicalize()?, inner.commondir().canonicalize()?);
        let start = folder
            .canonicalize()?
            .strip_prefix(&root)
            .map(|inside| inside.to_string_lossy().into())
            .unwrap_or_default();
        Ok(Self { root, git_dir, common, start, inner, config: OnceCell::new() })
    }

    pub fn store_folder(&self) -> PathBuf {
        self.common.join("nightloop")
    }

    /// The branch that is checked out, which may have no commit yet.
    pub fn branch(&self) -> Result<String> {
        let head = self.inner.find_reference("HEAD")?;
        let name = head.symbolic_target()?.and_then(|target| target.strip_prefix("refs/heads/"));
        let name = name.ok_or_else(|| {
            problem(
                "HEAD is detached, so there is no branch to build on",
                "`git switch BRANCH`, or `git switch -c NAME`",
            )
        })?;
        match name.strip_prefix("nightloop/") {
            Some(base) => Err(problem(
                format!("the landing branch {name} is checked out"),
                format!("`git switch {base}`; `nightloop try` opens the result"),
            )),
            None => Ok(name.into()),
        }
    }

    pub fn resolve(&self, name: &str) -> Option<Commit> {
        Some(Commit(self.inner.revparse_single(name).ok()?.peel_to_commit().ok()?.id().to_string()))
    }

    /// Where a local branch points, if it exists.
    pub fn tip_of(&self, branch: &str) -> Option<Commit> {
        self.resolve(&format!("refs/heads/{branch}"))
    }

    /// The landing branch and the user's own, as far as they exist.
    pub fn tips(&self) -> Vec<Commit> {
        let landing = self.branch().ok().and_then(|base| self.tip_of(&super::landing_branch(&base)));
        landing.into_iter().chain(self.resolve("HEAD")).collect()
    }

    fn oid(&self, id: &str) -> Result<Oid> {
        Ok(Oid::from_str_ext(id, self.inner.object_format())?)
    }

    fn commit(&self, commit: &Commit) -> Result<git2::Commit<'_>> {
        self.inner.find_commit(self.oid(&commit.0)?).with_context(|| format!("git has no commit {}", commit.short()))
    }

    pub fn tree(&self, commit: &Commit) -> Result<Tree> {
        Ok(Tree(self.commit(commit)?.tree_id().to_string()))
    }

    pub fn author(&self, commit: &Commit) -> Result<Author> {
        let commit = self.commit(commit)?;
        let (author, text) = (commit.author(), |bytes| String::from_utf8_lossy(bytes).into_owned());
        let (when, minutes) = (author.when(), author.when().offset_minutes().abs());
        Ok(vec![
            ("GIT_AUTHOR_NAME", text(author.name_bytes())),
            ("GIT_AUTHOR_EMAIL", text(author.email_bytes())),
            ("GIT_AUTHOR_DATE", format!("@{} {}{:02}{:02}", when.seconds(), when.sign(), minutes / 60, minutes % 60)),
        ])
    }

    /// Its parent, unless it is a merge or a root.
    pub fn only_parent(&self, commit: &Commit) -> Option<Commit> {
        let commit = self.commit(commit).ok().filter(|commit| commit.parent_count() == 1)?;
        Some(Commit(commit.parent_id(0).ok()?.to_string()))
    }

    pub fn merge_base(&self, a: &Commit, b: &Commit) -> Option<Commit> {
        Some(Commit(self.inner.merge_base(self.oid(&a.0).ok()?, self.oid(&b.0).ok()?).ok()?.to_string()))
    }

    /// Whether `commit` is `tip` or one of its ancestors.
    pub fn contains(&self, tip: &Commit, commit: &Commit) -> bool {
        self.merge_base(tip, commit).as_ref() == Some(commit)
    }

    /// Whether any of `tips` has the work of a landing, as it landed or as the user took it in.
    pub fn has_landing(&self, tips: &[Commit], landing: &store::ledger::Landing) -> bool {
        let mut commits = landing.accepted_in.iter().chain([&landing.commit]).map(|commit| Commit(commit.clone()));
        let since = |tip| self.history(tip, &Commit(landing.base.clone())).unwrap_or_default();
        // An amend or a rebase makes a new commit, but keeps the trailer.
        commits.any(|commit| tips.iter().any(|tip| self.contains(tip, &commit)))
            || tips.iter().flat_map(since).any(|(_, message)| message.contains(&landing.trailer()))
    }

    /// The commits of `tip` that `hidden` lacks, oldest first, each with its message.
    pub fn history(&self, tip: &Commit, hidden: &Commit) -> Result<Vec<(Commit, String)>> {
        let mut walk = self.inner.revwalk()?;
        walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::REVERSE)?;
        walk.push(self.oid(&tip.0)?)?;
        walk.hide(self.oid(&hidden.0)?)?;
        let read = |id: Result<Oid, git2::Error>| {
            let commit = self.inner.find_commit(id?)?;
            Ok((Commit(commit.id().to_string()), String::from_utf8_lossy(commit.message_bytes()).into_owned()))
        };
        walk.map(read).collect()
    }

    /// The id of what is at `path`.
    pub fn entry(&self, commit: &Commit, path: &str) -> Option<String> {
        Some(self.commit(commit).ok()?.tree().ok()?.get_path(Path::new(path)).ok()?.id().to_string())
    }

    /// Whether `commit` already has what was done to a file between `from` and `to`.
    pub fn has_edit(&self, commit: &Commit, from: &Commit, to: &Commit, path: &str) -> bool {
        let [ours, old, new] = [commit, from, to].map(|commit| self.entry(commit, path));
        let merges_to_itself = || {
            let [ours, old, new] =
                [&ours, &old, &new].map(|id| self.inner.find_blob(self.oid(id.as_ref()?).ok()?).ok());
            let (ours, mut inputs) = (ours?, [(); 3].map(|()| MergeFileInput::new()));
            for (input, blob) in inputs.iter_mut().zip([old.as_ref(), Some(&ours), new.as_ref()]) {
                input.content(blob.map_or(&[], |blob| blob.content()));
            }
            let merged = git2::merge_file(&inputs[0], &inputs[1], &inputs[2], None).ok()?;
            Some(merged.is_automergeable() && merged.content() == ours.content())
        };
        ours == new || (ours != old && merges_to_itself() == Some(true))
    }

    /// A file's text. In a partial clone this works only once the file has been checked out somewhere.
    pub fn read(&self, commit: &Commit, path: &str) -> Option<String> {
        let blob = self.inner.find_blob(self.oid(&self.entry(commit, path)?).ok()?).ok()?;
        store::text::decode(blob.content(), path).ok()
    }

    /// The same from a tree.
    pub fn read_in(&self, tree: &Tree, path: &str) -> Option<String> {
        let entry = self.inner.find_tree(self.oid(&tree.0).ok()?).ok()?.get_path(Path::new(path)).ok()?;
        store::text::decode(self.inner.find_blob(entry.id()).ok()?.content(), path).ok()
    }

    /// A gate for a command that the user typed, which runs where they typed it if a worktree has that folder.
    pub fn typed_gate(&self, command: String) -> store::ledger::Gate {
        let is_tracked = self.resolve("HEAD").is_some_and(|head| self.entry(&head, &self.start).is_some());
        let folder = if is_tracked { self.start.clone() } else { String::new() };
        store::ledger::Gate { name: "test".into(), command, folder }
    }

    /// Whether the user's copy of a file differs from their last commit.
    pub fn is_edited(&self, path: &str) -> bool {
        self.inner.status_file(Path::new(path)).is_ok_and(|status| !status.is_empty())
    }

    /// The settings as git resolves them in the checkout. libgit2 misses some includes, and those in the environment.
    fn settings(&self) -> &BTreeMap<String, String> {
        self.config.get_or_init(|| {
            let mut command = std::process::Command::new("git");
            for name in super::LOCATION_VARIABLES {
                command.env_remove(name);
            }
            // Where the user came by a link, git matches `includeIf` against that path too.
            let typed = std::env::var_os("PWD").map(PathBuf::from).unwrap_or_default();
            let root = typed
                .ancestors()
                .find(|folder| folder.canonicalize().is_ok_and(|real| real == self.root))
                .unwrap_or(&self.root);
            let listed = command.args(["config", "--null", "--list"]).current_dir(root).env("PWD", root).output();
            let listed = listed.map(|output| output.stdout).unwrap_or_default();
            // A name with no value is a boolean that is true.
            let setting = |entry: &str| {
                entry
                    .split_once('\n')
                    .map_or((entry.into(), "true".into()), |(name, value)| (name.into(), value.into()))
            };
            String::from_utf8_lossy(&listed).split_terminator('\0').map(setting).collect()
        })
    }

    /// `name` has its section and its key in lower case.
    pub fn config(&self, name: &str) -> Option<String> {
        self.settings().get(name).cloned()
    }

    /// The settings in one of `sections`, each as `name=value`.
    pub fn config_in(&self, sections: &[&str]) -> Vec<String> {
        let is_wanted = |name: &str| name.split_once('.').is_some_and(|(section, _)| sections.contains(&section));
        self.settings()
            .iter()
            .filter(|(name, _)| is_wanted(name))
            .map(|(name, value)| format!("{name}={value}"))
            .collect()
    }

    /// Who commits, and how they sign. A worktree has no branch and another git folder, so it may resolve these otherwise.
    pub fn identity(&self) -> Vec<String> {
        self.config_in(&["user", "author", "committer", "gpg"])
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.config(name).is_some_and(|value| !value.is_empty() && git2::Config::parse_bool(value).unwrap_or(false))
    }

    pub fn signs(&self) -> bool {
        self.is_set("commit.gpgsign")
    }
}
