//! A job's line to whoever is watching it.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;

use anyhow::Result;
use store::{JobId, RunId, Usd};
use tokio_util::sync::CancellationToken;

use crate::Project;
use crate::process::Log;
use crate::schedule::Quota;

pub enum Signal {
    Doing(String),
    /// The job's cost so far.
    Spent(Usd),
    Quota(Quota),
    Touched(Vec<String>),
}

pub struct Watch {
    pub cancel: CancellationToken,
    pub log_path: PathBuf,
    pub run: Option<RunId>,
    pub job: Option<JobId>,
    /// Made on the first write: many jobs have nothing to say.
    log: RefCell<Option<Log>>,
    cost: Cell<Usd>,
    listener: Box<dyn Fn(Signal)>,
}

impl Watch {
    pub fn new(project: &Project, run: Option<RunId>, job: Option<JobId>, listener: impl Fn(Signal) + 'static) -> Self {
        let log_path = job.map_or_else(|| project.state.join("logs/checks.log"), |job| project.log_path(job));
        let (cancel, log, cost) = Default::default();
        Self { cancel, log_path, run, job, log, cost, listener: Box::new(listener) }
    }

    /// For work that is no job of a run.
    pub fn unwatched(project: &Project) -> Self {
        Self::new(project, None, None, drop)
    }

    pub fn log(&self, text: &str) {
        let mut log = self.log.borrow_mut();
        if log.is_none() {
            *log = Log::create(&self.log_path).ok();
        }
        if let Some(log) = log.as_mut() {
            log.write(text);
        }
    }

    pub fn doing(&self, action: &str) {
        (self.listener)(Signal::Doing(store::text::line(action, 160)));
    }

    pub fn cost(&self) -> Usd {
        self.cost.get()
    }

    pub fn spent(&self, cost: Usd) {
        if self.cost.replace(cost) != cost {
            (self.listener)(Signal::Spent(cost));
        }
    }

    pub fn quota(&self, quota: Quota) {
        (self.listener)(Signal::Quota(quota));
    }

    pub fn touched(&self, files: Vec<String>) {
        (self.listener)(Signal::Touched(files));
    }

    /// Keeps an agent's answer for the next run, in case this one dies before acting on it.
    pub fn keep(&self, project: &Project, answer: &crate::schedule::Answer) -> Result<()> {
        let Some(job) = self.job else { return Ok(()) };
        project.store.update_job(job, "reporting", self.cost())?;
        project.store.keep_outcome(job, answer)
    }
}
