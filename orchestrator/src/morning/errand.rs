//! Carries out `accept` and `reject`. During a live run they are handed to it, as the branch has one writer.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};
use store::ledger::Gate;
use store::{TaskId, problem, text};

use crate::Project;
use crate::gate::Passed;
use crate::git::Tree;
use crate::land::Branch;
use crate::run::control::{Request, send};
use crate::run::{Lock, recover};
use crate::schedule::Job;
use crate::work::{Site, Use, Watch, Workshop};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Errand {
    Accept { test: Option<Gate> },
    Reject { task: TaskId, why: String, test: Option<Gate> },
}

/// The process that wants an errand done, and the checkout that it is in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asker {
    process: i32,
    checkout: PathBuf,
}

pub async fn carry_out(project: Rc<Project>, errand: Errand) -> Result<String> {
    project.repo.branch()?;
    let asker = Asker { process: std::process::id() as i32, checkout: project.repo.root.clone() };
    if let Some(reply) = send(&project, &Request::Errand(errand.clone(), asker.clone())).await? {
        return Ok(reply);
    }
    let lock = Lock::take(&project)?;
    let workshop = Workshop::open(project.clone(), project.settings()?).await?;
    recover(&workshop, &lock).await?;
    let watch = &Watch::unwatched(&project);
    Counter { workshop: &workshop, lock: &lock, worktree: 0, test: None, watch, asker }.serve(errand).await
}

impl Site {
    pub(crate) async fn errand(&self, job: &Job, number: u32, watch: &Watch) -> Result<()> {
        let project = &self.workshop.project;
        let Some((_, Request::Errand(errand, asker))) = project.store.requests(number - 1)?.into_iter().next() else {
            return Ok(());
        };
        let counter =
            Counter { workshop: &self.workshop, lock: &self.lock, worktree: job.worktree, test: None, watch, asker };
        let reply = counter.serve(errand).await;
        let mut branch = self.branch.borrow_mut();
        if let Some(at) = project.repo.tip_of(&branch.name()).filter(|at| branch.at.as_ref() != Some(at)) {
            (branch.at, branch.tip) = (Some(at.clone()), at);
        }
        project.store.reply(number, &reply.map_err(|error| format!("{error:#}")))
    }
}

/// Where errands are served: by whoever holds the lock, in a gate worktree.
pub(super) struct Counter<'a> {
    pub workshop: &'a Workshop,
    pub lock: &'a Lock,
    pub worktree: u32,
    pub watch: &'a Watch,
    test: Option<Gate>,
    asker: Asker,
}

impl Counter<'_> {
    async fn serve(mut self, errand: Errand) -> Result<String> {
        let root = &self.workshop.project.repo.root;
        if self.asker.checkout != *root {
            let cause = format!("a run is live in {}; nothing was changed", root.display());
            return Err(problem(cause, "do this there for that run's branch, or here once it has ended"));
        }
        let (Errand::Accept { test } | Errand::Reject { test, .. }) = &errand;
        self.test = test.clone();
        let branch = Branch::follow(self.workshop, self.worktree, Use::Gate).await?;
        match (errand, branch.at.clone().filter(|_| !branch.conflicts.is_empty())) {
            (Errand::Accept { .. }, None) => self.accept(branch).await,
            (Errand::Accept { .. }, Some(_)) => {
                let files = text::few(&branch.conflicts, 10);
                let cause = format!("{} conflicts with your commits in {files}; nothing was changed", branch.name());
                Err(problem(cause, branch.remedies()))
            }
            // The task may be the very cause of the conflict, so it goes before the user's commits come in.
            (Errand::Reject { task, why, .. }, unmerged) => {
                self.reject(Branch { tip: unmerged.unwrap_or(branch.tip), ..branch }, task, &why).await
            }
        }
    }

    /// The gates may take long, so this also checks that the errand is still what the user wants.
    pub async fn judge(&self, branch: &Branch, tree: &Tree, what: &str, hint: &str) -> Result<Passed> {
        let recipe = self.workshop.last_recipe(self.test.as_ref(), tree).await?;
        let verdict = self.workshop.judge(self.worktree, &branch.tip, tree, &recipe, self.watch, |_| true).await?;
        ensure!(Pid::from_raw(self.asker.process).is_some_and(|id| test_kill_process(id).is_ok()), "it was cancelled");
        if self.workshop.project.repo.branch()? != branch.base_name {
            let cause = format!("you left {} while the gates ran; nothing was changed", branch.base_name);
            return Err(problem(cause, "switch back, and do it again"));
        }
        verdict.map_err(|red| problem(format!("{what} fails the gates; nothing was changed\n\n{red}\n"), hint))
    }
}
