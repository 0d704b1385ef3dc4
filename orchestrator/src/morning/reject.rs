//! Takes a landed task out again, with all that builds on it.

use std::collections::HashMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use store::ledger::{Landing, LandingState};
use store::queue::Status;
use store::{TaskId, problem, text};

use super::errand::Counter;
use crate::Project;
use crate::git::{Commit, Tree};
use crate::land::{Branch, message};
use crate::schedule::{Progress, Work};
use crate::work::Use;

impl Counter<'_> {
    pub(super) async fn reject(&self, branch: Branch, task: TaskId, why: &str) -> Result<String> {
        let (project, store) = (&self.workshop.project, &self.workshop.project.store);
        let title = store.task(task)?.spec.title;
        if why.trim().is_empty() {
            return Err(problem("the reason is empty", "say what was wrong; the next agent reads it"));
        }
        store.landing_of(task)?.ok_or_else(|| {
            problem(format!("{task} has not landed"), format!("`nightloop skip {task}` drops an open task"))
        })?;
        let mut landings = Vec::new();
        for id in [task].into_iter().chain(store.dependents(task)?) {
            match store.landing_of(id)? {
                Some(landing) if branch.has(project, &landing).await? => landings.push(landing),
                Some(landing) if id == task => {
                    return Err(problem(
                        format!("{task} landed on {}, not here", landing.branch),
                        format!("switch to that branch's base, or `nightloop retry {task}`"),
                    ));
                }
                _ => {}
            }
        }
        store.sort_newest_first(&mut landings)?;
        let mut tree = project.repo.tree(&branch.tip)?;
        for landing in &landings {
            let reverted = self.revert(&branch, &tree, landing, task).await?;
            tree = self.without_changelog_lines(&branch, &tree, reverted, landing).await?;
        }
        let hint = format!("first reject the task that needs it or that fails, or `nightloop revise {task} \"…\"`");
        let passed = self.judge(&branch, &tree, &format!("what remains without {task}"), &hint).await?;
        let trailers: Vec<String> =
            landings.iter().map(|landing| format!("Nightloop-Reverts: {} {}", landing.task, landing.id)).collect();
        let commit = self
            .workshop
            .commit(&tree, &[&branch.tip], &message(&format!("Revert \"{title}\""), why, &trailers))
            .await?;
        let rejection = Rejection { task, why: why.into(), commit: commit.clone(), landings };
        store.durably(|| store.set_fact(REJECTION, &rejection))?;
        branch.advance(project, self.lock, &commit, &passed).await?;
        settle_rejection(project)?;
        let ids: Vec<TaskId> = rejection.landings.iter().rev().map(|landing| landing.task).collect();
        let accepted = rejection.landings.iter().any(|landing| landing.state == LandingState::Accepted);
        let next = if accepted {
            format!(" `nightloop accept` takes it out of {} too.", branch.base_name)
        } else {
            String::new()
        };
        Ok(format!("Took {} out of {}. Queued again, with your reason.{next}", text::list(ids), branch.name()))
    }

    async fn revert(&self, branch: &Branch, tree: &Tree, landing: &Landing, rejected: TaskId) -> Result<Tree> {
        let (project, commit) = (&self.workshop.project, Commit(landing.commit.clone()));
        let head =
            project.git().draft(&project.repo.tree(&Commit(landing.base.clone()))?, &[&commit], "Revert").await?;
        let stack = self.workshop.stack(&branch.tip, self.worktree, Use::Gate, self.watch);
        let merge = stack.apply(tree, &Work { base: commit, head }).await?;
        if merge.conflicts.is_empty() {
            return Ok(merge.tree);
        }
        let since =
            project.store.unaccepted_landings(&branch.name())?.into_iter().skip_while(|other| other.id != landing.id);
        let clashes = |other: &Landing| other.files.iter().any(|file| merge.conflicts.contains(file));
        let later: Vec<_> = since.skip(1).filter(clashes).map(|other| other.task).collect();
        let first = if later.is_empty() { String::new() } else { format!("reject {} first, or ", text::list(later)) };
        let files = text::few(&merge.conflicts, 5);
        Err(problem(
            format!("later work builds on what {} did in {files}; nothing was changed", landing.task),
            format!("{first}`nightloop revise {rejected} \"…\"` to correct it in place"),
        ))
    }

    /// Changelogs merge by keeping both sides, so a revert leaves a line that has another task's beside it.
    async fn without_changelog_lines(
        &self,
        branch: &Branch,
        before: &Tree,
        mut tree: Tree,
        landing: &Landing,
    ) -> Result<Tree> {
        let (repo, git) = (&self.workshop.project.repo, self.workshop.project.git());
        for path in landing.files.iter().filter(|path| crate::plan::is_changelog(path)) {
            let versions = [
                Commit(landing.base.clone()),
                Commit(landing.commit.clone()),
                git.draft(before, &[], "Before").await?,
                git.draft(&tree, &[], "After").await?,
            ];
            let texts = versions.map(|commit| repo.read(&commit, path).unwrap_or_default());
            let (kept, after) = (without_lines_left(&texts), &texts[3]);
            if kept != *after {
                let worktree = self.workshop.furnish(self.worktree, Use::Gate, &branch.tip, &tree).await?;
                worktree.put(path, Some(kept.as_bytes()))?;
                tree = worktree.stage(&[path]).await?;
            }
        }
        Ok(tree)
    }
}

