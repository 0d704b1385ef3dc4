//! Hands out the gate places: how many there are, and which changes share a run.

use store::Time;
use store::queue::Profile;

use super::dispatch::Place;
use super::{Flight, Order, Scheduler, Stage};

/// A red group costs a run for each member, so groups stay small however rarely changes fail.
const LARGEST_GROUP: usize = 5;

/// How busy the machine has been, with gates running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    /// One more gate would fit.
    Light,
    Heavy,
}

pub struct Gates {
    /// Places beyond those that the limits promise.
    extra: u32,
    /// The share of recent changes that failed their tests.
    red_share: f64,
}

impl Default for Gates {
    fn default() -> Self {
        Self { extra: 0, red_share: 0.1 }
    }
}

impl Gates {
    pub fn tested(&mut self, red: bool) {
        self.red_share += (f64::from(red) - self.red_share) / 12.0;
    }

    /// The size at which a group's one run, and a run for each member if it is red, cost least for each change.
    fn group_size(&self) -> usize {
        let runs = |size: usize| {
            if size == 1 { 1.0 } else { 1.0 / size as f64 + 1.0 - (1.0 - self.red_share).powi(size as i32) }
        };
        (1..=LARGEST_GROUP).min_by(|a, b| runs(*a).total_cmp(&runs(*b))).unwrap_or(1)
    }
}

impl Scheduler {
    pub(super) fn resize_gates(&mut self, load: Load) {
        // One place ahead of need, since changes that find none are grouped, and a red group costs a run.
        let is_needed = self.free_gates().next().is_none();
        self.gates.extra = match load {
            Load::Light => {
                (self.gates.extra + u32::from(is_needed)).min(self.limits.most_gate_places - self.limits.gate_places)
            }
            Load::Heavy => self.gates.extra.saturating_sub(1),
        };
    }

    pub(super) fn fill_gates(&mut self, now: Time) {
        let free: Vec<u32> = self.free_gates().collect();
        for (taken, &number) in free.iter().enumerate() {
            let free = free.len() - taken;
            if let Some(order) = self.next_for_lane(now, free) {
                self.start(Some(Place::Lane(number)), order);
            } else if let Some(order) = self.next_test(now, free).or_else(|| self.next_rehearsal(now)) {
                self.start(Some(Place::Gate(number)), order);
            } else {
                return;
            }
        }
    }

    /// Lowest first, so that few worktrees are made and those stay warm.
    fn free_gates(&self) -> impl Iterator<Item = u32> {
        let held: Vec<u32> = self.running.values().filter_map(|job| job.place?.gate()).collect();
        let room = ((self.limits.gate_places + self.gates.extra) as usize).saturating_sub(held.len());
        (0..).filter(move |number| !held.contains(number)).take(room)
    }

    pub(super) fn idle_in(&self, stage: Stage) -> impl Iterator<Item = &Flight> {
        self.idle().filter(move |flight| flight.progress.stage == stage)
    }

    /// The changes that wait for a test. When the time is up no reviewer will come, so only those that need none do.
    pub(super) fn untested(&self, now: Time) -> impl Iterator<Item = &Flight> {
        let is_late = self.limits.deadline.is_some_and(|deadline| deadline <= now);
        self.idle_in(Stage::Test)
            .filter(move |flight| !is_late || self.graph[flight.id].entry.profile == Profile::Express)
    }

    /// Changes share a run only when more are waiting than there are `free` places.
    fn next_test(&self, now: Time, free: usize) -> Option<Order> {
        let mut waiting: Vec<&Flight> = self.untested(now).collect();
        waiting.sort_by_key(|flight| self.graph[flight.id].rank);
        let size = waiting.len().div_ceil(free).min(self.gates.group_size());
        let mut group: Vec<&Flight> = Vec::new();
        for flight in waiting {
            // One that is stacked on another's earlier candidate would clash with its new work.
            let goes_with = |other: &&Flight| {
                !(flight.suspect
                    || other.suspect
                    || flight.under.contains(&other.id)
                    || other.under.contains(&flight.id))
            };
            if group.len() < size && group.iter().all(goes_with) {
                group.push(flight);
            }
        }
        (!group.is_empty()).then(|| Order::Test(self.subjects(group.iter().map(|flight| flight.id).collect())))
    }
}
