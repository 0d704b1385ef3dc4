//! What a run tells whoever is watching. The library itself never touches the terminal.

use std::pin::Pin;

use store::ledger::JobRecord;
use store::{JobId, TaskId, Usd};

pub enum Notice<'a> {
    Info(&'a str),
    Warning(&'a str),
    /// What the preflight has begun to run, and a line that it has printed.
    Trying(&'a str),
    Printed(&'a str),
    /// With its task's title.
    Started(&'a JobRecord, &'a str),
    Doing(JobId, &'a str, Usd),
    Ended(&'a JobRecord, &'a str),
    Question(TaskId, &'a str),
    Tally {
        landed: usize,
        of: usize,
        usage: &'a str,
    },
}

pub trait Watcher {
    fn notice(&self, notice: Notice);

    /// The user's answer, which may be empty; `None` if nobody is there.
    fn ask(&self, _question: &str) -> Pin<Box<dyn Future<Output = Option<String>> + '_>> {
        Box::pin(async { None })
    }
}
