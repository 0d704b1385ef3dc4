//! What a run would do, found by running the real scheduler on estimates.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::civil::Date;
use rustc_hash::FxHashMap;
use serde::Serialize;
use store::ledger::Pace;
use store::{Minutes, TaskId, Time, Usd, text};

use super::Queue;
use crate::Project;
use crate::run::Options;
use crate::schedule::simulation::{Fate, Passes, World, simulate, success};
use crate::schedule::{Action, Entry, Job, Limits, Order, Outcome, Quota, Scheduler};

#[derive(Debug, Serialize)]
pub struct Forecast {
    pub sessions: Vec<PlannedSession>,
    /// In the order in which they start.
    pub tasks: Vec<Planned>,
    pub left_out: Vec<LeftOut>,
    /// The chain of waiting that ends last.
    pub critical_path: Vec<TaskId>,
    /// `None` for one with a task that will not run.
    pub milestones: BTreeMap<String, Option<Time>>,
    pub start: Time,
    pub finish: Time,
    pub cost_usd: Usd,
    pub pace: Pace,
}

#[derive(Debug, Serialize)]
pub struct PlannedSession {
    pub number: u32,
    pub tasks: Vec<TaskId>,
}

#[derive(Debug, Default, Serialize)]
pub struct Planned {
    pub id: TaskId,
    pub title: String,
    pub files: Vec<String>,
    pub after: Vec<TaskId>,
    /// Why it does not start at once.
    pub waits: Option<String>,
    pub start: Time,
    pub finish: Time,
    pub agent_minutes: Minutes,
    pub due: Option<Date>,
    pub at_risk: bool,
    /// Its developer would be stopped for taking too long.
    pub too_large: bool,
    /// What it waits for last.
    #[serde(skip)]
    behind: Option<TaskId>,
}

#[derive(Debug, Serialize)]
pub struct LeftOut {
    pub id: TaskId,
    pub title: String,
    pub why: String,
    pub due: Option<Date>,
}

/// A night in which every job takes as long as expected, and succeeds.
struct Expected<'a> {
    pace: Pace,
    entries: FxHashMap<TaskId, &'a Entry>,
    spans: FxHashMap<TaskId, (Time, Option<Time>)>,
    /// How long interrupted developers have worked, and when the running ones began.
    worked: FxHashMap<TaskId, (std::time::Duration, Time)>,
    passes: Passes,
    order: Vec<TaskId>,
    sessions: Vec<PlannedSession>,
    cost: Usd,
}

impl Expected<'_> {
    fn cost(&self, job: &Job) -> Usd {
        match job.order {
            Order::Develop(_) => self.pace.develop_cost,
            Order::Probe(_) | Order::Review(_) | Order::Audit(_) => self.pace.review_cost,
            _ => Usd(0.0),
        }
    }
}

impl World for Expected<'_> {
    fn start(&mut self, now: Time, job: &Job) -> Fate {
        for subject in job.order.subjects() {
            self.spans.entry(subject.task).or_insert_with(|| {
                self.order.push(subject.task);
                (now, None)
            });
        }
        let takes = match &job.order {
            Order::Develop(subject) => {
                let (worked, began) = self.worked.entry(subject.task).or_default();
                *began = now;
                self.pace.agent_time(self.entries[&subject.task].estimate).duration().saturating_sub(*worked)
            }
            Order::Test(_) | Order::Land(_) | Order::Rehearse(_) => {
                self.passes.run(&job.order, self.pace.gate).duration()
            }
            Order::Probe(_) | Order::Review(_) | Order::Audit(_) => self.pace.review.duration(),
            Order::Save(_) | Order::Chore(_) => Default::default(),
        };
        Fate { takes, cost: self.cost(job), outcome: success(job) }
    }

    fn end(&mut self, now: Time, job: &Job, outcome: &Outcome) {
        match (&job.order, outcome) {
            (Order::Develop(subject), Outcome::Interrupted) => {
                self.worked.entry(subject.task).and_modify(|(worked, began)| *worked += now.since(*began));
            }
            (_, Outcome::Interrupted) => {}
            (Order::Land(batch), _) => {
                self.passes.land(&job.order);
                batch.iter().for_each(|subject| self.spans.entry(subject.task).or_default().1 = Some(now))
            }
            _ => self.cost += self.cost(job),
        }
    }

    fn act(&mut self, _: Time, action: Action) {
        if let Action::CloseSession { number, tasks } = action {
            self.sessions.push(PlannedSession { number, tasks });
        }
    }
}

