//! When a task may leave the queue: its prerequisites, its files, the work at risk and the time left.

use store::{TaskId, Time};

use super::graph::{Node, Rank};
use super::waiting::Obstacle;
use super::{Action, Flight, Scheduler, Stage};

/// The most unapproved candidates that a task may be stacked on.
const MOST_AT_RISK: usize = 3;

impl Scheduler {
    pub(super) fn make_ready(&mut self, ranks: Vec<Rank>) {
        for rank in ranks {
            let entry = &self.graph.nodes[rank.place].entry;
            match entry.progress.as_ref().filter(|progress| progress.is_begun() && entry.not_before.is_none()) {
                Some(_) if self.resumable.contains(&entry.id) => {}
                Some(_) => self.resumable.push(entry.id),
                None => self.waiting.add([rank]),
            }
        }
    }

    /// Admits the tasks that were begun before, as far as they can go on. One that needs a developer is
    /// as costly as a new task, and the same brakes hold it.
    pub(super) fn resume(&mut self, now: Time) {
        let stage = |graph: &super::Graph, id| graph[id].entry.progress.as_ref().map(|progress| progress.stage);
        self.resumable.sort_by_key(|id| (std::cmp::Reverse(stage(&self.graph, *id)), self.graph[*id].rank));
        let mut place = 0;
        while let Some(&id) = self.resumable.get(place).filter(|_| self.has_worktree()) {
            let node = &self.graph[id];
            let answered = node.entry.progress.as_ref().is_some_and(|progress| progress.answer.is_some());
            let wanted = answered || stage(&self.graph, id) != Some(Stage::Develop) || self.force(now).is_none();
            match self.is_ready(node).then(|| self.footing(now, node)) {
                None => drop(self.resumable.remove(place)),
                Some(Ok(under)) if wanted => {
                    self.resumable.remove(place);
                    self.admit(id, under);
                    // It may have a candidate that an earlier one in the list was waiting for.
                    place = 0;
                }
                Some(_) => place += 1,
            }
        }
    }

    /// The best task that could start now, and what it would be stacked on.
    pub(super) fn next_fresh(&mut self, now: Time) -> Option<(TaskId, Vec<TaskId>)> {
        while let Some(rank) = self.waiting.first(now) {
            let node = &self.graph.nodes[rank.place];
            let obstacle =
                match self.is_ready(node).then(|| self.timing(now, node).and_then(|()| self.footing(now, node))) {
                    Some(Ok(under)) => return Some((node.entry.id, under)),
                    Some(Err(obstacle)) => Some(obstacle),
                    None => None,
                };
            self.waiting.remove(rank, obstacle);
        }
        None
    }

    pub(super) fn admit(&mut self, id: TaskId, under: Vec<TaskId>) {
        let mut progress = *self.graph[id].entry.progress.take().unwrap_or_default();
        progress.worktree = Some(self.free_worktree(progress.worktree));
        let has_candidate = progress.stage > Stage::Test;
        let node = &self.graph[id];
        self.backlog -= node.minutes;
        self.waiting.remove(node.rank, None);
        self.sessions.join(&node.entry, self.limits.slots);
        self.flights.push(Flight {
            id,
            progress,
            job: None,
            under,
            offered: false,
            wary: false,
            suspect: false,
            outdated: false,
        });
        self.actions.push(Action::Running(id, true));
        if has_candidate {
            self.offer(id);
        }
    }

    fn is_ready(&self, node: &Node) -> bool {
        node.unmet == 0 && !node.ended && self.flight(node.entry.id).is_none()
    }

    fn timing(&self, now: Time, node: &Node) -> Result<(), Obstacle> {
        if let Some(time) = node.entry.not_before.filter(|time| *time > now) {
            return Err(Obstacle::Until(time));
        }
        // Until a task has been timed here, a guess is no reason to leave a slot idle.
        if self.pace.measured == 0 {
            return Ok(());
        }
        let needs = store::Minutes(self.pace.agent_time(node.entry.estimate).0 + self.pace.gate.0 + self.pace.review.0)
            .duration();
        if self.limits.deadline.is_some_and(|deadline| now + needs > deadline) {
            return Err(Obstacle::TooLong);
        }
        match self.limits.calendar.as_ref().and_then(|calendar| calendar.window(now)) {
            // A task that is long beside the whole window has to be spread over several anyway.
            Some(window) if now + needs > window.end && 2 * needs < window.end.since(window.start) => {
                Err(Obstacle::Until(window.end))
            }
            _ => Ok(()),
        }
    }

    /// The tasks in flight that `node` would be stacked on: its prerequisites, and those that share its files.
    fn footing(&self, now: Time, node: &Node) -> Result<Vec<TaskId>, Obstacle> {
        let (mut under, mut shared) = (Vec::new(), None);
        for flight in &self.flights {
            let theirs = &self.graph[flight.id].entry;
            let clash = node.entry.files.iter().find(|ours| theirs.files.iter().any(|file| file.overlaps(ours)));
            if clash.is_some() || node.entry.after.contains(&flight.id) {
                shared = clash.or(shared);
                if flight.progress.stage <= Stage::Test || theirs.foundation || self.brakes.is_short(now, &self.limits)
                {
                    return Err(Obstacle::Task(flight.id, clash.map(|glob| glob.text().into())));
                }
                under.extend(flight.under.iter().chain([&flight.id]));
            }
        }
        let under: Vec<&Flight> = self.flights.iter().filter(|flight| under.contains(&flight.id)).collect();
        let at_risk: Vec<_> = under.iter().filter(|flight| flight.progress.stage != Stage::Land).collect();
        let shaky = under.iter().find(|flight| flight.progress.candidate.is_none());
        match shaky.or(at_risk.first().copied().filter(|_| at_risk.len() > MOST_AT_RISK)) {
            Some(flight) => Err(Obstacle::Task(flight.id, shared.map(|glob| glob.text().into()))),
            None => Ok(under.iter().map(|flight| flight.id).collect()),
        }
    }
}
