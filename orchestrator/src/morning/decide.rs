//! `accept` and `reject`. During a live run they are handed to it, as the branch has one writer.

use std::rc::Rc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use store::backlog::Input;
use store::ledger::{Landing, LandingState};
use store::queue::{Status, Task};
use store::{TaskId, problem, text};

use crate::Project;
use crate::gate::{Passed, Recipe};
use crate::git::{Commit, Tree};
use crate::land::{Branch, message};
use crate::run::control::{Request, send};
use crate::run::{Lock, recover};
use crate::schedule::{Job, Outcome, Work};
use crate::work::{Site, Use, Watch, Workshop};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Errand {
    Accept { test: Option<String> },
    Reject { task: TaskId, why: String, test: Option<String> },
}

pub async fn carry_out(project: Rc<Project>, errand: Errand) -> Result<String> {
    project.repo.branch()?;
    if let Some(reply) = send(&project, &Request::Errand(errand.clone())).await? {
        return Ok(reply);
    }
    let lock = Lock::take(&project)?;
    let workshop = Workshop::open(project.clone(), project.settings()?).await?;
    recover(&workshop, &lock).await?;
    let gates = project.store.last_run()?.map(|run| run.gates).unwrap_or_default();
    let counter = Counter {
        workshop: &workshop,
        lock: &lock,
        worktree: 0,
        recipe: Recipe { gates, ..Recipe::default() },
        watch: &Watch::unwatched(&project),
    };
    counter.serve(errand).await
}

impl Site {
    pub(crate) async fn errand(&self, job: &Job, number: u32, watch: &Watch) -> Result<Outcome> {
        let (project, recipe) = (&self.workshop.project, self.recipe.borrow().clone());
        let Some((_, Request::Errand(errand))) = project.store.requests(number - 1)?.into_iter().next() else {
            return Ok(Outcome::Interrupted);
        };
        let reply = Counter { workshop: &self.workshop, lock: &self.lock, worktree: job.worktree, recipe, watch }
            .serve(errand)
            .await;
        let mut branch = self.branch.borrow_mut();
        if let Some(at) =
            project.repo.resolve(&format!("refs/heads/{}", branch.name())).filter(|at| branch.at.as_ref() != Some(at))
        {
            (branch.at, branch.tip) = (Some(at.clone()), at);
        }
        project.store.reply(number, &reply.map_err(|error| format!("{error:#}")))?;
        Ok(Outcome::Moved(branch.tip.clone()))
    }
}

/// Where errands are served: by whoever holds the lock, in a gate worktree.
struct Counter<'a> {
    workshop: &'a Workshop,
    lock: &'a Lock,
    worktree: u32,
    recipe: Recipe,
    watch: &'a Watch,
}

