//! The scheduler: a pure function from state and event to actions, with no clock, disk or process in it.
//!
//! This file takes events in; `dispatch` decides what starts. A run drives it with real jobs, and a
//! forecast with estimated ones.

mod admission;
mod brakes;
mod dispatch;
mod gates;
mod graph;
mod lane;
mod message;
mod rehearsal;
mod sessions;
pub mod simulation;
mod stage;
mod waiting;
mod worktrees;

use std::collections::BTreeMap;

use prompts::Evidence;
use rustc_hash::FxHashSet;
use store::ledger::{JobKind, Pace};
use store::queue::Profile;
use store::{TaskId, Time, Usd};

use brakes::{Brake, Brakes, Force, Release};
pub use brakes::{Limits, Quota, WEEK_CEILING, Window};
pub use gates::Load;
use graph::Graph;
pub use message::{Action, Chore, Entry, Event, Job, Order, Outcome, Subject, Ticket};
pub use stage::{Answer, Ending, Progress, Stage, Work};

/// This many tasks in a row that fail in the same way point to a cause outside them.
const MOST_ALIKE_FAILURES: usize = 3;

/// A task that has a worktree and is on its way through the stages.
struct Flight {
    id: TaskId,
    progress: Progress,
    job: Option<Ticket>,
    /// The unlanded tasks that it is stacked on, all the way down. It lands after them.
    under: Vec<TaskId>,
    /// Its dependents have been told that it has a candidate.
    offered: bool,
    /// Stacking went wrong, so it does nothing more until all under it have landed or left.
    wary: bool,
    /// It was in a red group, so its next test is its own.
    suspect: bool,
    /// It was developed without a prerequisite that it now has, or on one that has been rejected.
    outdated: bool,
}

struct Running {
    kind: Option<JobKind>,
    tasks: Vec<TaskId>,
    /// Its agent slot or gate place, if it holds one.
    place: Option<dispatch::Place>,
    /// The session's tasks, if it is the review of one.
    audit: Option<Vec<TaskId>>,
    worktree: u32,
    cost: Usd,
    cancelled: bool,
}

/// What the run should do now that the scheduler has acted.
#[derive(Clone, Debug, PartialEq)]
pub enum Outlook {
    /// Something is running or can yet run. `wake` is when time alone changes that.
    Alive {
        wake: Option<Time>,
        held_by: Option<String>,
    },
    Finished {
        early: Option<String>,
    },
}

#[derive(Default)]
pub struct Scheduler {
    limits: Limits,
    pace: Pace,
    graph: Graph,
    waiting: waiting::Waiting,
    /// Ready tasks that were begun before. They go ahead of all others.
    resumable: Vec<TaskId>,
    /// In order of admission, so each comes after those under it.
    flights: Vec<Flight>,
    running: BTreeMap<Ticket, Running>,
    landed: FxHashSet<TaskId>,
    gates: gates::Gates,
    lane: lane::Lane,
    rehearsal: rehearsal::Rehearsal,
    sessions: sessions::Sessions,
    audits: Vec<Vec<TaskId>>,
    brakes: Brakes,
    failures: Vec<String>,
    /// Minutes of agent time in tasks that have not started.
    backlog: f64,
    tickets: u64,
    actions: Vec<Action>,
}

impl Scheduler {
    /// `quota` is what was last seen, before this run.
    pub fn new(limits: Limits, pace: Pace, quota: Quota, spent: Usd) -> Self {
        let mut scheduler = Self { limits, pace, ..Self::default() };
        scheduler.brakes.recall(quota);
        scheduler.brakes.spent = spent;
        scheduler
    }

