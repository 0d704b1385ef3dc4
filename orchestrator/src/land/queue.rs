//! Lands a batch: merge, test as a whole, store the intent, move the branch.

use anyhow::Result;
use prompts::{Evidence, Severity};
use store::ledger::{Landing, LandingState};
use store::queue::NoteKind;
use store::text;

use super::message;
use crate::Project;
use crate::git::{Commit, task_ref};
use crate::schedule::{Job, Outcome, Progress, Subject, Work};
use crate::work::{Site, Thread, Use, Watch};

impl Site {
    /// Builds on the user's new commits from now on, if they merge and pass. If not, the run goes on without them.
    pub(crate) async fn follow(&self, job: &Job, watch: &Watch) -> Result<()> {
        let (workshop, project) = (&self.workshop, &self.workshop.project);
        let name = self.branch.borrow().name();
        // Whatever else happens, a landing branch that the user has deleted is made again.
        if project.repo.tip_of(&name).is_none() {
            self.branch.borrow_mut().at = None;
        }
        let branch = self.branch.borrow().clone();
        let branch = branch.with_new_commits(workshop, job.worktree, watch).await?;
        if !branch.conflicts.is_empty() {
            return Ok(());
        }
        let (tree, recipe) = (project.repo.tree(&branch.tip)?, self.recipe.borrow().clone());
        if let Ok(passed) = workshop.judge(job.worktree, &branch.tip, &tree, &recipe, watch, |_| true).await? {
            self.branch.replace(branch.advance(project, &self.lock, &branch.tip, &passed).await?);
        }
        Ok(())
    }

    /// Leaves a pass for the tree that `changes` will land as, if all goes well. Any fault is for other jobs to find.
    pub(crate) async fn rehearse(&self, job: &Job, changes: &[Work], tip: &Commit, watch: &Watch) -> Result<bool> {
        let stack = self.workshop.stack(tip, job.worktree, Use::Gate, watch);
        let Some(tree) = stack.footing(changes).await? else { return Ok(false) };
        let recipe = self.recipe_for(&tree).await?;
        Ok(self.workshop.judge(job.worktree, tip, &tree, &recipe, watch, |_| false).await?.is_ok())
    }

    pub(crate) async fn land(&self, job: &Job, batch: &[Subject], watch: &Watch) -> Result<Outcome> {
        let (workshop, branch) = (&self.workshop, self.branch.borrow().clone());
        let (project, git) = (&workshop.project, workshop.project.git());
        let stack = workshop.stack(&branch.tip, job.worktree, Use::Gate, watch);
        let (mut tree, mut trees) = (project.repo.tree(&branch.tip)?, Vec::new());
        for subject in batch {
            let merge = stack.apply(&tree, subject.work()?).await?;
            let fault = match merge.conflicts.len() {
                0 if merge.tree == tree => Some(Evidence::already_made()),
                0 => None,
                _ => Some(Evidence::conflicts(&merge.conflicts)),
            };
            match fault {
                Some(evidence) if trees.is_empty() => return Ok(Outcome::SentBack(subject.task, evidence)),
                // It can only be reworked on top of the others once they have landed.
                Some(evidence) => return Ok(Outcome::RedBatch(evidence.text().into())),
                None => tree = merge.tree,
            }
            trees.push(tree.clone());
        }
        let recipe = self.recipe_for(&tree).await?;
        // Bisecting ends at the tree that began it, which has already failed twice.
        if let Some((_, log)) = self.last_red.borrow().as_ref().filter(|(red, _)| *red == tree) {
            return Ok(Outcome::RedBatch(log.clone()));
        }
        let passed = match workshop.judge(job.worktree, &branch.tip, &tree, &recipe, watch, |_| true).await? {
            Ok(passed) => passed,
            Err(red) => {
                self.last_red.replace((batch.len() > 1).then(|| (tree, red.to_string())));
                return Ok(Outcome::RedBatch(red.to_string()));
            }
        };
        self.file_flake(&passed)?;

        let (mut tip, mut landings) = (branch.tip.clone(), Vec::new());
        for (Subject { task, progress, .. }, tree) in batch.iter().zip(trees) {
            let spec = project.store.task(*task)?.spec;
            let mut landing = Landing {
                id: uuid::Uuid::new_v4().to_string(),
                state: LandingState::Pending,
                task: *task,
                run: self.run,
                branch: branch.name(),
                base: tip.0.clone(),
                summary: text::clip(&progress.summary, 4_000).into(),
                rounds: progress.round(),
                gates: recipe.gates.iter().map(|gate| gate.name.clone()).collect(),
                verdict: progress.review.as_ref().map(|(_, review)| text::clip(&review.summary, 2_000).into()),
                criteria: spec.criteria.iter().map(text::digest).collect(),
                warnings: progress.warnings.clone(),
                ..Landing::default()
            };
            let message =
                message(&spec.title, &progress.summary, &[format!("Nightloop-Task: {task}"), landing.trailer()]);
            let parents = [&tip];
            let (commit, changes) =
                tokio::try_join!(workshop.commit(&tree, &parents, &message), git.changes(&tip.0, &tree.0))?;
            (landing.files, landing.added, landing.removed) = changes;
            (landing.commit, tip) = (commit.0.clone(), commit);
            landings.push(landing);
        }
        project.store.durably(|| landings.iter().try_for_each(|landing| project.store.save_landing(landing)))?;
        branch.advance(project, &self.lock, &tip, &passed).await?;
        if self.recipe.borrow().lacks_test_command {
            workshop.remember_recipe(&recipe)?;
            self.recipe.replace(recipe);
        }
        for subject in batch {
            git.attempt(&["update-ref", "-d", &task_ref(subject.task)]).await?;
        }
        Ok(Outcome::Moved(tip))
    }
}

/// Asks git which of the intended landings took place.
pub fn settle_pending(project: &Project) -> Result<()> {
    for landing in project.store.pending_landings()? {
        let branches = [landing.branch.as_str(), landing.branch.trim_start_matches("nightloop/")];
        let tips: Vec<_> = branches.into_iter().filter_map(|branch| project.repo.tip_of(branch)).collect();
        if project.repo.has_landing(&tips, &landing) {
            settle(project, &landing)?
        } else {
            project.store.drop_landing(&landing)?
        }
    }
    Ok(())
}

fn settle(project: &Project, landing: &Landing) -> Result<()> {
    let (store, task) = (&project.store, landing.task);
    store.atomically(|| {
        let progress: Progress = store.progress(task)?.unwrap_or_default();
        for lesson in progress.lessons.iter().take(5) {
            // A lesson that the store refuses is no reason to undo a landing.
            let _ = store.remember(&lesson.text, &lesson.paths, Some(task));
        }
        if let Some((_, review)) = &progress.review {
            for finding in review.findings.iter().filter(|finding| finding.severity == Severity::Minor).take(20) {
                store.note(task, NoteKind::Remark, &finding.to_string())?;
            }
            crate::spec::verify_landing(project, landing, review)?;
        }
        Thread::forget(store, task)?;
        store.confirm_landing(landing)
    })
}
