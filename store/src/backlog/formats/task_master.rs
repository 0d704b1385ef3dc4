//! Task Master's `tasks.json`. Subtasks are criteria, so their ambiguous dependencies never matter.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{File, Text, texts};
use crate::backlog::item::{Backlog, Item, State, paragraphs};
use crate::queue::Spec;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Task<'a> {
    id: Text,
    title: Text,
    description: Text,
    details: Text,
    test_strategy: Text,
    priority: Text,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
    dependencies: Option<Vec<Text>>,
    subtasks: Option<Vec<Task<'a>>>,
}

impl Task<'_> {
    fn state(&self) -> State {
        match self.status.map_or("", |raw| raw.get().trim_matches('"')) {
            "review" => State::Open,
            word => State::from_word(word),
        }
    }
}

#[derive(Deserialize)]
struct Tag<'a> {
    #[serde(borrow, default)]
    tasks: Vec<Task<'a>>,
}

pub fn read(file: &File) -> Result<Backlog> {
    let root: BTreeMap<String, &RawValue> = file.json(&file.text)?;
    let tags = match root.get("tasks").filter(|tasks| tasks.get().starts_with('[')) {
        Some(_) => vec![("master", &*file.text)],
        None => root.iter().map(|(name, raw)| (&**name, raw.get())).filter(|(_, raw)| raw.starts_with('{')).collect(),
    };
    let mut backlog = Backlog { format: "Task Master", ..Backlog::default() };
    for (tag, json) in tags {
        // A dependency on the subtask `3.1` is one on task 3.
        let key = |id: &str| {
            let id = id.split('.').next().unwrap_or(id);
            if tag == "master" { id.to_owned() } else { format!("{tag}:{id}") }
        };
        for task in file.json::<Tag>(json)?.tasks {
            let criterion = |subtask: &Task| {
                let done = if subtask.state() == State::Done { " (already done)" } else { "" };
                format!("{}{done}. {}", subtask.title.0.trim_end_matches('.'), subtask.description.0).trim().to_owned()
            };
            let wanted =
                task.subtasks.iter().flatten().filter(|subtask| matches!(subtask.state(), State::Open | State::Done));
            let own = key(&task.id.0);
            for subtask in task.subtasks.iter().flatten().filter(|_| task.state() == State::Open) {
                if let State::Held(why) = subtask.state() {
                    backlog.skipped.push(format!("subtask {own}.{}: it is {why}", subtask.id.0));
                }
            }
            let how = |subtask: &Task| {
                let how = paragraphs([&*subtask.details.0, &subtask.test_strategy.0]);
                (subtask.state() == State::Open && !how.is_empty())
                    .then(|| format!("{}: {}", subtask.title.0, crate::text::clip(&how, 3_000)))
            };
            let steps = task.subtasks.iter().flatten().filter_map(how).collect::<Vec<_>>().join("\n\n");
            backlog.items.push(Item {
                state: task.state(),
                tick: task.status.map(|raw| file.replacing(raw.get(), "\"done\"")),
                spec: Spec {
                    notes: paragraphs([&*task.description.0, &task.details.0, &steps]),
                    criteria: wanted.map(criterion).chain(task.test_strategy.given()).collect(),
                    priority: task.priority.0.parse().unwrap_or_default(),
                    labels: vec![tag.into()],
                    ..Spec::titled(task.title.0)
                },
                after: texts(task.dependencies).iter().map(|id| key(id)).filter(|other| *other != own).collect(),
                key: Some(own),
                ..Item::default()
            });
        }
    }
    Ok(backlog)
}
