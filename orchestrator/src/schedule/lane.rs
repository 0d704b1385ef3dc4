//! The policy of the merge lane: take what is waiting, test the next batch ahead, and bisect when it is red.

use std::collections::VecDeque;

use store::{TaskId, Time};

use super::dispatch::Place;
use super::{Chore, Order, Running, Scheduler, Stage};

const LARGEST_BATCH: usize = 12;

pub struct Lane {
    size: usize,
    /// The rest of a red batch. The fault is among them, so they go in halves and alone.
    suspects: Vec<TaskId>,
    /// Batches in the order in which they will land, each tested on top of those before it.
    pub rehearsed: VecDeque<Vec<TaskId>>,
    pub chores: VecDeque<Chore>,
}

impl Default for Lane {
    fn default() -> Self {
        Self { size: LARGEST_BATCH / 2, suspects: Vec::new(), rehearsed: VecDeque::new(), chores: VecDeque::new() }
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

    /// The approved tasks that could land once those `ahead` have.
    fn approved(&self, ahead: &[TaskId]) -> Vec<TaskId> {
        let mut waiting = Vec::new();
        for flight in self.idle_in(Stage::Land).filter(|flight| !ahead.contains(&flight.id)) {
            if flight.under.iter().all(|under| waiting.contains(under) || ahead.contains(under)) {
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
            self.lane.rehearsed.clear();
            return Some(Order::Chore(chore));
        }
        let waiting = self.approved(&[]);
        let batch = match self.lane.rehearsed.front() {
            Some(next) if next.iter().all(|id| waiting.contains(id)) => self.lane.rehearsed.pop_front()?,
            Some(next) if self.flight(next[0]).is_some_and(|flight| flight.job.is_some()) => return None,
            _ => {
                self.lane.rehearsed.clear();
                let contested = self.untested(now).count() >= free;
                self.lane.batch(waiting, contested)
            }
        };
        (!batch.is_empty()).then(|| Order::Land(self.subjects(batch)))
    }

    /// Tests the next batch as it will be if all ahead of it land, so that its own landing finds a pass. It is a
    /// bet, and so leaves two places free for tests.
    pub(super) fn next_rehearsal(&mut self, free: usize) -> Option<Order> {
        if free < 3 || !self.lane.suspects.is_empty() {
            return None;
        }
        let landing = self.lane_job().into_iter().flat_map(|job| &job.tasks);
        let ahead: Vec<TaskId> = landing.chain(self.lane.rehearsed.iter().flatten()).copied().collect();
        let mut batch = self.approved(&ahead);
        batch.truncate(self.lane.size);
        if ahead.is_empty() || batch.is_empty() {
            return None;
        }
        let ahead = ahead.iter().map(|id| self.candidate(*id).cloned()).collect::<Option<_>>()?;
        self.lane.rehearsed.push_back(batch.clone());
        Some(Order::Rehearse { ahead, batch: self.subjects(batch) })
    }
}
