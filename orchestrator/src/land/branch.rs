//! The life cycle of `nightloop/<base>`. It only grows, until the user's branch has all of it.

use anyhow::{Result, ensure};
use store::ledger::{Landing, LandingState};
use store::{Time, problem};

use crate::Project;
use crate::gate::Passed;
use crate::git::{Commit, Tree};
use crate::run::Lock;
use crate::schedule::Work;
use crate::work::{Stack, Use, Watch, Workshop};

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
        crate::git::landing_branch(&self.base_name)
    }

    /// Works out the tip, and notes the landings that the user has taken in. It moves nothing. If lock files
    /// conflict, they are regenerated in `worktree`.
    pub(crate) async fn follow(workshop: &Workshop, worktree: u32, purpose: Use) -> Result<Self> {
        let (project, git) = (&workshop.project, workshop.project.git());
        let (repo, base_name) = (&project.repo, project.repo.branch()?);
        let name = crate::git::landing_branch(&base_name);
        refuse_if_unusable(project, &name).await?;
        let (base, at) = (repo.resolve("HEAD"), repo.resolve(&format!("refs/heads/{name}")));
        let last: Option<Commit> = project.store.fact(&followed(&name))?;
        let (mut conflicts, mut absorbed, watch) = (Vec::new(), None, Watch::unwatched(project));
        let tip = match (&base, &at) {
            (None, None) => {
                workshop
                    .commit(&Tree(git.run(&["hash-object", "-wt", "tree", "/dev/null"]).await?), &[], "Start")
                    .await?
            }
            (Some(only), None) | (None, Some(only)) => only.clone(),
            (Some(base), Some(at)) => {
                let stack = workshop.stack(base, worktree, purpose, &watch);
                absorbed = absorbing_commit(project, base, at).await?;
                if absorbed.is_some() {
                    project.store.set_fact(&followed(&name), at)?;
                    base.clone()
                } else if let Some(old) = last.filter(|old| !repo.contains(base, old) && repo.contains(at, old)) {
                    replay(&stack, repo.history(at, &old)?, &mut conflicts).await?
                } else if repo.contains(at, base) {
                    at.clone()
                } else {
                    let merge = stack.mend_locks(git.merge(base, at).await?, &repo.tree(base)?).await?;
                    conflicts = merge.conflicts;
                    workshop.commit(&merge.tree, &[base, at], &format!("Merge {name} and {base_name}")).await?
                }
            }
        };
        let branch = Self { base_name, base, at, tip, conflicts };
        branch.note_accepted(project, absorbed).await?;
        Ok(branch)
    }

    /// `absorbed` is the user's commit that took in the whole branch, if there is one.
    async fn note_accepted(&self, project: &Project, absorbed: Option<Commit>) -> Result<()> {
        let (repo, store, Some(base)) = (&project.repo, &project.store, &self.base) else { return Ok(()) };
        for landing in [store.unaccepted_landings(&self.name())?, store.awaited_landings()?].concat() {
            let commit = Commit(landing.commit.clone());
            let carrier = match (repo.has_landing(self.at.as_slice(), &landing), &absorbed) {
                _ if repo.has_landing(std::slice::from_ref(base), &landing) => {
                    landing.accepted_in.clone().or(Some(commit.0))
                }
                (true, absorbed) => absorbed.clone().map(|absorbed| absorbed.0),
                // The branch was deleted, or is another's, and a squash has dropped the trailer.
                (false, _) if repo.resolve(&commit.0).is_some() => {
                    absorbing_commit(project, base, &commit).await?.map(|found| found.0)
                }
                (false, _) => None,
            };
            if carrier.is_some() {
                let state = if landing.branch == self.name() { LandingState::Accepted } else { landing.state };
                store.save_landing(&Landing { state, accepted_in: carrier, ..landing })?;
            }
        }
        Ok(())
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
            refuse_if_unusable(project, &name).await?;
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
        if let Some(base) = self.base.as_ref().filter(|_| self.at.as_ref() != Some(&self.tip)) {
            project.store.set_fact(&followed(&name), base)?;
        }
        Ok(Self { at: Some(commit.clone()), tip: commit.clone(), conflicts: Vec::new(), ..self.clone() })
    }
}

/// The fact that names the newest commit on the landing branch which the user's own branch has had.
fn followed(branch: &str) -> String {
    format!("followed by {branch}")
}

/// The user has rewritten their branch, and a merge would bring back what they dropped. So the landing
/// branch's own commits are made again on top of it.
async fn replay(stack: &Stack<'_>, commits: Vec<(Commit, String)>, conflicts: &mut Vec<String>) -> Result<Commit> {
    let (workshop, repo, mut tip) = (stack.workshop, &stack.workshop.project.repo, stack.tip.clone());
    for (head, message) in commits {
        let (Some(base), tree) = (repo.only_parent(&head), repo.tree(&tip)?) else { continue };
        let merge = stack.apply(&tree, &Work { base, head }).await?;
        conflicts.extend(merge.conflicts);
        if merge.tree != tree {
            tip = workshop.commit(&merge.tree, &[&tip], &message).await?;
        }
    }
    Ok(tip)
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
