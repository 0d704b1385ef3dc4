use anyhow::Result;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::{Minutes, RunId, TaskId, Time, glob, problem, text};

const MOST_TITLE: usize = 1_000;
const MOST_TEXT: usize = 200_000;
const MOST_FILES: usize = 1_000;

word_enum!(Status {
    Todo = "todo",
    Running = "running",
    Done = "done",
    Failed = "failed",
    Blocked = "blocked",
    Held = "held",
    Skipped = "skipped",
});

impl Status {
    /// Whether nothing more will be done about the task, so that its dependents need not wait.
    pub fn is_closed(self) -> bool {
        matches!(self, Self::Done | Self::Skipped)
    }

    /// Whether a run may work on the task.
    pub fn is_runnable(self) -> bool {
        matches!(self, Self::Todo | Self::Running)
    }
}

word_enum!(
    #[derive(Default)]
    Profile {
        Express = "express",
        #[default]
        Standard = "standard",
        Full = "full",
    }
);

/// From 0, the most urgent, to 4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "serde_json::Value")]
#[schemars(with = "u8", description = "0 (urgent) to 4")]
pub struct Priority(pub u8);

impl Default for Priority {
    fn default() -> Self {
        Self(2)
    }
}

impl std::str::FromStr for Priority {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().trim_start_matches('p') {
            "0" | "urgent" | "critical" => Ok(Self(0)),
            "1" | "high" => Ok(Self(1)),
            "2" | "normal" | "medium" => Ok(Self(2)),
            "3" | "low" => Ok(Self(3)),
            "4" | "lowest" => Ok(Self(4)),
            _ => Err(format!("`{text}` is not a priority: use urgent, high, normal, low, or 0 (urgent) to 4")),
        }
    }
}

impl TryFrom<serde_json::Value> for Priority {
    type Error = String;
    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().trim_end_matches(".0").parse(), str::parse)
    }
}

/// What a task asks for, as its author wrote it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub title: String,
    pub notes: String,
    pub files: Vec<String>,
    pub criteria: Vec<String>,
    pub priority: Priority,
    pub labels: Vec<String>,
    pub estimate_minutes: Option<Minutes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    /// A start condition; see [`Condition`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// The earliest start. Unlike a condition, it leaves the task in the plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<Date>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub milestone: Option<String>,
}
json_column!(Spec);

impl Spec {
    pub fn titled(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    /// Everything that the author wrote, for searching.
    pub fn prose(&self) -> String {
        format!("{}\n{}\n{}", self.title, self.notes, self.criteria.join("\n"))
    }

    /// Whether `other` has no open criterion that this lacks.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        other.criteria.iter().all(|criterion| {
            criterion.contains("(already done)") || self.criteria.iter().any(|ours| ours.starts_with(criterion))
        })
    }

    pub(crate) fn checked(mut self) -> Result<Self> {
        let title = text::line(&self.title, usize::MAX);
        if title.is_empty() {
            return Err(problem("a task has no title", "give it one that says what to do"));
        }
        let named = text::clip(&title, 60).into_owned();
        if title.len() > MOST_TITLE {
            self.notes = format!("{title}\n\n{}", self.notes);
        }
        self.title = text::line(&title, MOST_TITLE);
        self.notes = self.notes.replace("\r\n", "\n").replace('\u{a0}', " ").trim().into();
        if self.prose().len() > MOST_TEXT || self.files.len() > MOST_FILES {
            let cause = format!("the task \"{named}\" is over the limit of 200 KB of text or {MOST_FILES} files");
            return Err(problem(cause, "split it, use globs, or keep the details in a file and name that"));
        }
        if self.estimate_minutes.is_some_and(|minutes| !(0.0..=Minutes::MOST.0).contains(&minutes.0)) {
            return Err(problem(format!("the estimate of \"{named}\" is impossible"), "give minutes, up to a year"));
        }
        self.files = self.files.iter().map(|pattern| glob::tidy(pattern)).collect::<Result<_>>()?;
        self.when = self.when.filter(|when| !when.trim().is_empty());
        if let Some(when) = self
            .when
            .as_ref()
            .filter(|when| !when.contains(char::is_alphabetic) && Condition::read(when) == Condition::Words)
        {
            return Err(problem(format!("`{when}` is not a date"), "write it as 2030-01-31"));
        }
        Ok(self)
    }
}

/// What a held task waits for.
#[derive(Debug, PartialEq)]
pub enum Condition<'a> {
    Date(Time),
    /// Written `$ command`; it must succeed.
    Command(&'a str),
    /// For a person to judge.
    Words,
}

impl<'a> Condition<'a> {
    pub fn read(when: &'a str) -> Self {
        match (when.trim().parse(), when.trim().strip_prefix("$ ")) {
            (Ok(date), _) => Self::Date(date),
            (_, Some(command)) => Self::Command(command),
            _ => Self::Words,
        }
    }
}

/// Who made a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "snake_case")]
pub enum Origin {
    #[default]
    User,
    /// A run, on behalf of `parent`. `depth` is the length of the chain back to a user's task.
    Run { kind: super::Filing, run: RunId, parent: Option<TaskId>, depth: u8 },
}
json_column!(Origin);

/// What the planner added to a task that declares no files. The user's own words always win.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Guess {
    /// The digest of the text that it was asked about.
    pub about: String,
    pub files: Vec<String>,
    pub estimate_minutes: Option<Minutes>,
    pub question: Option<String>,
}
json_column!(Guess);

#[derive(Clone, Debug, Serialize)]
pub struct Task {
    pub id: TaskId,
    /// The id in the backlog file.
    pub key: Option<String>,
    pub status: Status,
    /// Why it is held, blocked, failed or skipped.
    pub reason: Option<String>,
    pub after: Vec<TaskId>,
    #[serde(flatten)]
    pub spec: Spec,
    pub source: Option<String>,
    /// Its place in that file.
    #[serde(skip)]
    pub position: Option<u32>,
    pub origin: Origin,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guess: Option<Guess>,
    /// Since when a person has been working on it.
    pub claimed: Option<Time>,
    pub actual_minutes: Minutes,
}

impl Task {
    pub fn estimate(&self) -> Option<Minutes> {
        self.spec.estimate_minutes.or(self.guess.as_ref().and_then(|guess| guess.estimate_minutes))
    }

    /// The planner's question, while the task waits for its answer.
    pub fn planners_question(&self) -> Option<&str> {
        self.reason.as_deref().filter(|reason| {
            self.status == Status::Blocked
                && self.guess.as_ref().is_some_and(|guess| guess.question.as_deref() == Some(reason))
        })
    }

    pub fn filed_as(&self) -> Option<super::Filing> {
        match self.origin {
            Origin::User => None,
            Origin::Run { kind, .. } => Some(kind),
        }
    }

    /// Whether a person named this very file in the task. A glob, a guess or an agent's words never count.
    pub fn names(&self, path: &str) -> bool {
        let is_part_of_path = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
        let prose = self.spec.prose();
        let mut words = prose.split(|c| !is_part_of_path(c)).map(|w| w.trim_end_matches('.').trim_start_matches("./"));
        self.origin == Origin::User && (self.spec.files.iter().any(|file| file == path) || words.any(|w| w == path))
    }
}
