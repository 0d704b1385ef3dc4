//! The record of a live run: what goes into the ledger, to the watcher, and to a user who is away.

use std::rc::Rc;

use anyhow::Result;
use store::ledger::{JobKind, Run};
use store::queue::{Status, Task};
use store::{JobId, RunId, TaskId, Time, Usd, text};

use super::notify::Notifier;
use super::{Notice, Watcher};
use crate::Project;
use crate::gate::is_untested;
use crate::schedule::{Answer, Job, Order, Outcome};
use crate::work::Site;

pub struct Journal {
    project: Rc<Project>,
    run: RunId,
    watcher: Rc<dyn Watcher>,
    pub notifier: Notifier,
}

impl Journal {
    pub fn new(site: &Site, watcher: Rc<dyn Watcher>) -> Self {
        Self {
            project: site.workshop.project.clone(),
            run: site.run,
            watcher,
            notifier: Notifier::new(site.workshop.clone()),
        }
    }

    /// Returns the job's rows in the ledger, one for each of its tasks.
    pub fn started(&self, job: &Job) -> Result<Vec<JobId>> {
        let (store, Some(kind)) = (&self.project.store, job.order.kind()) else { return Ok(Vec::new()) };
        let begin = |task, round| {
            let row = store.begin_job(self.run, task, kind, round, job.lane)?;
            let record = store.job(row)?;
            self.watcher.notice(Notice::Started(&record, &store.job_title(&record)?));
            Ok(row)
        };
        let rows: Vec<JobId> = match job.order.subjects() {
            [] => vec![begin(None, 1)?],
            subjects => subjects
                .iter()
                .map(|subject| begin(Some(subject.task), subject.progress.round()))
                .collect::<Result<_>>()?,
        };
        // One job writes one log, and each of its tasks shows it.
        for row in &rows[1..] {
            let _ = std::os::unix::fs::symlink(self.project.log_path(rows[0]), self.project.log_path(*row));
        }
        Ok(rows)
    }

    pub fn doing(&self, row: JobId, action: &str, cost: Usd) -> Result<()> {
        self.watcher.notice(Notice::Doing(row, action, cost));
        self.project.store.update_job(row, action, cost)
    }

    pub fn ended(&self, rows: &[JobId], order: &Order, outcome: &Outcome) -> Result<()> {
        let store = &self.project.store;
        for (place, row) in rows.iter().enumerate() {
            let (result, detail) = describe(outcome, order, place);
            store.end_job(*row, Time::now(), result, &detail)?;
            let record = store.job(*row)?;
            if let Some(task) = record.task.filter(|_| record.kind.needs_model()) {
                store.add_time(task, Time::now().since(record.started).into())?;
            }
            self.watcher.notice(Notice::Ended(&record, &store.job_title(&record)?));
        }
        Ok(())
    }

    pub fn concluded(&mut self, task: &Task) {
        let reason = task.reason.as_deref().and_then(|reason| reason.lines().next()).unwrap_or_default();
        let message = format!("{} {}: {reason}", task.id, task.spec.title);
        match task.status {
            Status::Blocked => self.watcher.notice(Notice::Question(task.id, &message)),
            Status::Failed => self.watcher.notice(Notice::Warning(&format!("failed: {message}"))),
            _ => return,
        }
        self.notifier.send("needs_you", &message);
    }

    pub fn tally(&self, of: usize) -> Result<()> {
        let store = &self.project.store;
        let (landed, usage) = (store.run_totals(self.run)?.0, crate::morning::usage(store, &store.run(self.run)?)?);
        self.watcher.notice(Notice::Tally { landed, of, usage: &usage });
        Ok(())
    }

    /// Says what holds the run back, whenever that changes.
    pub fn held(&mut self, run: &mut Run, by: Option<String>, needs_person: bool) -> Result<()> {
        if run.remark == by {
            return Ok(());
        }
        if let Some(why) = &by {
            self.watcher.notice(Notice::Info(&format!("Holding back: {why}.")));
            if needs_person {
                self.notifier.send("needs_you", why);
            }
        }
        run.remark = by;
        self.project.store.save_run(run)
    }
}

/// How a job ended for its task at `place`, in a word or two and in full.
fn describe(outcome: &Outcome, order: &Order, place: usize) -> (&'static str, String) {
    let is_another = |task: &TaskId| order.subjects()[place].task != *task;
    let (result, detail) = match outcome {
        Outcome::Answered(Answer::Developed(report)) if report.outcome == prompts::Outcome::Done => {
            ("done", report.summary.clone())
        }
        Outcome::Answered(Answer::Developed(report)) => {
            ("blocked", text::list(report.blockers.iter().map(|blocker| &blocker.title)))
        }
        Outcome::Answered(Answer::Judged(report)) => match report.objections() {
            none if none.is_empty() => (
                "approved",
                [report.summary.clone()]
                    .into_iter()
                    .chain(report.findings.iter().map(ToString::to_string))
                    .collect::<Vec<_>>()
                    .join("\n"),
            ),
            objections => ("changes requested", objections.join("\n")),
        },
        Outcome::Answered(Answer::NoReport(why)) => ("no report", why.clone()),
        Outcome::Answered(Answer::Stalled(why)) => ("stalled", why.clone()),
        Outcome::Green(warnings) if is_untested(&warnings[place]) => ("untested", warnings[place].join("\n")),
        Outcome::Green(warnings) => ("passed", warnings[place].join("\n")),
        Outcome::SentBack(task, _) | Outcome::CannotStack(task) if is_another(task) => {
            ("held up", format!("{task} could not go with it"))
        }
        Outcome::SentBack(_, evidence) => (evidence.headline(), evidence.text().into()),
        Outcome::RedBatch(log) if order.kind() == Some(JobKind::Test) => ("to be tested alone", log.clone()),
        Outcome::RedBatch(log) => ("failed with other work", log.clone()),
        Outcome::CannotStack(_) => ("waiting", "The work under it does not merge yet.".into()),
        Outcome::Rehearsed(true) => ("passed ahead of their turn", String::new()),
        Outcome::Rehearsed(false) => ("not green yet", String::new()),
        Outcome::Moved(_) => ("landed", String::new()),
        Outcome::Limited { until } => ("usage limit", format!("Until {until}")),
        Outcome::Unavailable(why) => ("unavailable", why.clone()),
        Outcome::Fatal(why) => ("error", why.clone()),
        Outcome::Saved(_) | Outcome::Interrupted => ("interrupted", String::new()),
    };
    (result, text::clip(&detail, 8_000).into())
}
