//! A job's line to whoever is watching it.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::time::Duration;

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
    /// Hears each line that a command prints.
    echo: Box<dyn Fn(&str)>,
    /// While a gate runs on code that was broken on purpose: how to say so, and how long it may be silent.
    probe: RefCell<Option<(String, Duration)>>,
}

/// Ends a probe when it is dropped.
pub struct Probing<'a>(&'a Watch);

impl Drop for Probing<'_> {
    fn drop(&mut self) {
        self.0.probe.take();
    }
}

impl Watch {
    pub fn new(project: &Project, run: Option<RunId>, job: Option<JobId>, listener: impl Fn(Signal) + 'static) -> Self {
        let log_path = job.map_or_else(|| project.state.join("logs/checks.log"), |job| project.log_path(job));
        let (cancel, log, cost) = Default::default();
        Self {
            cancel,
            log_path,
            run,
            job,
            log,
            cost,
            listener: Box::new(listener),
            echo: Box::new(|_| {}),
            probe: RefCell::default(),
        }
    }

    pub fn echoing(self, echo: impl Fn(&str) + 'static) -> Self {
        Self { echo: Box::new(echo), ..self }
    }

    pub fn probing(&self, remark: String, patience: Duration) -> Probing<'_> {
        self.probe.replace(Some((remark, patience)));
        Probing(self)
    }

    /// How long a command may be silent, where that is less than the settings allow.
    pub fn patience(&self) -> Duration {
        self.probe.borrow().as_ref().map_or(Duration::MAX, |(_, patience)| *patience)
    }

    pub fn printed(&self, line: &str) {
        self.log(line);
        (self.echo)(line);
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
        let remark = self.probe.borrow().as_ref().map(|(remark, _)| format!(", {remark}")).unwrap_or_default();
        (self.listener)(Signal::Doing(store::text::line(action, 160) + &remark));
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
