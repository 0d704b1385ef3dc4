//! What a run did, and is doing, gathered once for every way of showing it.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use store::knowledge::{Decision, Section};
use store::ledger::{JobRecord, Landing, QuotaSample, Run, SessionRecord};
use store::queue::{Filter, Status, Task};
use store::{Minutes, RunId, Store, TaskId, Time, Usd};

use super::lingering::{Lingering, lingering};
use crate::Project;
use crate::run::Lock;

const MOST_NEEDS: u32 = 100;

#[derive(Serialize)]
pub struct Report {
    pub run: Run,
    pub live: bool,
    pub needs_you: Vec<Need>,
    pub landed: Vec<Titled<Landing>>,
    /// Unverified ones first.
    pub decisions: Vec<Decision>,
    pub filed: Vec<Task>,
    pub not_run: Vec<Titled<NotRun>>,
    /// Those that are stale or need a fix.
    pub sections: Vec<Section>,
    pub sessions: Vec<SessionRecord>,
    pub minutes: Minutes,
    pub cost_usd: Usd,
    pub usage: String,
    pub quota: Vec<QuotaSample>,
    /// Of this run and earlier ones.
    pub awaiting_accept: usize,
    pub lingering: Vec<Lingering>,
}

#[derive(Serialize)]
pub struct Titled<T> {
    pub title: String,
    #[serde(flatten)]
    pub item: T,
}

#[derive(Serialize)]
pub struct NotRun {
    pub id: TaskId,
    pub why: String,
}

/// A question or a failure, and the commands that deal with it.
#[derive(Serialize)]
pub struct Need {
    pub id: TaskId,
    pub title: String,
    pub status: Status,
    pub evidence: String,
    pub commands: Vec<String>,
}

impl From<Task> for Need {
    fn from(Task { id, status, reason, spec, .. }: Task) -> Self {
        let commands = match status {
            Status::Blocked => vec![format!("nightloop answer {id} \"…\"")],
            _ => ["retry", "takeover", "skip"].map(|verb| format!("nightloop {verb} {id}")).into(),
        };
        Self { id, title: spec.title, status, evidence: reason.unwrap_or_default(), commands }
    }
}

/// Of the run `id`, or of the last.
pub fn report(project: &Project, id: Option<RunId>) -> Result<Report> {
    let store = &project.store;
    let last = store.some_last_run()?;
    let run = id.map_or(Ok(last.clone()), |id| store.run(id))?;
    let live = run.ended.is_none() && Lock::is_held(project);
    let title = |id: TaskId| store.task(id).map(|task| task.spec.title);

    let mut needs_you: Vec<Need> = Vec::new();
    for status in [Status::Blocked, Status::Failed] {
        let tasks = store.task_page(&Filter { status: Some(status), ..Filter::default() }, MOST_NEEDS)?;
        needs_you.extend(
            tasks
                .into_iter()
                .filter(|task| run.id == last.id || run.unfinished.iter().any(|(id, _)| *id == task.id))
                .map(Need::from),
        );
    }
    let (landed, decisions) = with_decisions(store, store.landings_in(run.id)?)?;
    let others = run.unfinished.iter().filter(|(id, _)| needs_you.iter().all(|need| need.id != *id));
    let not_run = others
        .filter_map(|(id, why)| Some(Titled { title: title(*id).ok()?, item: NotRun { id: *id, why: why.clone() } }))
        .collect();
    let last_sign = || store.jobs_in(run.id).ok()?.iter().map(|job| job.ended.unwrap_or(job.started)).max();
    Ok(Report {
        live,
        needs_you,
        landed,
        decisions,
        not_run,
        filed: store.filed_in(run.id)?,
        sections: crate::spec::refresh(project)?.into_iter().filter(Section::has_drifted).collect(),
        sessions: store.sessions(run.id)?,
        minutes: run.ended.or(live.then(Time::now)).or_else(last_sign).unwrap_or(run.started).since(run.started).into(),
        cost_usd: store.run_totals(run.id)?.1,
        usage: usage(store, &run)?,
        quota: store.quota_samples(run.id)?,
        awaiting_accept: store.unaccepted_landings(&run.branch)?.len(),
        lingering: lingering(project)?,
        run,
    })
}

/// The last run's report, but with all that the landing branch holds, from however many runs.
pub fn report_for_review(project: &Project) -> Result<Report> {
    let mut report = report(project, None)?;
    report.run.branch = crate::git::landing_branch(&project.repo.branch()?);
    (report.landed, report.decisions) =
        with_decisions(&project.store, project.store.unaccepted_landings(&report.run.branch)?)?;
    Ok(Report { awaiting_accept: 0, lingering: Vec::new(), ..report })
}

fn with_decisions(store: &Store, landings: Vec<Landing>) -> Result<(Vec<Titled<Landing>>, Vec<Decision>)> {
    let (mut landed, mut decisions) = (Vec::new(), Vec::new());
    for landing in landings {
        decisions.extend(store.decisions_of(landing.task)?);
        landed.push(Titled { title: store.task(landing.task)?.spec.title, item: landing });
    }
    decisions.sort_by_key(|decision| std::cmp::Reverse(decision.ruling.confidence));
    Ok((landed, decisions))
}

/// In per cent of the quota on a subscription, and in dollars on a key.
pub fn usage(store: &Store, run: &Run) -> Result<String> {
    let (cost, samples) = (store.run_totals(run.id)?.1, store.quota_samples(run.id)?);
    let week: Vec<f64> = samples.iter().filter_map(|sample| sample.week).collect();
    let Some(now) = week.last().filter(|_| !run.metered) else {
        return Ok(if run.metered { cost.to_string() } else { format!("{cost} at list prices") });
    };
    // A small drop is agents reporting out of order; a large one is a new week.
    let step = |(used, high): (f64, f64), &next: &f64| {
        if next < high / 2.0 { (used + next, next) } else { (used + (next - high).max(0.0), high.max(next)) }
    };
    let (used, _) = week.iter().fold((0.0, week[0]), step);
    let hours = samples
        .iter()
        .rev()
        .find_map(|sample| sample.five_hour)
        .map(|used| format!(", five-hour window at {:.0}%", used * 100.0));
    Ok(format!("{:.0}% of the week's quota (week at {:.0}%{})", used * 100.0, now * 100.0, hours.unwrap_or_default()))
}

#[derive(Serialize)]
pub struct RunStatus {
    pub live: bool,
    /// The live run, or the last.
    pub run: Option<Run>,
    pub jobs: Vec<Titled<JobRecord>>,
    pub landed: usize,
    pub cost_usd: Usd,
    pub usage: String,
    pub tasks: BTreeMap<Status, usize>,
    pub lingering: Vec<Lingering>,
}

pub fn status(project: &Project) -> Result<RunStatus> {
    let (store, live) = (&project.store, Lock::is_held(project));
    let run = store.last_run()?;
    let (landed, cost_usd) = run.as_ref().map(|run| store.run_totals(run.id)).transpose()?.unwrap_or_default();
    let titled = |job: JobRecord| Ok(Titled { title: store.job_title(&job)?, item: job });
    let jobs = store.open_jobs()?.into_iter().filter(|_| live).map(titled).collect::<Result<_>>()?;
    let usage = run.as_ref().map(|run| usage(store, run)).transpose()?.unwrap_or_default();
    Ok(RunStatus {
        live,
        run,
        jobs,
        landed,
        cost_usd,
        usage,
        tasks: store.task_counts()?,
        lingering: lingering(project)?,
    })
}
