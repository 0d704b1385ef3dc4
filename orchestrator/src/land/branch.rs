//! The life cycle of `nightloop/<base>`. It only grows, until the user's branch has all of it.

use anyhow::{Result, ensure};
use store::ledger::{Landing, LandingState};
use store::{Time, problem};

use crate::Project;
use crate::gate::Passed;
use crate::git::{Commit, Tree};
use crate::run::Lock;
use crate::work::Workshop;

/// How many of the user's commits are searched for the one that squashed the branch.
const MOST_SEARCHED: usize = 300;

#[derive(Clone, Debug)]
pub struct Branch {
    /// The user's branch, and its commit if it has one.
    pub base_name: String,
    pub base: Option<Commit>,
    /// Where the ref points now.
    pub at: Option<Commit>,
    /// What new work builds on: the branch with the user's new commits merged in. Until that has passed
    /// the gates, the ref stays behind.
    pub tip: Commit,
    /// The files in which that merge left conflict markers.
    pub conflicts: Vec<String>,
}

impl Branch {
    pub fn name(&self) -> String {
        format!("nightloop/{}", self.base_name)
    }

    /// Works out the tip, and notes the landings that the user has taken in. It moves nothing.
    pub(crate) async fn follow(workshop: &Workshop) -> Result<Self> {
        let (project, git) = (&workshop.project, workshop.project.git());
        let (repo, base_name) = (&project.repo, project.repo.branch()?);
        let name = format!("nightloop/{base_name}");
        refuse_if_unusable(project, &name).await?;
        let (base, at) = (repo.resolve("HEAD"), repo.resolve(&format!("refs/heads/{name}")));
        let (mut conflicts, mut absorbed) = (Vec::new(), None);
        let tip = match (&base, &at) {
            (None, None) => {
                workshop
                    .commit(&Tree(git.run(&["hash-object", "-wt", "tree", "/dev/null"]).await?), &[], "Start")
                    .await?
            }
            (Some(only), None) | (None, Some(only)) => only.clone(),
            (Some(base), Some(at)) if repo.contains(base, at) => base.clone(),
            (Some(base), Some(at)) => {
                absorbed = absorbing_commit(project, base, at).await?;
                if absorbed.is_some() {
                    base.clone()
                } else if repo.contains(at, base) {
                    at.clone()
                } else {
                    let merge = git.merge(base, at).await?;
                    conflicts = merge.conflicts;
                    workshop.commit(&merge.tree, &[base, at], &format!("Merge {name} and {base_name}")).await?
                }
            }
        };
        for landing in project.store.unaccepted_landings(&name)? {
            let commit = Commit(landing.commit.clone());
            let has = |tip: &Option<Commit>| tip.as_ref().is_some_and(|tip| repo.contains(tip, &commit));
            let carrier = if has(&base) { Some(commit.clone()) } else { absorbed.clone().filter(|_| has(&at)) };
            if let Some(carrier) = carrier {
                project.store.save_landing(&Landing {
                    state: LandingState::Accepted,
                    accepted_in: Some(carrier.0),
                    ..landing
                })?;
            }
        }
        Ok(Self { base_name, base, at, tip, conflicts })
    }

    /// Moves the ref to `commit`, if nobody else has moved it.
    pub(crate) async fn advance(&self, project: &Project, _: &Lock, commit: &Commit, passed: &Passed) -> Result<Self> {
        ensure!(project.repo.tree(commit)? == *passed.tree(), "{} is not the tree that passed", commit.short());
        let (git, name) = (project.git(), self.name());
        if let Some(old) = self.at.as_ref().filter(|old| !project.repo.contains(commit, old)) {
            git.set_ref(&format!("refs/nightloop/backup/{}", Time::now().local().strftime("%Y%m%d-%H%M%S")), old)
                .await?;
        }
        if self.at.as_ref() != Some(commit) {
            let old = self.at.as_ref().map_or("", |old| &old.0);
            let moved = git
                .run(&[
                    "update-ref",
                    "--create-reflog",
                    "-m",
                    "nightloop",
                    &format!("refs/heads/{name}"),
                    &commit.0,
                    old,
                ])
                .await;
            moved.map_err(|error| {
                problem(format!("{name} could not be moved: {error}"), "run again; approved work is kept")
            })?;
        }
        Ok(Self { at: Some(commit.clone()), tip: commit.clone(), conflicts: Vec::new(), ..self.clone() })
    }
}

async fn refuse_if_unusable(project: &Project, name: &str) -> Result<()> {
    if project.repo.resolve("refs/heads/nightloop").is_some() {
        return Err(problem(
            format!("git cannot have {name} beside a branch named `nightloop`"),
            "rename that one: `git branch -m nightloop NEW`",
        ));
    }
    let worktrees = project.git().run(&["worktree", "list", "--porcelain"]).await?;
    let holder = worktrees
        .split("\n\n")
        .find(|entry| entry.lines().any(|line| line.strip_prefix("branch refs/heads/") == Some(name)));
    match holder.and_then(|entry| entry.lines().next()?.strip_prefix("worktree ")) {
        Some(path) => Err(problem(format!("{name} is checked out in {path}"), "run `git switch --detach` there")),
        None => Ok(()),
    }
}

/// The user's commit at which merging the branch changes nothing: they rebased or squashed it, and may
/// have edited the same lines since.
async fn absorbing_commit(project: &Project, base: &Commit, at: &Commit) -> Result<Option<Commit>> {
    let (repo, git) = (&project.repo, project.git());
    let fork = repo.merge_base(base, at).unwrap_or_else(|| base.clone());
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
