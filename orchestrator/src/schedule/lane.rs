//! The policy of the merge lane: take what is waiting, and bisect when it is red.

use store::TaskId;

const LARGEST_BATCH: usize = 8;

pub struct Lane {
    size: usize,
    /// The rest of a red batch. The fault is among them, so they go in halves and alone.
    suspects: Vec<TaskId>,
    pub errands: std::collections::VecDeque<u32>,
}

impl Default for Lane {
    fn default() -> Self {
        Self { size: LARGEST_BATCH / 2, suspects: Vec::new(), errands: Default::default() }
    }
}

impl Lane {
    /// `waiting` is in an order in which it could land. While tests queue for the gates too, `contested`, a
    /// landing costs one of them its place, so only a full batch is worth it. No place is ever left idle for that.
    pub fn batch(&mut self, mut waiting: Vec<TaskId>, contested: bool) -> Vec<TaskId> {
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
