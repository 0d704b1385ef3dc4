//! What the page reads and does, through the same functions as the command line. Every reply is bounded.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use orchestrator::morning::{self, Errand};
use orchestrator::run::{Options, control};
use orchestrator::{Project, block_on, plan, spec};
use serde::Deserialize;
use serde_json::{Value, json};
use store::knowledge::{Author, Ruling, Saved};
use store::queue::{Edit, Filter, Status};
use store::{DecisionId, JobId, MemoryId, RunId, TaskId, text};

const PAGE: u32 = 50;
const MOST_DRAWN: usize = 300;
const MOST_JOBS: usize = 3_000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Query {
    run: Option<RunId>,
    task: Option<TaskId>,
    job: Option<JobId>,
    q: String,
    /// How many pages the user has asked for beyond the first.
    more: u8,
}

pub fn view(root: &Path, view: &str, query: Query) -> Result<Value> {
    let project = Project::read(root)?;
    let (store, most) = (&project.store, PAGE * (1 + u32::from(query.more)));
    let task = || query.task.context("name a task");
    Ok(match view {
        "status" => {
            json!({"project": root.file_name().unwrap_or_default().to_string_lossy(), "status": morning::status(&project)?})
        }
        "night" => night(&project, query.run)?,
        "board" if query.q.is_empty() => {
            let statuses = [
                Status::Todo,
                Status::Running,
                Status::Blocked,
                Status::Failed,
                Status::Held,
                Status::Done,
                Status::Skipped,
            ];
            let pages =
                statuses.map(|status| store.task_page(&Filter { status: Some(status), ..Filter::default() }, most));
            json!({"tasks": pages.into_iter().collect::<Result<Vec<_>>>()?.concat(), "counts": store.task_counts()?})
        }
        "board" => {
            json!({"tasks": query.q.parse().and_then(|id| Ok(vec![store.task(id)?])).or_else(|_| store.search_tasks(&query.q, 4 * PAGE))?, "counts": {}})
        }
        "plan" => calendar(&project)?,
        "task" => json!(morning::story(&project, task()?)?),
        "diff" => json!(prompts::trim_diff(&block_on(morning::diff(&project, task()?))?, 300_000)),
        "log" => {
            let (log, _) = morning::log_of(&project, query.job.context("name a job")?, 0);
            json!(log[log.floor_char_boundary(log.len().saturating_sub(100_000))..])
        }
        "knowledge" if query.q.is_empty() => {
            json!({"decisions": store.settled_decisions(0, most)?, "memories": store.memories(0, most)?})
        }
        "knowledge" => {
            json!({"decisions": store.search_decisions(&query.q, most)?, "memories": store.search_memories(&query.q, most)?})
        }
        "specs" => {
            let traces = spec::status(&project)?;
            json!({"uncovered": spec::uncovered(&project, &traces), "sections": traces})
        }
        "usage" => {
            let total = |run: store::ledger::Run| {
                store.run_totals(run.id).map(
                    |(landed, cost)| json!({"id": run.id, "started": run.started, "landed": landed, "cost_usd": cost}),
                )
            };
            json!({"runs": store.runs(60)?.into_iter().map(total).collect::<Result<Vec<_>>>()?, "night": night(&project, query.run)?})
        }
        _ => bail!("there is no such view"),
    })
}

fn night(project: &Project, run: Option<RunId>) -> Result<Value> {
    let store = &project.store;
    let runs = store.runs(60)?;
    if runs.is_empty() {
        return Ok(Value::Null);
    }
    let mut report = morning::report(project, run)?;
    let mut jobs = store.jobs_in(report.run.id)?;
    jobs.drain(..jobs.len().saturating_sub(MOST_JOBS));
    jobs.iter_mut().for_each(|job| job.detail.clear());
    let ids: std::collections::BTreeSet<TaskId> = jobs.iter().filter_map(|job| job.task).collect();
    let titles = ids
        .into_iter()
        .map(|id| Ok((id.to_string(), store.task(id)?.spec.title)))
        .collect::<Result<BTreeMap<_, _>>>()?;
    let landed = report.landed.len();
    report.landed.drain(..landed.saturating_sub(MOST_DRAWN));
    report.sessions.clear();
    let runs: Vec<_> = runs.iter().map(|run| json!({"id": run.id, "started": run.started})).collect();
    Ok(json!({"report": report, "landed": landed, "jobs": jobs, "titles": titles, "runs": runs}))
}

