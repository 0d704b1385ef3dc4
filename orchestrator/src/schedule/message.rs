//! What goes into the scheduler and what comes out. Jobs and outcomes hold no paths or process ids, so
//! that they could as well be sent to another machine.

use prompts::Evidence;
use serde::{Deserialize, Serialize};
use store::glob::Glob;
use store::ledger::{JobKind, Pace};
use store::queue::{Priority, Profile};
use store::{Minutes, TaskId, Time, Usd};

use super::{Answer, Ending, Load, Progress, Quota, Work};
use crate::git::Commit;

/// A task that the run is to land.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub id: TaskId,
    /// Its unfinished prerequisites. One that is not itself an entry holds it back for the whole run.
    pub after: Vec<TaskId>,
    pub files: Vec<Glob>,
    pub priority: Priority,
    pub estimate: Option<Minutes>,
    pub profile: Profile,
    pub not_before: Option<Time>,
    /// It changes how other tasks are judged, so none starts on it before it has landed.
    pub foundation: bool,
    pub progress: Option<Box<Progress>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ticket(pub u64);

#[derive(Debug)]
pub enum Event {
    /// The whole queue, in the user's order.
    Queue(Vec<Entry>),
    Ended(Ticket, Outcome),
    /// What a job has cost so far.
    Spent(Ticket, Usd),
    Touched(TaskId, Vec<Glob>),
    Quota(Quota),
    Pace(Pace),
    Load(Load),
    Paused(bool),
    DiskLow(bool),
    Chore(Chore),
    Stop(String),
    Tick,
}

#[derive(Debug)]
pub enum Action {
    Record(TaskId, Box<Progress>),
    /// The task is now in flight, or with `false` back in the queue.
    Running(TaskId, bool),
    Conclude(TaskId, Ending),
    Start(Job),
    Cancel(Ticket),
    CloseSession {
        number: u32,
        tasks: Vec<TaskId>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub ticket: Ticket,
    /// Its agent slot or gate place.
    pub lane: u32,
    pub worktree: u32,
    /// What an agent may spend.
    pub allowance: Usd,
    pub order: Order,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subject {
    pub task: TaskId,
    pub progress: Box<Progress>,
    /// The candidates that it is stacked on, lowest first.
    pub under: Vec<Work>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    Develop(Subject),
    /// Take the worktree's files into a commit.
    Save(Subject),
    /// Several at once only under backlog.
    Test(Vec<Subject>),
    Probe(Subject),
    Review(Subject),
    Land(Vec<Subject>),
    /// Run the gates on the tree that these changes will land as, if all goes well.
    Rehearse(Vec<Work>),
    Audit(Vec<TaskId>),
    Chore(Chore),
}

/// Something outside the loop that needs the merge lane.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Chore {
    /// The user's request with this number.
    Errand(u32),
    /// Try the commands that held tasks wait for.
    Conditions,
    /// Take in what the user has done in git.
    Follow,
}

impl Order {
    /// `None` for what is too small to show on a timeline.
    pub fn kind(&self) -> Option<JobKind> {
        match self {
            Self::Develop(_) => Some(JobKind::Develop),
            Self::Test(_) => Some(JobKind::Test),
            Self::Probe(_) => Some(JobKind::Probe),
            Self::Review(_) => Some(JobKind::Review),
            Self::Land(_) | Self::Rehearse(_) => Some(JobKind::Land),
            Self::Audit(_) => Some(JobKind::Audit),
            Self::Save(_) | Self::Chore(_) => None,
        }
    }

    pub fn subjects(&self) -> &[Subject] {
        match self {
            Self::Develop(one) | Self::Save(one) | Self::Probe(one) | Self::Review(one) => std::slice::from_ref(one),
            Self::Test(batch) | Self::Land(batch) => batch,
            Self::Rehearse(_) | Self::Audit(_) | Self::Chore(_) => &[],
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Outcome {
    Answered(Answer),
    /// `None` if no developer wrote there after all.
    Saved(Option<Work>),
    /// With the warnings about each task.
    Green(Vec<Vec<String>>),
    /// This task is at fault.
    SentBack(TaskId, Evidence),
    /// The batch is red, and nobody knows yet whose fault that is.
    RedBatch(String),
    /// The candidates under this task do not merge with each other or with the branch.
    CannotStack(TaskId),
    /// Whether the gates passed. Only the landing itself acts on that.
    Rehearsed(bool),
    /// The branch now points here.
    Moved(Commit),
    /// The subscription's limit was reached.
    Limited {
        until: Time,
    },
    /// Overload or no network.
    Unavailable(String),
    /// No agent can work until a person acts.
    Fatal(String),
    Interrupted,
}