    /// Takes in events that happened together, and says what to do. What is to be stored must be stored
    /// before any job is started.
    pub fn handle(&mut self, now: Time, events: impl IntoIterator<Item = Event>) -> Vec<Action> {
        for event in events {
            match event {
                Event::Queue(entries) => self.replan(entries),
                Event::Ended(ticket, outcome) => self.job_ended(now, ticket, outcome),
                Event::Spent(ticket, cost) => self.charge(ticket, cost),
                Event::Touched(id, files) if self.graph.get(id).is_some() => {
                    let known = &mut self.graph[id].entry.files;
                    let new: Vec<_> =
                        files.into_iter().filter(|file| known.iter().all(|old| old.text() != file.text())).collect();
                    known.extend(new);
                }
                Event::Quota(quota) => self.brakes.observe(now, quota),
                Event::Pace(pace) => self.pace = pace,
                Event::Load(load) => self.resize_gates(load),
                Event::Paused(paused) => self.brakes.paused = paused,
                Event::DiskLow(low) => self.brakes.disk_low = low,
                Event::Chore(chore) if !self.lane.chores.contains(&chore) => self.lane.chores.push_back(chore),
                Event::Stop(why) => self.brakes.stop(Force::Everything, why),
                Event::Touched(..) | Event::Chore(_) | Event::Tick => {}
            }
        }
        self.dispatch(now);
        std::mem::take(&mut self.actions)
    }

    pub fn outlook(&mut self, now: Time) -> Outlook {
        let Limits { watch, deadline, .. } = self.limits;
        let wants = !self.flights.is_empty() || !self.audits.is_empty();
        let timed = self.waiting.next_time().filter(|time| watch || Some(*time) < deadline);
        let more = wants || !self.resumable.is_empty() || self.waiting.first(now).is_some() || timed.is_some();
        // What is in flight waits only for the brakes that hold it.
        let brakes: Vec<Brake> =
            self.brakes(now).into_iter().filter(|brake| !wants || brake.force > Force::NoNewTasks).collect();
        let last = brakes.iter().find(|brake| brake.release == Release::Never);
        if self.running.is_empty() && (last.is_some() || !(more || watch)) {
            let late = (self.waiting.too_long > 0).then(|| "the remaining tasks would not be finished in time".into());
            return Outlook::Finished { early: last.filter(|_| more).map(|brake| brake.why.clone()).or(late) };
        }
        let releases =
            brakes.iter().filter_map(|brake| if let Release::At(time) = brake.release { Some(time) } else { None });
        let closing = self.limits.calendar.as_ref().and_then(|calendar| calendar.window(now)).map(|window| window.end);
        let wake = releases.chain(timed).chain(deadline).chain(closing).filter(|time| *time > now).min();
        let held_by = brakes.first().map(|brake| match brake.release {
            Release::At(time) => format!("{}; resuming {time}", brake.why),
            _ => brake.why.clone(),
        });
        Outlook::Alive { wake, held_by }
    }

    /// Lets go of what is still in flight when the run ends. It carries on from there in the next.
    pub fn wind_up(&mut self) -> Vec<Action> {
        while let Some(flight) = self.flights.last() {
            self.park(flight.id);
        }
        std::mem::take(&mut self.actions)
    }

    fn replan(&mut self, mut entries: Vec<Entry>) {
        for flight in &mut self.flights {
            let old = &self.graph[flight.id].entry;
            match entries.iter_mut().find(|entry| entry.id == flight.id) {
                Some(entry) => {
                    entry.files.clone_from(&old.files);
                    flight.outdated |= entry.after.iter().any(|id| self.landed.contains(id) || !old.after.contains(id));
                }
                None => entries.push(old.clone()),
            }
        }
        // A task that was rejected since it landed is in the queue again.
        for id in entries.iter().flat_map(|entry| entry.after.iter().chain([&entry.id])) {
            self.landed.remove(id);
        }
        self.graph = Graph::new(entries, &self.pace);
        (self.waiting, self.resumable) = Default::default();
        for flight in self.flights.iter().filter(|flight| flight.offered) {
            self.graph.offer(flight.id, true);
        }
        let unstarted: Vec<_> = self.graph.nodes.iter().filter(|node| self.flight(node.entry.id).is_none()).collect();
        self.backlog = unstarted.iter().map(|node| node.minutes).sum();
        self.make_ready(unstarted.iter().filter(|node| node.unmet == 0).map(|node| node.rank).collect());
    }

