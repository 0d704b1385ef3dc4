//! Finds landed work in the user's branch by its content, since a squash or a rebase makes new commits.

use anyhow::Result;
use store::ledger::Landing;

use crate::Project;
use crate::git::Commit;

/// How many of the user's commits are searched for the one that squashed the branch.
const MOST_SEARCHED: usize = 300;

/// The commit of `tip` that took in a landing without its trailer. Git may have pruned the landing's own.
pub async fn squash_of(project: &Project, tip: &Commit, landing: &Landing) -> Result<Option<Commit>> {
    let Some(commit) = project.repo.resolve(&landing.commit) else { return Ok(None) };
    absorbing_commit(project, tip, &commit).await
}

/// The user's commit at which merging the branch changes nothing: they rebased or squashed it, and may
/// have edited the same lines since.
pub async fn absorbing_commit(project: &Project, base: &Commit, at: &Commit) -> Result<Option<Commit>> {
    let (repo, git) = (&project.repo, project.git());
    let fork = repo.merge_base(base, at).unwrap_or_else(|| base.clone());
    if fork == *at {
        return Ok(Some(fork));
    }
    let (files, ..) = git.changes(&fork.0, &at.0).await?;
    // Only a commit in which the branch's first file is no longer as it was at the fork can have it.
    let has_changed =
        |commit: &Commit| files.first().is_none_or(|file| repo.entry(commit, file) != repo.entry(&fork, file));
    let earlier = repo.history(base, at)?.into_iter().map(|(commit, _)| commit).filter(has_changed).take(MOST_SEARCHED);
    for commit in [base.clone()].into_iter().filter(has_changed).chain(earlier) {
        let merge = git.merge(&commit, at).await?;
        if merge.conflicts.is_empty() && merge.tree == repo.tree(&commit)? {
            return Ok(Some(commit));
        }
    }
    Ok(None)
}
