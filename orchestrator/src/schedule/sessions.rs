//! Groups tasks, as they start, into sessions: at most one for each slot, with no dependency and no
//! shared file among them. A session never makes a task wait.

use rustc_hash::FxHashMap;
use store::TaskId;
use store::glob::Glob;

use super::Entry;

pub struct Session {
    pub number: u32,
    pub tasks: Vec<TaskId>,
    in_flight: Vec<TaskId>,
    files: Vec<Glob>,
}

#[derive(Default)]
pub struct Sessions {
    open: Vec<Session>,
    numbers: FxHashMap<TaskId, u32>,
    count: u32,
}

impl Sessions {
    pub fn join(&mut self, entry: &Entry, size: u32) {
        let earlier = entry.after.iter().chain([&entry.id]).filter_map(|id| self.numbers.get(id)).max().copied();
        let fits = |session: &Session| {
            let shares = || session.files.iter().any(|theirs| entry.files.iter().any(|ours| ours.overlaps(theirs)));
            Some(session.number) > earlier && session.tasks.len() < size as usize && !shares()
        };
        let place = self.open.iter().position(fits).unwrap_or_else(|| {
            self.count += 1;
            self.open.push(Session { number: self.count, tasks: Vec::new(), in_flight: Vec::new(), files: Vec::new() });
            self.open.len() - 1
        });
        let session = &mut self.open[place];
        session.tasks.push(entry.id);
        session.in_flight.push(entry.id);
        session.files.extend(entry.files.iter().cloned());
        self.numbers.insert(entry.id, session.number);
    }

    /// Returns the task's session if this closes it.
    pub fn leave(&mut self, id: TaskId) -> Option<Session> {
        let place = self.open.iter().position(|session| session.in_flight.contains(&id))?;
        self.open[place].in_flight.retain(|member| *member != id);
        self.open[place].in_flight.is_empty().then(|| self.open.remove(place))
    }
}
