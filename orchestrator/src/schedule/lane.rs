//! The policy of the merge lane: take what is waiting, and bisect when it is red.

use std::collections::VecDeque;

use store::{TaskId, Time};

use super::dispatch::Place;
use super::{Chore, Order, Running, Scheduler, Stage};

const LARGEST_BATCH: usize = 12;

pub struct Lane {
    size: usize,
    /// The rest of a red batch. The fault is among them, so they go in halves and alone.
    suspects: Vec<TaskId>,
    pub chores: VecDeque<Chore>,
}

impl Default for Lane {
    fn default() -> Self {
        Self { size: LARGEST_BATCH / 2, suspects: Vec::new(), chores: VecDeque::new() }
    }
}

impl Lane {
    /// `waiting` is in an order in which it could land. While tests queue for the gates too, `contested`, a
    /// landing costs one of them its place, so only a full batch is worth it. No place is ever left idle for that.
    fn batch(&mut self, mut waiting: Vec<TaskId>, contested: bool) -> Vec<TaskId> {
        self.suspects.retain(|suspect| waiting.contains(suspect));
        if self.suspects.is_empty() {
            waiting.truncate(if contested && waiting.len() < self.size { 0 } else { self.size });
            return waiting;
        }
        self.suspects[..(self.suspects.len() / 2).max(1)].to_vec()
    }

    pub fn is_bisecting(&self) -> bool {
        !self.suspects.is_empty()
    }

    pub fn green(&mut self) {
        self.size = (self.size + 1).min(LARGEST_BATCH);
    }

    pub fn red(&mut self, batch: Vec<TaskId>) {
        if self.suspects.is_empty() {
            self.size = (self.size / 2).max(1);
        }
        self.suspects = batch;
    }

    pub fn found_culprit(&mut self) {
        self.suspects.clear();
    }
}

impl Scheduler {
    pub(super) fn lane_job(&self) -> Option<&Running> {
        self.running.values().find(|job| matches!(job.place, Some(Place::Lane(_))))
    }

    /// The approved tasks, in an order in which they could land now.
    fn approved(&self) -> Vec<TaskId> {
        let mut waiting = Vec::new();
        for flight in self.idle_in(Stage::Land) {
            if flight.under.iter().all(|under| waiting.contains(under)) {
                waiting.push(flight.id);
            }
        }
        waiting
    }

    pub(super) fn next_for_lane(&mut self, now: Time, free: usize) -> Option<Order> {
        if self.lane_job().is_some() {
            return None;
        }
        if let Some(chore) = self.lane.chores.pop_front() {
            return Some(Order::Chore(chore));
        }
        let (waiting, is_rehearsed) = (self.approved(), self.is_all_rehearsed());
        let batch = if is_rehearsed && self.rehearsing().is_some() {
            Vec::new()
        } else if is_rehearsed && std::mem::take(&mut self.rehearsal.passed) {
            waiting
        } else {
            let contested = self.untested(now).count() >= free;
            self.lane.batch(waiting, contested)
        };
        (!batch.is_empty()).then(|| Order::Land(self.subjects(batch)))
    }
}
