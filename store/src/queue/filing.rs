//! Tasks that a run files for itself, within limits that keep a night from feeding itself.

use anyhow::Result;

use super::{Origin, Spec, Status};
use crate::knowledge::words;
use crate::{RunId, Store, TaskId};

/// The longest chain of filed tasks that runs without a person having seen it.
const MOST_DEPTH: u8 = 2;
/// Of one kind, for one task.
const MOST_CHILDREN: u32 = 5;

word_enum!(Filing {
    /// Stands in a task's way, and runs in the same run.
    Blocker = "blocker",
    /// For a later run.
    FollowUp = "follow_up",
    /// Holds the evidence of a task that ran out of rounds.
    Failure = "failure",
    Flaky = "flaky",
    /// Gives a project its first test command.
    TestSetup = "test_setup",
    /// Mends a base that is red or does not merge.
    Repair = "repair",
    /// Checks a section of a spec against the code.
    Drift = "drift",
});

#[derive(Debug, PartialEq)]
pub enum Filed {
    New(TaskId),
    /// The same thing was already there.
    Merged(TaskId),
    /// The chain or the number of tasks filed for the parent is at its limit.
    Capped,
}

impl Filed {
    pub fn id(&self) -> Option<TaskId> {
        match self {
            Self::New(id) | Self::Merged(id) => Some(*id),
            Self::Capped => None,
        }
    }
}

impl Store {
    pub fn file_task(&self, kind: Filing, run: RunId, parent: Option<TaskId>, mut spec: Spec) -> Result<Filed> {
        self.change_queue(|| {
            let is_twin = |task: &super::Task| match kind {
                Filing::Blocker | Filing::FollowUp => {
                    Some(task.id) != parent && words::same_request(&task.spec.title, &spec.title)
                }
                _ => task.filed_as() == Some(kind) && task.spec.title == spec.title && !task.status.is_closed(),
            };
            if let Some(twin) = self.search_tasks(&spec.title, 20)?.into_iter().find(is_twin) {
                return Ok(Filed::Merged(twin.id));
            }
            let mut depth = 1;
            if let Some(parent) = parent.map(|id| self.task(id)).transpose()? {
                spec.priority = parent.spec.priority;
                if let Origin::Run { depth: above, .. } = parent.origin {
                    depth = above.saturating_add(1);
                }
            }
            let sql = "SELECT count(*) FROM filings WHERE parent = ? AND kind = ?";
            let crowded = self.value::<u32>(sql, (parent, kind))? >= Some(MOST_CHILDREN);
            let held = match kind {
                Filing::Blocker if crowded || depth > MOST_DEPTH => return Ok(Filed::Capped),
                Filing::FollowUp if crowded => return Ok(Filed::Capped),
                Filing::FollowUp if depth >= MOST_DEPTH => Some("filed by a task that was itself filed"),
                Filing::Failure => Some("holds the evidence of a failure"),
                _ => None,
            };
            let id = self.insert_task(spec, &Origin::Run { kind, run, parent, depth })?;
            self.execute("INSERT INTO filings VALUES (?, ?, ?, ?)", (id, parent, run, kind))?;
            if held.is_some() {
                self.set_status(id, Status::Held, held)?;
            }
            Ok(Filed::New(id))
        })
    }

    pub fn filed_in(&self, run: RunId) -> Result<Vec<super::Task>> {
        self.tasks_where("WHERE id IN (SELECT task FROM filings WHERE run = ?) ORDER BY id", [run])
    }

    /// The evidence of a failure needs nobody's attention once its task has been dealt with.
    pub(super) fn close_failure_tasks(&self, parent: TaskId) -> Result<()> {
        self.execute(
            "UPDATE tasks SET status = 'skipped', reason = ?2 WHERE status = 'held'
                AND id IN (SELECT task FROM filings WHERE parent = ?1 AND kind = 'failure')",
            (parent, format!("{parent} was dealt with")),
        )
        .map(drop)
    }
}
