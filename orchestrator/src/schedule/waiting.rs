//! The tasks whose prerequisites are met, kept so that finding the next one does not scan them all.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use store::{TaskId, Time};

use super::graph::Rank;

/// Why a task cannot start now.
pub enum Obstacle {
    /// Until this task moves on. With one of the waiting task's own patterns, if it is about files.
    Task(TaskId, Option<String>),
    Until(Time),
    /// It cannot be finished in this run.
    TooLong,
}

#[derive(Default)]
pub struct Waiting {
    ready: BTreeSet<Rank>,
    timed: BTreeSet<(Time, Rank)>,
    behind: FxHashMap<TaskId, Vec<Rank>>,
    /// Thousands of tasks may wait for one file, so only the first of them is tried again: the scout.
    crowds: FxHashMap<String, BTreeSet<Rank>>,
    crowds_behind: FxHashMap<TaskId, BTreeSet<String>>,
    scouts: FxHashMap<usize, String>,
    pub too_long: usize,
}

impl Waiting {
    pub fn add(&mut self, ranks: impl IntoIterator<Item = Rank>) {
        self.ready.extend(ranks);
    }

    pub fn first(&mut self, now: Time) -> Option<Rank> {
        while self.timed.first().is_some_and(|(time, _)| *time <= now) {
            self.ready.extend(self.timed.pop_first().map(|(_, rank)| rank));
        }
        self.ready.first().copied()
    }

    /// Whether no task is ready or behind another. Those that wait for a time do not count.
    pub fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.behind.is_empty() && self.crowds_behind.is_empty()
    }

    pub fn next_time(&self) -> Option<Time> {
        self.timed.first().map(|(time, _)| *time)
    }

    /// Takes a task out of the ready ones, for good or until its obstacle has gone.
    pub fn remove(&mut self, rank: Rank, obstacle: Option<Obstacle>) {
        self.ready.remove(&rank);
        let mut scouted = self.scouts.remove(&rank.place);
        match obstacle {
            Some(Obstacle::Task(holder, Some(pattern))) => {
                scouted.take_if(|scouted| *scouted == pattern);
                self.crowds_behind.entry(holder).or_default().insert(pattern.clone());
                self.crowds.entry(pattern).or_default().insert(rank);
            }
            Some(Obstacle::Task(holder, None)) => self.behind.entry(holder).or_default().push(rank),
            Some(Obstacle::Until(time)) => self.timed.extend([(time, rank)]),
            Some(Obstacle::TooLong) => self.too_long += 1,
            None => {}
        }
        if let Some(pattern) = scouted {
            self.send_scout(pattern);
        }
    }

    /// `holder` has moved on, so those behind it try again.
    pub fn wake(&mut self, holder: TaskId) {
        self.ready.extend(self.behind.remove(&holder).into_iter().flatten());
        self.crowds_behind.remove(&holder).into_iter().flatten().for_each(|pattern| self.send_scout(pattern));
    }

    fn send_scout(&mut self, pattern: String) {
        while let Some(rank) = self.crowds.get_mut(&pattern).and_then(BTreeSet::pop_first) {
            self.ready.insert(rank);
            if let std::collections::hash_map::Entry::Vacant(place) = self.scouts.entry(rank.place) {
                place.insert(pattern);
                break;
            }
        }
    }
}
