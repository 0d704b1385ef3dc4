//! Hands out the agents' worktrees. Their number bounds the disk that a run takes, and the work at risk.

use store::TaskId;

use super::{Flight, Limits, Scheduler, Stage};

impl Limits {
    /// For agents; each gate place has one more.
    pub fn worktrees(&self) -> u32 {
        5 * self.slots
    }
}

impl Scheduler {
    pub(super) fn has_worktree(&self) -> bool {
        let audits = self.running.values().filter(|job| job.audit.is_some()).count();
        let fits = |tasks: usize| tasks + audits < self.limits.worktrees() as usize;
        fits(self.flights.len()) || fits(self.flights.iter().filter(|flight| !self.only_awaits_lane(flight)).count())
    }

    /// The lowest free number, so that few worktrees are made and those stay warm. Failing that, one whose task is
    /// unlikely to need it again.
    pub(super) fn free_worktree(&self, last: Option<u32>) -> u32 {
        let first = self.limits.most_gate_places;
        let is_free = |number: u32, may_borrow: bool| {
            let mut holders = self.flights.iter().filter(|flight| flight.progress.worktree == Some(number));
            holders.all(|flight| may_borrow && self.only_awaits_lane(flight))
                && self.running.values().all(|job| job.worktree != number)
        };
        let pool = last.filter(|number| *number >= first).into_iter().chain(first..first + self.limits.worktrees());
        let find = |may_borrow| pool.clone().find(|number| is_free(*number, may_borrow));
        find(false).or_else(|| find(true)).unwrap_or(first + self.limits.worktrees())
    }

    /// Whether another task or an audit has taken a task's worktree since it was approved.
    pub(super) fn has_lent_worktree(&self, id: TaskId) -> bool {
        let number = self.flight(id).and_then(|flight| flight.progress.worktree);
        self.flights.iter().any(|other| other.id != id && other.progress.worktree == number)
            || self.running.values().any(|job| Some(job.worktree) == number)
    }

    fn only_awaits_lane(&self, flight: &Flight) -> bool {
        let is_approved = |flight: &Flight| flight.progress.stage == Stage::Land;
        is_approved(flight) && flight.under.iter().all(|id| self.flight(*id).is_some_and(is_approved))
    }
}
