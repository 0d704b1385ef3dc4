//! Puts changes on top of each other, with lock files regenerated rather than sent to a model.

use anyhow::Result;
use recipe::lock_command;
use store::ledger::Gate;

use super::{Use, Watch, Workshop};
use crate::git::{Commit, Merge, Tree};
use crate::schedule::Work;

/// Where trees are built: on `tip`, with a worktree at hand in case a command has to run.
pub struct Stack<'a> {
    pub workshop: &'a Workshop,
    pub tip: &'a Commit,
    pub worktree: u32,
    pub purpose: Use,
    pub watch: &'a Watch,
}

impl Workshop {
    pub fn stack<'a>(&'a self, tip: &'a Commit, worktree: u32, purpose: Use, watch: &'a Watch) -> Stack<'a> {
        Stack { workshop: self, tip, worktree, purpose, watch }
    }
}

impl Stack<'_> {
    /// The tip with all of `under` applied, if they merge.
    pub async fn footing(&self, under: &[Work]) -> Result<Option<Tree>> {
        self.pile(self.workshop.project.repo.tree(self.tip)?, under).await
    }

    /// `tree` with all of `changes` applied, if they merge.
    pub async fn pile(&self, mut tree: Tree, changes: &[Work]) -> Result<Option<Tree>> {
        for work in changes {
            let merge = self.apply(&tree, work).await?;
            if !merge.conflicts.is_empty() {
                return Ok(None);
            }
            tree = merge.tree;
        }
        Ok(Some(tree))
    }

    pub async fn apply(&self, onto: &Tree, work: &Work) -> Result<Merge> {
        let project = &self.workshop.project;
        self.mend_locks(project.git().apply(&project.repo, onto, work).await?, onto).await
    }

    /// Resolves a merge whose only conflicts are in lock files, starting from those of `onto`.
    pub async fn mend_locks(&self, merge: Merge, onto: &Tree) -> Result<Merge> {
        let Some(commands) = merge
            .conflicts
            .iter()
            .map(|path| regenerate(path))
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty())
        else {
            return Ok(merge);
        };
        let worktree = self.workshop.furnish(self.worktree, self.purpose, self.tip, &merge.tree).await?;
        let locks: Vec<&str> = merge.conflicts.iter().map(String::as_str).collect();
        // From the side that has landed, so that only this task's dependencies are resolved anew.
        if !worktree.restore(onto, &locks).await? {
            return Ok(merge);
        }
        for command in commands {
            if self.workshop.run(&worktree, self.purpose, &Gate::new("lock file", command), self.watch).await?.is_some()
            {
                return Ok(merge);
            }
        }
        Ok(Merge { tree: worktree.stage(&locks).await?, conflicts: Vec::new() })
    }
}

/// The command that regenerates `path`, if it is a lock file.
pub fn regenerate(path: &str) -> Option<String> {
    match path.rsplit_once('/') {
        Some((folder, name)) => Some(format!("cd ./{} && {}", shlex::try_quote(folder).ok()?, lock_command(name)?)),
        None => lock_command(path).map(Into::into),
    }
}
