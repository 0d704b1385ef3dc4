//! Spares the end of a run a slow gate's time. The last changes are tested together while each is still being
//! judged, so that their landing finds a pass.

use store::{TaskId, Time};

use super::brakes::Force;
use super::dispatch::Place;
use super::{Order, Scheduler, Stage, Ticket, Work};
use crate::git::Commit;

#[derive(Default)]
pub struct Rehearsal {
    changes: Vec<(TaskId, Work)>,
    /// They passed together, and the lane has not yet made use of that.
    pub passed: bool,
    /// Where the lane last left the branch.
    tip: Commit,
}

impl Rehearsal {
    /// Only the landing of tasks keeps the tree that they will all end in as it is.
    pub fn branch_moved(&mut self, tip: Commit, by_tasks: bool) {
        if std::mem::replace(&mut self.tip, tip) != self.tip && !by_tasks {
            self.changes.clear();
        }
    }
}

impl Scheduler {
    pub(super) fn next_rehearsal(&mut self, now: Time) -> Option<Order> {
        // It must not take the only place, which landings and the user's errands need.
        let is_worth_it = self.pace.gate > self.pace.review && self.limits.gate_places > 1 && !self.lane.is_bisecting();
        if !is_worth_it || self.rehearsing().is_some() || !self.is_winding_down(now) {
            return None;
        }
        let (changes, top) = (self.finished_changes()?, self.flights.last()?);
        let has_own_run = changes.len() == 1
            || (top.progress.stage == Stage::Test && top.under.len() + 1 == changes.len())
            || self.lane_job().is_some_and(|job| job.tasks.len() == changes.len());
        if has_own_run || self.is_rehearsal_current() {
            return None;
        }
        let order = Order::Rehearse(changes.iter().map(|(_, work)| work.clone()).collect());
        (self.rehearsal.changes, self.rehearsal.passed) = (changes, false);
        Some(order)
    }

    pub(super) fn rehearsing(&self) -> Option<Ticket> {
        let mut jobs = self.running.iter();
        jobs.find(|(_, job)| matches!(job.place, Some(Place::Gate(_))) && job.tasks.is_empty())
            .map(|(ticket, _)| *ticket)
    }

    /// Whether all that is in flight is approved, and is what the rehearsal tests.
    pub(super) fn is_all_rehearsed(&self) -> bool {
        self.flights.iter().all(|flight| flight.progress.stage == Stage::Land) && self.is_rehearsal_current()
    }

    /// A rehearsal of changes that have moved on or will get no review, or a landing of some when all could land at once.
    pub(super) fn overtaken(&self, force: Option<Force>) -> Option<Ticket> {
        match self.rehearsing() {
            Some(ticket) if force >= Some(Force::NoNewAgents) => (!self.is_all_rehearsed()).then_some(ticket),
            Some(ticket) => (!self.is_rehearsal_current()).then_some(ticket),
            None if self.rehearsal.passed && self.is_all_rehearsed() => {
                self.flights.iter().find_map(|flight| flight.job)
            }
            None => None,
        }
    }

    fn is_rehearsal_current(&self) -> bool {
        let unlanded = self.rehearsal.changes.iter().filter(|(id, _)| !self.landed.contains(id));
        self.finished_changes().is_some_and(|changes| !changes.is_empty() && unlanded.eq(&changes))
    }

    /// Every change in flight, unless one is still to be developed.
    fn finished_changes(&self) -> Option<Vec<(TaskId, Work)>> {
        let finished = self.flights.iter().map(|flight| {
            Some((flight.id, flight.progress.work.clone().filter(|_| flight.progress.stage > Stage::Develop)?))
        });
        finished.collect()
    }

    /// Whether the tasks in flight are the last, for now.
    fn is_winding_down(&self, now: Time) -> bool {
        let frees_nothing = |flight: &super::Flight| flight.offered || self.graph[flight.id].dependents.is_empty();
        match self.force(now) {
            None => self.waiting.is_empty() && self.flights.iter().all(frees_nothing),
            Some(force) => force == Force::NoNewTasks,
        }
    }
}