    fn charge(&mut self, ticket: Ticket, cost: Usd) {
        let Some(job) = self.running.get_mut(&ticket) else { return };
        // The final figure can be lower than the running estimate.
        let more = Usd(cost.0 - std::mem::replace(&mut job.cost, cost).0);
        self.brakes.spent += more;
        self.flights
            .iter_mut()
            .filter(|flight| flight.job == Some(ticket))
            .for_each(|flight| flight.progress.spent += more);
    }

    fn job_ended(&mut self, now: Time, ticket: Ticket, outcome: Outcome) {
        let Some(job) = self.running.remove(&ticket) else { return };
        job.tasks.iter().for_each(|id| self.flight_mut(*id).job = None);
        self.audits.extend(job.audit.filter(|_| !matches!(outcome, Outcome::Answered(_))));
        // Until a task has landed, the budget's reserve rests on a guess, which must not be too low.
        if self.pace.measured == 0 && job.kind == Some(JobKind::Develop) && job.cost > self.pace.develop_cost {
            self.pace.develop_cost = job.cost;
        }
        match (outcome, job.tasks.first().copied()) {
            (Outcome::Limited { until }, _) => self.brakes.limit(now, until),
            (Outcome::Unavailable(why), _) => self.brakes.back_off(now, why),
            (Outcome::Fatal(why), _) if job.kind.is_some_and(JobKind::needs_model) => {
                self.brakes.stop(Force::NoAgents, why)
            }
            (Outcome::Fatal(why), _) => self.brakes.stop(Force::Everything, why),
            (Outcome::Rehearsed(passed), _) => self.rehearsal.passed = passed,
            (Outcome::Moved(tip), None) => self.rehearsal.branch_moved(tip, false),
            (Outcome::Interrupted, _) | (_, None) => {}
            (Outcome::Answered(answer), Some(id)) => {
                self.brakes.recovered();
                self.flight_mut(id).progress.answer = Some(answer);
            }
            (Outcome::Saved(work), Some(id)) => {
                let progress = &mut self.flight_mut(id).progress;
                (progress.work, progress.unsaved) = (work.or(progress.work.take()), false);
            }
            (Outcome::Green(warnings), _) => {
                job.tasks.iter().zip(warnings).for_each(|(id, warnings)| self.pass(*id, warnings))
            }
            (Outcome::SentBack(id, evidence), _) => self.blame(id, evidence),
            (Outcome::RedBatch(_), _) if job.kind == Some(JobKind::Test) => {
                job.tasks.iter().for_each(|id| self.flight_mut(*id).suspect = true)
            }
            (Outcome::RedBatch(log), Some(id)) if job.tasks.len() == 1 => self.blame(id, Evidence::RedTogether(log)),
            (Outcome::RedBatch(_), _) => self.lane.red(job.tasks.clone()),
            (Outcome::CannotStack(id), _) => self.flight_mut(id).wary = true,
            (Outcome::Moved(tip), _) => {
                self.rehearsal.branch_moved(tip, true);
                self.lane.green();
                self.failures.clear();
                for &id in &job.tasks {
                    self.offer(id);
                    self.landed.insert(id);
                    self.graph[id].ended = true;
                    self.leave(id);
                }
            }
        }
        job.tasks.iter().for_each(|id| self.record(*id));
    }

    fn pass(&mut self, id: TaskId, warnings: Vec<String>) {
        let (profile, flight) = (self.graph[id].entry.profile, self.flight_mut(id));
        flight.progress.pass(profile, warnings);
        flight.suspect = false;
        self.gates.tested(false);
        self.offer(id);
    }

