//! Landings, from intent to acceptance, and the passes that allow them.

use anyhow::Result;
use rusqlite::Params;
use serde::{Deserialize, Serialize};

use crate::knowledge::{Author, Confidence, Ruling, SectionState};
use crate::queue::{NoteKind, Status};
use crate::{RunId, Store, TaskId, Time, text};

word_enum!(
    #[derive(Default)]
    LandingState {
        /// The branch is about to move. After a crash, git says whether it did.
        #[default]
        Pending = "pending",
        Landed = "landed",
        /// The user's own branch has the work.
        Accepted = "accepted",
        Rejected = "rejected",
    }
);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Landing {
    /// Unique everywhere, and in the commit's second trailer.
    pub id: String,
    pub state: LandingState,
    pub task: TaskId,
    pub run: RunId,
    pub branch: String,
    pub base: String,
    pub commit: String,
    /// The user's commit that has the work, once they have merged, rebased or squashed it.
    pub accepted_in: Option<String>,
    pub summary: String,
    pub files: Vec<String>,
    pub added: u32,
    pub removed: u32,
    pub rounds: u32,
    pub gates: Vec<String>,
    /// The reviewer's summary, if there was a review.
    pub verdict: Option<String>,
    /// Digests of the criteria that the task had then.
    pub criteria: Vec<String>,
    pub warnings: Vec<String>,
}
json_column!(Landing);

impl Landing {
    /// Task ids start again in every clone, so this is what proves that a landing happened.
    pub fn trailer(&self) -> String {
        format!("Nightloop-Landing: {}", self.id)
    }
}

impl Store {
    fn landings_where(&self, clause: &str, params: impl Params) -> Result<Vec<Landing>> {
        self.values(&format!("SELECT landing FROM landings WHERE {clause} ORDER BY rowid"), params)
    }

    /// The landing that stands for a task.
    pub fn landing_of(&self, task: TaskId) -> Result<Option<Landing>> {
        Ok(self.landings_where("task = ? AND +state IN ('landed', 'accepted')", [task])?.pop())
    }

    pub fn landings_in(&self, run: RunId) -> Result<Vec<Landing>> {
        self.landings_where("run = ? AND +state != 'pending'", [run])
    }

    pub fn pending_landings(&self) -> Result<Vec<Landing>> {
        self.landings_where("state = 'pending'", [])
    }

    /// What is on a landing branch and not yet on the user's.
    pub fn unaccepted_landings(&self, branch: &str) -> Result<Vec<Landing>> {
        self.landings_where("state = 'landed' AND branch = ?", [branch])
    }

    pub fn rejected_landings(&self, branch: &str) -> Result<Vec<Landing>> {
        self.landings_where("state = 'rejected' AND branch = ?", [branch])
    }

    /// The later landings on the same branch that still stand.
    pub fn landings_after(&self, landing: &Landing) -> Result<Vec<Landing>> {
        self.landings_where(
            "rowid > (SELECT rowid FROM landings WHERE id = ?) AND +branch = ? AND +state IN ('landed', 'accepted')",
            (&landing.id, &landing.branch),
        )
    }

    /// The landings that open tasks build on.
    pub fn awaited_landings(&self) -> Result<Vec<Landing>> {
        self.landings_where(
            "+state IN ('landed', 'accepted') AND task IN
                (SELECT prerequisite FROM dependencies JOIN tasks ON id = dependencies.task WHERE status NOT IN ('done', 'skipped'))",
            [],
        )
    }

    pub fn sort_newest_first(&self, landings: &mut [Landing]) -> Result<()> {
        let order: Vec<String> = self.values("SELECT id FROM landings ORDER BY rowid DESC", [])?;
        landings.sort_by_cached_key(|landing| order.iter().position(|id| *id == landing.id));
        Ok(())
    }

    pub fn save_landing(&self, landing: &Landing) -> Result<()> {
        self.execute(
            "INSERT INTO landings VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET state = ?5, landing = ?6",
            (&landing.id, landing.task, landing.run, &landing.branch, landing.state, landing),
        )
        .map(drop)
    }

    pub fn drop_landing(&self, landing: &Landing) -> Result<()> {
        self.execute("DELETE FROM landings WHERE id = ?", [&landing.id]).map(drop)
    }

    /// The branch has moved: the task is done and its decisions are in force.
    pub fn confirm_landing(&self, landing: &Landing) -> Result<()> {
        self.atomically(|| {
            self.save_landing(&Landing { state: LandingState::Landed, ..landing.clone() })?;
            self.settle_decisions(landing.task)?;
            self.forget_progress(landing.task)?;
            self.set_status(landing.task, Status::Done, None)
        })
    }

    /// Reopens the tasks whose commits were reverted because the user rejected `rejected`.
    pub fn reject_landings(&self, rejected: TaskId, why: &str, reverted: &[Landing]) -> Result<()> {
        self.change_queue(|| {
            for landing in reverted {
                let task = landing.task;
                self.save_landing(&Landing { state: LandingState::Rejected, ..landing.clone() })?;
                self.withdraw_decisions(task)?;
                self.forget_lessons(task)?;
                self.expect_tick(task)?;
                self.set_status(task, Status::Todo, None)?;
                for mut section in self.sections_of(task)? {
                    (section.state, section.commit, section.verified_as) = (SectionState::Unverified, None, None);
                    self.save_section(&section)?;
                }
                let note = if task == rejected {
                    format!("The user rejected an earlier attempt: {why}\nThat attempt: {}", landing.summary)
                } else {
                    format!("An earlier attempt was taken out with {rejected}, which the user rejected: {why}")
                };
                self.note(task, NoteKind::Rejection, &note)?;
            }
            let attempt = reverted.iter().find(|landing| landing.task == rejected).map(|landing| &landing.summary);
            let ruling = Ruling {
                decision: text::line(why, 3000),
                reason: format!("The user rejected {rejected}, {}", text::line(&self.task(rejected)?.spec.title, 200)),
                confidence: Confidence::Confirmed,
                rejected: attempt.into_iter().map(|summary| text::line(summary, 500)).collect(),
                supersedes: None,
            };
            self.decide(&ruling, Author::default()).map(drop)
        })
    }

    /// Whether `tree` has passed the gates with this digest, in a worktree that no agent writes.
    pub fn has_passed(&self, tree: &str, gates: &str) -> Result<bool> {
        Ok(self.value::<u32>("SELECT 1 FROM passes WHERE tree = ? AND gates = ?", (tree, gates))?.is_some())
    }

    pub fn record_pass(&self, tree: &str, gates: &str) -> Result<()> {
        self.execute("REPLACE INTO passes VALUES (?, ?, ?)", (tree, gates, Time::now())).map(drop)
    }
}