/// With no deadline, the forecast extends over the schedule's windows, as `run --watch` would.
pub async fn forecast(project: &Project, options: &Options) -> Result<Forecast> {
    let (now, tips, settings) = (Time::now(), project.repo.tips(), project.settings()?);
    let watch = options.watch || (options.until.is_none() && options.lasting.is_none());
    let limits = Options { watch, ..options.clone() }.limits(&settings, false)?;
    let queue = Queue::load(project, &options.scope, &tips, None)?;
    let entries = queue.entries(project, &queue.guesser(project, tips.first()).await?)?;
    let pace = project.store.pace()?;
    let by_id = entries.iter().map(|entry| (entry.id, entry)).collect();
    let (spans, worked, passes, order, sessions, cost) = Default::default();
    let mut world = Expected { pace, entries: by_id, spans, worked, passes, order, sessions, cost };
    // A forecast has only estimates to go by, and waits for dates however far off.
    let horizon = limits.deadline.unwrap_or(now + 10 * Minutes::MOST.duration());
    let gate_places = pace.gate_places.clamp(limits.gate_places, limits.most_gate_places);
    let limits = Limits { gate_places, deadline: Some(horizon), watch: false, task_budget: Usd(f64::MAX), ..limits };
    let scheduler = Scheduler::new(limits, Pace { measured: 1, ..pace }, Quota::default(), Usd(0.0));
    let (_, early) = simulate(scheduler, entries.clone(), now, &mut world);

    let lands = |id: TaskId| world.spans.get(&id).is_some_and(|(_, finish)| finish.is_some());
    let tasks = describe(&world, &queue, settings.limits.agent_timeout.0);
    let left_out = |id: &TaskId| {
        let cause = early.as_deref().map_or("there is no time for it".into(), |early| format!("will not fit: {early}"));
        let spec = &queue.tasks[id].spec;
        LeftOut {
            id: *id,
            title: spec.title.clone(),
            why: queue.obstacle(*id, |id| !lands(id)).unwrap_or(cause),
            due: spec.due,
        }
    };
    let behind: FxHashMap<TaskId, TaskId> = tasks.iter().filter_map(|task| Some((task.id, task.behind?))).collect();
    let last = tasks.iter().max_by_key(|task| task.finish);
    let mut critical_path: Vec<_> =
        std::iter::successors(last.map(|task| task.id), |id| behind.get(id).copied()).collect();
    critical_path.reverse();
    let mut milestones = BTreeMap::new();
    for (id, name) in queue.selected.iter().filter_map(|id| Some((id, queue.tasks[id].spec.milestone.clone()?))) {
        let finish = world.spans.get(id).and_then(|(_, finish)| *finish);
        milestones
            .entry(name)
            .and_modify(|end: &mut Option<Time>| *end = end.zip(finish).map(|(a, b)| a.max(b)))
            .or_insert(finish);
    }
    let left_out = queue.selected.iter().filter(|id| !lands(**id)).map(left_out).collect();
    let mut sessions = std::mem::take(&mut world.sessions);
    sessions.iter_mut().for_each(|session| session.tasks.retain(|id| lands(*id)));
    sessions.retain(|session| !session.tasks.is_empty());
    sessions.sort_by_key(|session| session.number);
    let (start, finish) = (tasks.first().map_or(now, |task| task.start), last.map_or(now, |task| task.finish));
    Ok(Forecast { sessions, left_out, critical_path, milestones, start, finish, cost_usd: world.cost, pace, tasks })
}

fn describe(world: &Expected, queue: &Queue, timeout: Minutes) -> Vec<Planned> {
    /// A task that started this many places earlier has long let go of its files.
    const RECENT: usize = 40;
    let mut tasks = Vec::new();
    let first = world.order.first().map(|id| world.spans[id].0);
    for (place, id) in world.order.iter().enumerate() {
        let (start, Some(finish)) = world.spans[id] else { continue };
        let (entry, spec) = (world.entries[id], &queue.tasks[id].spec);
        let recent =
            world.order[place.saturating_sub(RECENT)..place].iter().rev().filter(|other| !entry.after.contains(other));
        let shared = recent.into_iter().find_map(|other| {
            let theirs = &world.entries[other].files;
            Some((*other, entry.files.iter().find(|ours| theirs.iter().any(|file| file.overlaps(ours)))?))
        });
        let mut reasons =
            Vec::from_iter((!entry.after.is_empty()).then(|| format!("after {}", text::few(&entry.after, 4))));
        reasons.extend(shared.map(|(other, file)| format!("shares {} with {other}", file.text())));
        reasons.extend(entry.not_before.filter(|time| Some(*time) >= first).map(|time| format!("not before {time}")));
        reasons.extend((reasons.is_empty() && Some(start) > first).then(|| "waits for a slot".into()));
        tasks.push(Planned {
            id: *id,
            title: spec.title.clone(),
            files: entry.files.iter().map(|file| file.text().into()).collect(),
            after: entry.after.clone(),
            waits: (!reasons.is_empty()).then(|| reasons.join("; ")),
            start,
            finish,
            agent_minutes: world.pace.agent_time(entry.estimate),
            too_large: world.pace.agent_time(entry.estimate) > timeout,
            due: spec.due,
            at_risk: spec.due.is_some_and(|due| finish.local().date() > due),
            behind: entry
                .after
                .iter()
                .copied()
                .chain(shared.map(|(other, _)| other))
                .max_by_key(|id| world.spans.get(id).map(|span| span.1)),
        });
    }
    tasks
}
