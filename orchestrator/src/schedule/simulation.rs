//! Drives the scheduler through time with made-up jobs: for forecasts, benchmarks and tests.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use prompts::{DeveloperReport, ReviewReport, Verdict};
use rustc_hash::FxHashSet;
use store::{Minutes, Time, Usd};

use super::{Action, Answer, Entry, Event, Job, Order, Outcome, Outlook, Scheduler, Ticket, Work};
use crate::git::Commit;

/// What a job will take, cost and come to.
pub struct Fate {
    pub takes: Duration,
    pub cost: Usd,
    pub outcome: Outcome,
}

pub trait World {
    fn start(&mut self, now: Time, job: &Job) -> Fate;

    fn end(&mut self, _now: Time, _job: &Job, _outcome: &Outcome) {}

    /// Sees every action that is not a start or a cancellation.
    fn act(&mut self, _now: Time, _action: Action) {}

    /// Asked after each step. A crash drops the scheduler and all its jobs.
    fn crashes(&mut self) -> bool {
        false
    }
}

/// Knows, as the store does, which trees need no second run of the gates. A tree is the sum of its changes' hashes.
#[derive(Default)]
pub struct Passes {
    tip: u64,
    passed: FxHashSet<u64>,
}

impl Passes {
    /// How long an order takes whose gates are green.
    pub fn run(&mut self, order: &Order, gate: Minutes) -> Minutes {
        if self.passed.insert(self.tree(order)) { gate } else { Minutes(0.0) }
    }

    pub fn land(&mut self, order: &Order) {
        self.tip = self.tree(order);
    }

    fn tree(&self, order: &Order) -> u64 {
        let changes: FxHashSet<&Commit> = match order {
            Order::Rehearse(changes) => changes.iter().map(|work| &work.head).collect(),
            _ => {
                let stacks = order.subjects().iter().flat_map(|one| one.under.iter().chain(&one.progress.work));
                stacks.map(|work| &work.head).collect()
            }
        };
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        changes.into_iter().map(|head| hasher.hash_one(head)).fold(self.tip, u64::wrapping_add)
    }
}

/// Returns when the run ended, and why if it was early.
pub fn simulate(
    mut scheduler: Scheduler,
    entries: Vec<Entry>,
    mut now: Time,
    world: &mut impl World,
) -> (Time, Option<String>) {
    let mut running: BTreeMap<(Time, Ticket), (Job, Fate)> = BTreeMap::new();
    let mut events = vec![Event::Queue(entries)];
    loop {
        for action in scheduler.handle(now, events.drain(..)) {
            match action {
                Action::Start(job) => {
                    let fate = world.start(now, &job);
                    running.insert((now + fate.takes, job.ticket), (job, fate));
                }
                Action::Cancel(ticket) => {
                    let cancelled: Vec<_> = running.extract_if(.., |key, _| key.1 == ticket).collect();
                    let stop = |(_, (job, fate))| {
                        ((now, ticket), (job, Fate { outcome: Outcome::Interrupted, cost: Usd(0.0), ..fate }))
                    };
                    running.extend(cancelled.into_iter().map(stop));
                }
                other => world.act(now, other),
            }
        }
        if world.crashes() {
            return (now, Some("crashed".into()));
        }
        let next = running.first_key_value().map(|((time, _), _)| *time);
        match scheduler.outlook(now) {
            Outlook::Finished { early } => {
                scheduler.wind_up().into_iter().for_each(|action| world.act(now, action));
                return (now, early);
            }
            Outlook::Alive { wake, held_by } => match next.into_iter().chain(wake).min() {
                Some(time) => now = time,
                None => return (now, held_by.or(Some("nothing can move".into()))),
            },
        }
        if let Some(first) = running.first_entry().filter(|first| first.key().0 <= now) {
            let (job, fate) = first.remove();
            world.end(now, &job, &fate.outcome);
            events.extend([Event::Spent(job.ticket, fate.cost), Event::Ended(job.ticket, fate.outcome)]);
        }
    }
}

/// The outcome of a job when all goes well.
pub fn success(job: &Job) -> Outcome {
    match &job.order {
        Order::Develop(_) => Outcome::Answered(Answer::Developed(DeveloperReport::default())),
        Order::Save(_) => {
            Outcome::Saved(Some(Work { base: Commit::default(), head: Commit(job.ticket.0.to_string()) }))
        }
        Order::Test(group) => Outcome::Green(vec![Vec::new(); group.len()]),
        Order::Probe(_) | Order::Review(_) | Order::Audit(_) => verdict(Verdict::Approve),
        Order::Rehearse(_) => Outcome::Rehearsed(true),
        Order::Land(_) | Order::Chore(_) => Outcome::Moved(Commit::default()),
    }
}

pub fn verdict(verdict: Verdict) -> Outcome {
    let (summary, findings, unmet_criteria, sections) = Default::default();
    Outcome::Answered(Answer::Judged(ReviewReport { verdict, summary, findings, unmet_criteria, sections }))
}