/// The forecast, with what recent tasks really took and the agent minutes of each day.
fn calendar(project: &Project) -> Result<Value> {
    let (store, mut forecast) = (&project.store, block_on(plan::forecast(project, &Options::default()))?);
    let mut load: BTreeMap<jiff::civil::Date, f64> = BTreeMap::new();
    let mut actual: BTreeMap<TaskId, (store::Time, store::Time)> = BTreeMap::new();
    for run in store.runs(28)? {
        for job in store.jobs_in(run.id)? {
            let (Some(task), Some(ended)) = (job.task, job.ended) else { continue };
            *load.entry(job.started.local().date()).or_default() +=
                if job.kind.needs_model() { store::Minutes::from(ended.since(job.started)).0 } else { 0.0 };
            actual
                .entry(task)
                .and_modify(|span| *span = (span.0.min(job.started), span.1.max(ended)))
                .or_insert((job.started, ended));
        }
    }
    forecast.tasks.iter().for_each(|task| *load.entry(task.start.local().date()).or_default() += task.agent_minutes.0);
    let mut done = Vec::new();
    for (id, (start, finish)) in actual.into_iter().rev().take(20) {
        let task = store.task(id)?;
        let expected = forecast.pace.agent_time(task.estimate()).0 + forecast.pace.review.0;
        let row = json!({"id": id, "title": task.spec.title, "start": start, "finish": finish, "agent_minutes": expected, "actual_minutes": task.actual_minutes, "after": task.after});
        done.extend((task.status == Status::Done).then_some(row));
    }
    let total = forecast.tasks.len();
    forecast.tasks.truncate(MOST_DRAWN);
    forecast.sessions.truncate(MOST_DRAWN);
    forecast.left_out.truncate(MOST_DRAWN);
    Ok(json!({"forecast": forecast, "total": total, "done": done, "load": load}))
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    Accept,
    Reject { id: TaskId, text: String },
    Answer { id: TaskId, text: String },
    Revise { id: TaskId, text: String },
    Retry { id: TaskId },
    Skip { id: TaskId },
    Add { task: Edit },
    Edit { id: TaskId, task: Edit },
    Pause,
    Resume,
    Stop,
    Decide { id: Option<DecisionId>, ruling: Ruling },
    ForgetDecision { id: DecisionId },
    Remember { id: Option<MemoryId>, text: String, paths: Vec<String> },
    ForgetMemory { id: MemoryId },
    Link { section: String, tasks: Vec<TaskId>, parent: Option<String> },
    FileDrift,
    StartTimer { id: TaskId },
    StopTimer { id: TaskId },
}

pub fn act(root: &Path, action: Action) -> Result<String> {
    let project = Rc::new(Project::open(root)?);
    let store = &project.store;
    let said = |message: String| move |()| message;
    match action {
        Action::Accept => block_on(morning::carry_out(project.clone(), Errand::Accept { test: None })),
        Action::Reject { id, text } => {
            block_on(morning::carry_out(project.clone(), Errand::Reject { task: id, why: text, test: None }))
        }
        Action::Answer { id, text } => store.answer(id, &text).map(said(format!("{id} is back in the queue."))),
        Action::Revise { id, text } => Ok(format!("Queued as {}.", store.revise(id, &text)?)),
        Action::Retry { id } => morning::retry(&project, &[id]).map(|_| format!("{id} is back in the queue.")),
        Action::Skip { id } => store.close_task(id, Status::Skipped, None).map(said(format!("Skipped {id}."))),
        Action::Add { task } => Ok(format!("Added {}.", store.add_task(task)?)),
        Action::Edit { id, task } => store.edit_task(id, task).map(said(format!("Changed {id}."))),
        Action::Pause => block_on(control::pause(&project, true)),
        Action::Resume => block_on(control::pause(&project, false)),
        Action::Stop => block_on(control::stop(project.clone())),
        Action::Decide { id: Some(id), ruling } => {
            store.edit_decision(id, &ruling, Author::default()).map(said(format!("Changed {id}.")))
        }
        Action::Decide { id: None, ruling } => Ok(format!("Recorded {}.", store.decide(&ruling, Author::default())?)),
        Action::ForgetDecision { id } => store.forget_decision(id).map(said(format!("Deleted {id}."))),
        Action::Remember { id: Some(id), text, paths } => {
            store.edit_memory(id, Some(&text), Some(&paths)).map(said(format!("Changed {id}.")))
        }
        Action::Remember { id: None, text, paths } => match store.remember(&text, &paths, None)? {
            Saved::New(id) => Ok(format!("Saved {id}.")),
            Saved::Resembles(old) => bail!("{} says nearly the same: {}", old.id, old.text),
        },
        Action::ForgetMemory { id } => store.forget_memory(id).map(said(format!("Deleted {id}."))),
        Action::StartTimer { id } => store.start_timer(id).map(said(format!("Timing {id}; runs leave it alone."))),
        Action::StopTimer { id } => Ok(format!("Added {} to {id}.", store.stop_timer(id)?.unwrap_or_default())),
        Action::Link { section, tasks, parent } => {
            Ok(format!("Linked {}.", spec::link(&project, &section, &tasks, parent.as_deref())?))
        }
        Action::FileDrift => Ok(format!("Filed {}.", text::count(spec::file_tasks(&project)?.len(), "task"))),
    }
}
