//! Three-way merges that need no worktree.

use anyhow::{Result, bail};

use super::{Commit, Git, Repo, Tree};
use crate::schedule::Work;

pub struct Merge {
    /// With conflict markers in the files that have conflicts.
    pub tree: Tree,
    pub conflicts: Vec<String>,
}

impl Git {
    pub async fn merge(&self, ours: &Commit, theirs: &Commit) -> Result<Merge> {
        let attributes = format!("core.attributesFile={}", self.state.join("attributes").display());
        let options = ["--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories", "-z"];
        let output =
            self.output(&[&["-c", &attributes, "merge-tree"], &options[..], &[&ours.0, &theirs.0]].concat()).await?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let mut fields = printed.split('\0').filter(|field| !field.is_empty()).map(String::from);
        let (Some(tree), Some(code @ 0..=1)) = (fields.next(), output.status.code()) else {
            bail!("git merge-tree failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        };
        let mut conflicts: Vec<String> = fields.collect();
        // A conflict between renamed folders names no file.
        conflicts.extend((code == 1 && conflicts.is_empty()).then(|| "a renamed folder".into()));
        Ok(Merge { tree: Tree(tree), conflicts })
    }

    /// Applies a change to any tree, as a cherry-pick would.
    pub async fn apply(&self, repo: &Repo, onto: &Tree, work: &Work) -> Result<Merge> {
        if *onto == repo.tree(&work.base)? {
            return Ok(Merge { tree: repo.tree(&work.head)?, conflicts: Vec::new() });
        }
        // A sibling of the change makes its base the merge base; `--merge-base` would need git 2.40.
        self.merge(&self.draft(onto, &[&work.base], "Merge side").await?, &work.head).await
    }
}