    fn blame(&mut self, id: TaskId, evidence: Evidence) {
        if matches!(evidence, Evidence::Red(_)) {
            self.gates.tested(true);
        }
        let (rounds, flight) = (self.limits.rounds, self.flight(id).expect("a job's task is in flight"));
        // The fault may lie in what is under it. Where that is likely, or would be final, it is tested again later.
        let shaky = flight.under.iter().any(|under| self.candidate(*under).is_none());
        let doubtful = matches!(evidence, Evidence::Red(_) | Evidence::Conflict(_))
            && (shaky || flight.progress.round() >= rounds);
        let flight = self.flight_mut(id);
        if flight.progress.stage == Stage::Test && !flight.under.is_empty() && doubtful {
            flight.wary = true;
            return;
        }
        flight.suspect = false;
        let landing = flight.progress.stage == Stage::Land;
        let ending = flight.progress.send_back(evidence, rounds);
        if landing {
            flight.progress.candidate = None;
            self.lane.found_culprit();
        }
        if let Some(ending) = ending {
            self.conclude(id, ending);
        } else if landing && self.has_lent_worktree(id) {
            self.record(id);
            self.park(id);
        }
    }

    fn conclude(&mut self, id: TaskId, ending: Ending) {
        if let Ending::Failed { cause, evidence } = &ending {
            // Numbers are times, counts and ids, which differ even where the cause is the same.
            let likeness = format!("{cause} {evidence}").replace(|c: char| c.is_ascii_digit(), "");
            self.failures.retain(|earlier| *earlier == likeness);
            self.failures.push(likeness);
            if self.failures.len() >= MOST_ALIKE_FAILURES {
                let why = format!(
                    "{MOST_ALIKE_FAILURES} tasks in a row failed in the same way ({cause}); see `nightloop show {id}`"
                );
                self.brakes.stop(Force::NoNewTasks, why);
            }
        }
        self.flight_mut(id).progress.start_over(&ending);
        self.record(id);
        self.graph[id].ended = true;
        self.actions.push(Action::Conclude(id, ending));
        self.leave(id);
    }

    /// Puts a task back in the queue, at the stage that it has reached.
    fn park(&mut self, id: TaskId) {
        self.actions.push(Action::Running(id, false));
        self.graph[id].entry.progress = Some(Box::new(self.leave(id).progress));
        let node = &self.graph[id];
        self.backlog += node.minutes;
        self.make_ready(Vec::from_iter((node.unmet == 0).then_some(node.rank)));
    }

    fn leave(&mut self, id: TaskId) -> Flight {
        let flight =
            self.flights.remove(self.flights.iter().position(|flight| flight.id == id).expect("it is in flight"));
        self.flights.iter_mut().for_each(|other| other.under.retain(|under| *under != id));
        if flight.offered && !self.landed.contains(&id) {
            self.graph.offer(id, false);
        }
        self.waiting.wake(id);
        if let Some(session) = self.sessions.leave(id) {
            let landed: Vec<TaskId> = session.tasks.iter().copied().filter(|id| self.landed.contains(id)).collect();
            if landed.iter().filter_map(|id| self.graph.get(*id)).any(|node| node.entry.profile == Profile::Full) {
                self.audits.push(landed);
            }
            self.actions.push(Action::CloseSession { number: session.number, tasks: session.tasks });
        }
        flight
    }

    fn offer(&mut self, id: TaskId) {
        if !std::mem::replace(&mut self.flight_mut(id).offered, true) {
            let ready = self.graph.offer(id, true);
            self.make_ready(ready);
        }
    }

    /// Stores a task's progress, and lets those that wait for it look again.
    fn record(&mut self, id: TaskId) {
        if let Some(flight) = self.flight(id) {
            self.actions.push(Action::Record(id, Box::new(flight.progress.clone())));
            self.waiting.wake(id);
        }
    }

    fn candidate(&self, id: TaskId) -> Option<&Work> {
        self.flight(id)?.progress.candidate.as_ref()
    }

    fn flight(&self, id: TaskId) -> Option<&Flight> {
        self.flights.iter().find(|flight| flight.id == id)
    }

    fn flight_mut(&mut self, id: TaskId) -> &mut Flight {
        self.flights.iter_mut().find(|flight| flight.id == id).expect("it is in flight")
    }
}

#[cfg(test)]
mod tests;