impl Counter<'_> {
    async fn serve(mut self, errand: Errand) -> Result<String> {
        let (Errand::Accept { test } | Errand::Reject { test, .. }) = &errand;
        self.recipe = Recipe::given(test.as_deref(), &self.workshop.settings).unwrap_or(self.recipe);
        let branch = Branch::follow(self.workshop, self.worktree, Use::Gate).await?;
        if !branch.conflicts.is_empty() {
            let cause = format!(
                "{} conflicts with your commits in {}; nothing was changed",
                branch.name(),
                text::few(&branch.conflicts, 10)
            );
            return Err(problem(
                cause,
                format!("`git merge {}` and resolve it, or `nightloop run --repair`", branch.name()),
            ));
        }
        match errand {
            Errand::Accept { .. } => self.accept(branch).await,
            Errand::Reject { task, why, .. } => self.reject(branch, task, &why).await,
        }
    }

    async fn judge(&self, branch: &Branch, tree: &Tree, what: &str, hint: &str) -> Result<Passed> {
        let verdict = self.workshop.judge(self.worktree, &branch.tip, tree, &self.recipe, self.watch, |_| true).await?;
        verdict.map_err(|red| problem(format!("{what} fails the gates; nothing was changed\n\n{red}\n"), hint))
    }

    async fn accept(&self, branch: Branch) -> Result<String> {
        let project = &self.workshop.project;
        let landings = project.store.unaccepted_landings(&branch.name())?;
        let mut reply = format!("{} has nothing that {} lacks.", branch.name(), branch.base_name);
        if branch.at.is_some() && branch.base.as_ref() != Some(&branch.tip) {
            let hint = "`nightloop run --repair` mends it, and `nightloop reject ID` takes a task out";
            let passed = self
                .judge(&branch, &project.repo.tree(&branch.tip)?, "the night's work together with your commits", hint)
                .await?;
            branch.advance(project, self.lock, &branch.tip, &passed).await?;
            let merge = [
                "merge",
                "--quiet",
                "--ff-only",
                "--no-autostash",
                "--no-overwrite-ignore",
                "--no-verify-signatures",
                &branch.tip.0,
            ];
            project.checkout_git().run(&merge).await.map_err(|error| {
                let files: Vec<String> =
                    error.to_string().lines().filter_map(|line| line.strip_prefix('\t')).map(Into::into).collect();
                match files.len() {
                    0 => error,
                    _ => problem(
                        format!("accepting would overwrite your uncommitted work in {}", text::few(&files, 10)),
                        "commit or stash it, then accept again",
                    ),
                }
            })?;
            Branch::follow(self.workshop, self.worktree, Use::Gate).await?;
            reply = format!("Accepted {} into {}.", text::count(landings.len(), "task"), branch.base_name);
        }
        let is_accepted = |task: &Task| {
            Ok(project.store.landing_of(task.id)?.is_some_and(|landing| landing.state == LandingState::Accepted))
        };
        Ok([vec![reply], write_back(project, &project.store.sources()?, is_accepted)].concat().join("\n"))
    }

    async fn reject(&self, branch: Branch, task: TaskId, why: &str) -> Result<String> {
        let (project, git, store) = (&self.workshop.project, self.workshop.project.git(), &self.workshop.project.store);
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
                Some(landing) if project.repo.has_landing(std::slice::from_ref(&branch.tip), &landing) => {
                    landings.push(landing)
                }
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
        let (mut tree, stack) =
            (project.repo.tree(&branch.tip)?, self.workshop.stack(&branch.tip, self.worktree, Use::Gate, self.watch));
        for landing in &landings {
            let commit = Commit(landing.commit.clone());
            let head = git.draft(&project.repo.tree(&Commit(landing.base.clone()))?, &[&commit], "Revert").await?;
            let merge = stack.apply(&tree, &Work { base: commit, head }).await?;
            if !merge.conflicts.is_empty() {
                let later = store
                    .unaccepted_landings(&branch.name())?
                    .into_iter()
                    .skip_while(|other| other.id != landing.id)
                    .skip(1);
                let later: Vec<_> = later
                    .filter(|other| other.files.iter().any(|file| merge.conflicts.contains(file)))
                    .map(|other| other.task)
                    .collect();
                let first =
                    if later.is_empty() { String::new() } else { format!("reject {} first, or ", text::list(later)) };
                let cause = format!(
                    "later work builds on what {} did in {}; nothing was changed",
                    landing.task,
                    text::few(&merge.conflicts, 5)
                );
                return Err(problem(cause, format!("{first}`nightloop revise {task} \"…\"` to correct it in place")));
            }
            tree = merge.tree;
        }
        let hint = format!("later work needs it: reject that first, or `nightloop revise {task} \"…\"`");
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
        Ok(format!(
            "Took {} out of {}. Reopened for the next run, with your reason.{next}",
            text::list(ids),
            branch.name()
        ))
    }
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
        }
        store.forget_fact(REJECTION)
    })
}

/// Ticks finished tasks in those of `sources` that are files, and says what it did.
pub fn write_back(project: &Project, sources: &[String], wanted: impl Fn(&Task) -> Result<bool>) -> Vec<String> {
    let tick = |source: &String| {
        let Input::Backlog(backlog) = Input::read(&project.repo.root.join(source), &project.repo.root)? else {
            return Ok(None);
        };
        let ticked = project.store.write_back(backlog, &wanted).context("it could not be written")?;
        Ok((!ticked.is_empty())
            .then(|| format!("Ticked {} in {source}; that edit is not committed.", text::few(&ticked, 10))))
    };
    let files = sources.iter().filter(|source| project.repo.root.join(source).exists());
    files
        .filter_map(|source| {
            tick(source).unwrap_or_else(|error: anyhow::Error| Some(format!("{source} was not ticked: {error:#}")))
        })
        .collect()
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
