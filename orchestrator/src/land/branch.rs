//! The life cycle of `nightloop/<base>`. It only grows, until the user's branch has all of it.

use anyhow::{Result, ensure};
use store::ledger::{Landing, LandingState};
use store::{Time, problem};

use super::message;
use super::squash::{absorbing_commit, squash_of};
use crate::Project;
use crate::gate::Passed;
use crate::git::{Commit, Tree};
use crate::run::Lock;
use crate::schedule::Work;
use crate::work::{Stack, Use, Watch, Workshop};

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
    /// The user has rewritten their branch, so a merge by hand would bring back what they dropped.
    pub is_replayed: bool,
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
        let (base, at) = (repo.resolve("HEAD"), repo.tip_of(&name));
        let last: Option<Commit> = project.store.fact(&followed(&name))?;
        let (mut conflicts, mut absorbed, mut is_replayed) = (Vec::new(), None, false);
        let watch = Watch::unwatched(project);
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
                    is_replayed = true;
                    replay(&stack, Work { base: old, head: at.clone() }, &mut conflicts).await?
                } else if repo.contains(at, base) {
                    at.clone()
                } else {
                    merge(&stack, at, &base_name, &mut conflicts).await?
                }
            }
        };
        let branch = Self { base_name, base, at, tip, conflicts, is_replayed };
        branch.note_accepted(project, absorbed).await?;
        Ok(branch)
    }

    /// The branch with the user's new commits, for a run that is live. Its tasks count on all that has landed, so
    /// this only ever adds to the tip, and leaves a rewritten branch to the next run.
    pub(crate) async fn with_new_commits(mut self, workshop: &Workshop, worktree: u32, watch: &Watch) -> Result<Self> {
        let repo = &workshop.project.repo;
        let is_onward = |new: &Commit| {
            self.base.as_ref().is_none_or(|old| repo.contains(new, old)) && !repo.contains(&self.tip, new)
        };
        if let Some(base) = repo.tip_of(&self.base_name).filter(is_onward) {
            let stack = workshop.stack(&base, worktree, Use::Gate, watch);
            self.tip = match repo.contains(&base, &self.tip) {
                true => base.clone(),
                false => merge(&stack, &self.tip, &self.base_name, &mut self.conflicts).await?,
            };
            self.base = Some(base);
        }
        Ok(self)
    }

    /// What the user can do about `conflicts`.
    pub fn remedies(&self) -> String {
        let merge =
            if self.is_replayed { String::new() } else { format!("`git merge {}` and resolve it, ", self.name()) };
        format!(
            "{merge}`nightloop reject` the task that changed those files, or have it mended first with `nightloop run --repair`"
        )
    }

    /// Whether the tip has a landing's work, even if the user has squashed it since they accepted it.
    pub(crate) async fn has(&self, project: &Project, landing: &Landing) -> Result<bool> {
        Ok(project.repo.has_landing(std::slice::from_ref(&self.tip), landing)
            || squash_of(project, &self.tip, landing).await?.is_some())
    }

    /// `absorbed` is the user's commit that took in the whole branch, if there is one.
    async fn note_accepted(&self, project: &Project, absorbed: Option<Commit>) -> Result<()> {
        let (repo, store, Some(base)) = (&project.repo, &project.store, &self.base) else { return Ok(()) };
        for landing in [store.unaccepted_landings(&self.name())?, store.awaited_landings()?].concat() {
            let carrier = match (repo.has_landing(self.at.as_slice(), &landing), &absorbed) {
                _ if repo.has_landing(std::slice::from_ref(base), &landing) => {
                    landing.accepted_in.clone().or(Some(landing.commit.clone()))
                }
                (true, absorbed) => absorbed.clone().map(|absorbed| absorbed.0),
                // The branch was deleted, or is another's, and a squash has dropped the trailer.
                (false, _) => squash_of(project, base, &landing).await?.map(|found| found.0),
            };
            if carrier.is_some() {
                let state = if landing.branch == self.name() { LandingState::Accepted } else { landing.state };
                store.save_landing(&Landing { state, accepted_in: carrier, ..landing })?;
            }
        }
        Ok(())
    }

    /// Git cannot have `nightloop/a` beside `nightloop/a/b`, and since the user cannot have both bases either, the other
    /// is left from a branch that has gone. Returns a notice for each that had work of its own, and was renamed.
    pub(crate) async fn clear_the_way(&self, project: &Project, _: &Lock) -> Result<Vec<String>> {
        let (git, name, mut notices) = (project.git(), self.name(), Vec::new());
        let is_in_the_way =
            |other: &&str| *other != name && (recipe::is_within(other, &name) || recipe::is_within(&name, other));
        let others = match self.at {
            Some(_) => String::new(),
            None => git.run(&["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/nightloop/"]).await?,
        };
        for other in others.lines().filter(is_in_the_way) {
            let is_accepted = project.repo.tip_of(other).is_some_and(|old| project.repo.contains(&self.tip, &old));
            if is_accepted {
                git.run(&["branch", "--quiet", "-D", other]).await?;
            } else {
                let aside = format!("{}-{}", other.replace('/', "-"), Time::now().local().strftime("%Y%m%d-%H%M%S"));
                git.run(&["branch", "--move", other, &aside]).await?;
                notices.push(format!(
                    "{other} was in the way of {name}, and is now {aside}; `git merge {aside}` takes its work"
                ));
            }
        }
        Ok(notices)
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

/// Merges the landing branch `at` into the user's commit, on which `stack` stands.
async fn merge(stack: &Stack<'_>, at: &Commit, base_name: &str, conflicts: &mut Vec<String>) -> Result<Commit> {
    let (workshop, project, base) = (stack.workshop, &stack.workshop.project, stack.tip);
    let merge = stack.mend_locks(project.git().merge(base, at).await?, &project.repo.tree(base)?).await?;
    *conflicts = merge.conflicts;
    let words = format!("Merge {} and {base_name}", crate::git::landing_branch(base_name));
    workshop.commit(&merge.tree, &[base, at], &words).await
}

/// The user has rewritten their branch, and a merge would bring back what they dropped. So the landing
/// branch's own commits are made again on top of it.
async fn replay(stack: &Stack<'_>, all: Work, conflicts: &mut Vec<String>) -> Result<Commit> {
    let (workshop, repo, mut tip) = (stack.workshop, &stack.workshop.project.repo, stack.tip.clone());
    let commits = repo.history(&all.head, &all.base)?;
    for (head, words) in &commits {
        let (Some(base), tree) = (repo.only_parent(head), repo.tree(&tip)?) else { continue };
        let merge = stack.apply(&tree, &Work { base, head: head.clone() }).await?;
        if !merge.conflicts.is_empty() {
            // A later revert or repair may have settled it, so only the sum of the commits can be judged.
            let merge = stack.apply(&repo.tree(stack.tip)?, &all).await?;
            let lines = commits.iter().flat_map(|(_, words)| words.lines());
            let trailers: Vec<String> = lines.filter(|line| line.starts_with("Nightloop-")).map(Into::into).collect();
            *conflicts = merge.conflicts;
            return workshop
                .commit(&merge.tree, &[stack.tip], &message("Carry unaccepted work over", "", &trailers))
                .await;
        }
        if merge.tree != tree {
            tip = workshop.commit_by(repo.author(head)?, &merge.tree, &[&tip], words).await?;
        }
    }
    Ok(tip)
}

async fn refuse_if_unusable(project: &Project, name: &str) -> Result<()> {
    if project.repo.tip_of("nightloop").is_some() {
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