/// The last of a changelog's four texts, less the entries that a landing added and its revert did not take out.
fn without_lines_left(texts: &[String; 4]) -> String {
    let mut counts: HashMap<&str, [usize; 4]> = HashMap::new();
    for (place, text) in texts.iter().enumerate() {
        text.lines().for_each(|line| counts.entry(line).or_default()[place] += 1);
    }
    counts.retain(|line, [base, landed, before, after]| {
        !line.starts_with('#') && line.contains(char::is_alphanumeric) && landed > base && after >= before
    });
    texts[3].split_inclusive('\n').filter(|line| counts.remove(line.trim_end_matches(['\r', '\n'])).is_none()).collect()
}

const REJECTION: &str = "pending rejection";

/// The intent to reject, stored before the branch moves.
#[derive(Serialize, Deserialize)]
struct Rejection {
    task: TaskId,
    why: String,
    commit: Commit,
    landings: Vec<Landing>,
}

/// Reopens the rejected tasks if the branch has moved, and otherwise forgets the intent.
pub(crate) fn settle_rejection(project: &Project) -> Result<()> {
    let store = &project.store;
    let Some(Rejection { task, why, commit, landings }) = store.fact(REJECTION)? else { return Ok(()) };
    store.atomically(|| {
        if project.repo.tips().iter().any(|tip| project.repo.contains(tip, &commit)) {
            store.reject_landings(task, &why, &landings)?;
            for dependent in store.dependents(task)? {
                if let Some(mut progress) = store.progress::<Progress>(dependent)? {
                    progress.lose_footing();
                    store.save_progress(dependent, &progress)?;
                }
            }
        }
        store.forget_fact(REJECTION)
    })
}

/// Queues those of `ids` whose work is not on this branch, and returns them.
pub fn retry(project: &Project, ids: &[TaskId]) -> Result<Vec<TaskId>> {
    let (store, tips, mut queued) = (&project.store, project.repo.tips(), Vec::new());
    store.atomically(|| {
        for &id in ids {
            let is_here = store.landing_of(id)?.map(|landing| project.repo.has_landing(&tips, &landing));
            // One that was only ticked by hand is reopened if it alone is named, but not as part of a range.
            if store.task(id)?.status != Status::Done || !is_here.unwrap_or(ids.len() > 1) {
                store.retry(id)?;
                queued.push(id);
            }
        }
        Ok(())
    })?;
    if queued.is_empty() {
        return Err(problem(
            "that work has already landed",
            "`nightloop revise ID` corrects it, and `nightloop reject ID` takes it out",
        ));
    }
    Ok(queued)
}
