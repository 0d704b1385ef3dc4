//! What every reader yields.

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::knowledge::{Handoff, Ruling};
use crate::queue::{Spec, Status};

const MOST_LINKS: usize = 400;

#[derive(Debug, Default)]
pub struct Backlog {
    pub format: &'static str,
    /// The name by which the store knows the file: its path, from the repository's root if it is inside.
    pub source: String,
    pub items: Vec<Item>,
    /// Each with its paths.
    pub memories: Vec<(String, Vec<String>)>,
    pub decisions: Vec<Ruling>,
    pub conversations: Vec<(String, Handoff)>,
    /// What was left out, and why.
    pub skipped: Vec<String>,
    /// A key is never given to another item.
    pub permanent_keys: bool,
    /// It is one page of a larger list, so an item that is missing has not been removed.
    pub partial: bool,
    /// An unknown dependency is an error. Other tools leave them behind when they delete a task.
    pub strict: bool,
}

#[derive(Debug, Default)]
pub struct Item {
    pub key: Option<String>,
    pub spec: Spec,
    /// Keys of prerequisites.
    pub after: Vec<String>,
    /// Places in `items` of prerequisites that the format's order implies.
    pub follows: Vec<usize>,
    pub state: State,
    pub tick: Option<Tick>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Open,
    Done,
    Held(String),
    Blocked(String),
    Dropped(String),
}

impl State {
    pub(super) fn status(&self) -> (Status, Option<&str>) {
        match self {
            Self::Open => (Status::Todo, None),
            Self::Done => (Status::Done, None),
            Self::Held(why) => (Status::Held, Some(why)),
            Self::Blocked(why) => (Status::Blocked, Some(why)),
            Self::Dropped(why) => (Status::Skipped, Some(why)),
        }
    }

    /// Whether a task with `status`, whose item was last in this state, was skipped by the user and not by its file.
    pub(super) fn was_skipped_here(&self, status: Status) -> bool {
        status == Status::Skipped && !matches!(self, Self::Dropped(_))
    }

    /// Reads a tracker's word for a status. A word that nobody knows is for a person to judge.
    pub(super) fn from_word(word: &str) -> Self {
        let marked = format!("marked \"{word}\"");
        match word.to_lowercase().replace([' ', '-', '_'], "").as_str() {
            "" | "todo" | "open" | "pending" | "ready" | "new" | "inprogress" | "doing" => Self::Open,
            "done" | "closed" | "complete" | "completed" => Self::Done,
            "cancelled" | "canceled" | "skipped" | "wontdo" | "wontfix" => Self::Dropped(marked),
            _ => Self::Held(marked),
        }
    }
}

/// How to mark an item as done in its file.
#[derive(Clone, Debug)]
pub enum Tick {
    /// In the decoded text of `file`.
    Replace {
        file: PathBuf,
        range: Range<usize>,
        with: &'static str,
    },
    Rename {
        from: PathBuf,
        to: PathBuf,
    },
}

/// Strings `stages` together: each item follows the open or waiting items of the last stage that had any.
pub(super) fn in_order(items: &mut [Item], stages: impl IntoIterator<Item = Vec<usize>>) {
    let mut earlier: Vec<usize> = Vec::new();
    for stage in stages {
        // Two large stages meet in one task, rather than in a link between every pair.
        if earlier.len() * stage.len() > MOST_LINKS
            && let Some(last) = earlier.pop()
        {
            items[last].follows.append(&mut earlier);
            earlier = vec![last];
        }
        for &place in &stage {
            items[place].follows.extend(&earlier);
        }
        let is_to_come = |state: &State| *state == State::Open || super::formats::shelved::is_waiting(state);
        let open: Vec<_> = stage.into_iter().filter(|&place| is_to_come(&items[place].state)).collect();
        if !open.is_empty() {
            earlier = open;
        }
    }
}

/// Joins the parts of a description that are not empty.
pub(super) fn paragraphs<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
