//! Nightloop's own JSON. It is strict, because a mistyped field would silently drop a dependency.

use anyhow::Result;
use serde::Deserialize;

use super::{File, Text, texts};
use crate::Minutes;
use crate::backlog::item::{Backlog, Item};
use crate::queue::{Priority, Profile, Spec};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Root {
    tasks: Vec<Task>,
    memories: Vec<Memory>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
    key: Option<Text>,
    title: Text,
    notes: Option<String>,
    after: Option<Vec<Text>>,
    files: Option<Vec<Text>>,
    criteria: Option<Vec<Text>>,
    labels: Option<Vec<Text>>,
    priority: Option<Priority>,
    estimate_minutes: Option<Estimate>,
    model: Option<String>,
    profile: Option<Profile>,
    when: Option<String>,
    due: Option<jiff::civil::Date>,
    milestone: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Memory {
    text: String,
    paths: Option<Vec<Text>>,
}

/// Minutes, or text such as "2h".
#[derive(Deserialize)]
#[serde(try_from = "Text")]
struct Estimate(Minutes);

impl TryFrom<Text> for Estimate {
    type Error = String;
    fn try_from(text: Text) -> Result<Self, String> {
        text.0.parse().map(Minutes).or_else(|_| text.0.parse()).map(Self)
    }
}

pub fn read(file: &File) -> Result<Backlog> {
    let root = match file.text.trim_start().starts_with('[') {
        true => Root { tasks: file.json(&file.text)?, memories: Vec::new() },
        false => file.json(&file.text)?,
    };
    let item = |task: Task| Item {
        key: task.key.and_then(Text::given),
        after: texts(task.after),
        spec: Spec {
            title: task.title.0,
            notes: task.notes.unwrap_or_default(),
            files: texts(task.files),
            criteria: texts(task.criteria),
            labels: texts(task.labels),
            priority: task.priority.unwrap_or_default(),
            estimate_minutes: task.estimate_minutes.map(|estimate| estimate.0),
            model: task.model,
            profile: task.profile,
            when: task.when,
            not_before: None,
            due: task.due,
            milestone: task.milestone,
        },
        ..Item::default()
    };
    Ok(Backlog {
        format: "nightloop JSON",
        permanent_keys: true,
        strict: true,
        // Such a file is often written afresh for each batch of tasks.
        partial: true,
        items: root.tasks.into_iter().map(item).collect(),
        memories: root.memories.into_iter().map(|memory| (memory.text, texts(memory.paths))).collect(),
        ..Backlog::default()
    })
}
