//! What the templates can name. Every field has a size limit, applied by whoever fills it.

use serde::{Deserialize, Serialize};
use store::TaskId;
use store::ledger::Gate;

/// What an agent should know about one task.
#[derive(Debug, Default, Serialize)]
pub struct Brief {
    pub id: TaskId,
    pub title: String,
    pub notes: String,
    pub criteria: Vec<String>,
    pub files: Vec<String>,
    /// Answers, rejections and earlier attempts.
    pub history: Vec<String>,
    pub prerequisites: Vec<String>,
    pub decisions: Vec<String>,
    pub memories: Vec<String>,
    pub sections: Vec<SectionText>,
    pub gates: Vec<Gate>,
    /// They take so long that an agent should not run them as well.
    pub gates_are_slow: bool,
}

#[derive(Debug, Serialize)]
pub struct SectionText {
    pub name: String,
    pub text: String,
}

/// Why a task is with its developer again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "text", rename_all = "snake_case")]
pub enum Evidence {
    /// A gate failed.
    Red(String),
    /// A gate failed only together with work that landed meanwhile.
    RedTogether(String),
    Findings(String),
    Conflict(String),
    /// It changed what judges it, or left something that cannot be committed.
    Forbidden(String),
    Empty(String),
    /// The agent stopped without a report.
    NoReport(String),
}

impl Evidence {
    pub fn conflicts(files: &[String]) -> Self {
        Self::Conflict(format!("Conflicts in {}", store::text::few(files, 20)))
    }

    pub fn already_made() -> Self {
        Self::Empty("Other work has made the same change.".into())
    }

    pub fn text(&self) -> &str {
        let (Self::Red(text)
        | Self::RedTogether(text)
        | Self::Findings(text)
        | Self::Conflict(text)
        | Self::Forbidden(text)
        | Self::Empty(text)
        | Self::NoReport(text)) = self;
        text
    }

    pub fn headline(&self) -> &'static str {
        match self {
            Self::Red(_) => "tests failed",
            Self::RedTogether(_) => "failed with other work",
            Self::Findings(_) => "changes requested",
            Self::Conflict(_) => "merge conflict",
            Self::Forbidden(_) => "forbidden change",
            Self::Empty(_) => "no change",
            Self::NoReport(_) => "no report",
        }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Assignment {
    pub task: Brief,
    pub round: u32,
    pub rounds: u32,
    pub evidence: Option<Evidence>,
    /// The worktree holds an earlier attempt.
    pub has_work: bool,
    /// Other tasks' work has come in under it since it last looked.
    pub rebased: bool,
    /// The files that have conflict markers.
    pub conflicts: Vec<String>,
    /// The commit of its last attempt.
    pub earlier: Option<String>,
    /// What to run once those are resolved, for the lock files that had conflicts.
    pub lock_commands: Vec<String>,
}

/// A candidate, for the reviewer or the tester.
#[derive(Debug, Default, Serialize)]
pub struct Change {
    pub task: Brief,
    pub summary: String,
    pub files: Vec<String>,
    pub diff: String,
    /// Where the whole diff is, if `diff` is not all of it.
    pub full_diff: Option<String>,
    pub warnings: Vec<String>,
    /// Set for a second review, whose `diff` is only what changed since the first.
    pub earlier_findings: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct SessionWork {
    pub landed: Vec<String>,
    pub decisions: Vec<String>,
    pub diff: String,
}

#[derive(Debug, Serialize)]
pub struct Unplanned {
    pub id: TaskId,
    pub title: String,
    pub notes: String,
    pub after: Vec<TaskId>,
    pub likely_files: Vec<String>,
}

/// For the planner: tasks to fill in, or a goal to split.
#[derive(Debug, Default, Serialize)]
pub struct Plan {
    pub tasks: Vec<Unplanned>,
    pub goal: String,
    pub anchors: Vec<String>,
    pub queued: Vec<String>,
    pub decisions: Vec<String>,
}

/// For the planner: how are these tests run?
#[derive(Debug, Default, Serialize)]
pub struct RecipeQuestion {
    /// The README and its like, each with its path.
    pub guides: Vec<(String, String)>,
    pub tests: Vec<String>,
    /// The commands that did not do, and why.
    pub tried: Vec<String>,
}
