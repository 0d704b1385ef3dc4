//! A Backlog.md folder: one Markdown file with front matter for each task.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde::Deserialize;
use walkdir::WalkDir;

use super::{File, Text, texts};
use crate::backlog::item::{Backlog, Item, State};
use crate::backlog::outline::{self, Checkbox};
use crate::problem;
use crate::queue::Spec;

static STATUS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^status:[ \t]*([^\r\n]*\S)").unwrap());
/// Boxes, which become criteria, and the tool's own markers.
static NOT_PROSE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^(?:<!--.*-->|\s*- \[.\].*)\r?\n?").unwrap());

#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    id: Text,
    title: Text,
    status: Text,
    priority: Text,
    milestone: Text,
    parent_task_id: Text,
    labels: Option<Vec<Text>>,
    dependencies: Option<Vec<Text>>,
}

/// `task-24.01` and `BACK-24.1` are one task: prefixes and padding change over a project's life.
fn number(id: &str) -> Vec<u64> {
    id.rsplit('-').next().unwrap_or(id).split('.').filter_map(|part| part.parse().ok()).collect()
}

pub fn read(folder: &Path) -> Result<Backlog> {
    let mut backlog = Backlog { format: "Backlog.md", permanent_keys: true, ..Backlog::default() };
    let mut parents = Vec::new();
    for (name, finished) in [("tasks", false), ("completed", true)] {
        let entries = WalkDir::new(folder.join(name)).max_depth(1).sort_by_file_name().into_iter().flatten();
        for entry in entries.filter(|entry| entry.path().extension().is_some_and(|extension| extension == "md")) {
            let file = File::read(entry.path())?;
            let Some((head, body)) = outline::front_matter(&file.text) else {
                backlog.skipped.push(format!("{}: it has no front matter", entry.file_name().display()));
                continue;
            };
            // The tool itself writes `assignee: @name`, which is not YAML.
            let yaml = head.lines().filter(|line| !line.starts_with("assignee: @") && !line.starts_with("reporter: @"));
            let task: Head = serde_norway::from_str(&yaml.collect::<Vec<_>>().join("\n")).map_err(|error| {
                problem(format!("{}: {error}", file.path.display()), "mend its front matter; nothing was imported")
            })?;
            parents.extend(task.parent_task_id.given().map(|parent| (number(&parent), task.id.0.clone())));
            backlog.items.push(Item {
                key: task.id.given(),
                after: texts(task.dependencies),
                state: if finished { State::Done } else { State::from_word(&task.status.0) },
                tick: STATUS
                    .captures(head)
                    .and_then(|found| found.get(1))
                    .map(|status| file.replacing(status.as_str(), "Done")),
                spec: Spec {
                    notes: NOT_PROSE.replace_all(body, "").into(),
                    criteria: outline::checkboxes(body).iter().map(Checkbox::criterion).collect(),
                    priority: task.priority.0.parse().unwrap_or_default(),
                    milestone: task.milestone.given(),
                    labels: texts(task.labels),
                    ..Spec::titled(task.title.0)
                },
                ..Item::default()
            });
        }
    }
    backlog.items.sort_by_key(|item| item.key.as_deref().map(number));
    let keys: HashMap<Vec<u64>, String> =
        backlog.items.iter().filter_map(|item| item.key.clone()).map(|key| (number(&key), key)).collect();
    let after: HashMap<String, Vec<Vec<u64>>> = backlog
        .items
        .iter()
        .filter_map(|item| Some((item.key.clone()?, item.after.iter().map(|id| number(id)).collect())))
        .collect();
    for item in &mut backlog.items {
        item.after = item.after.iter().map(|id| keys.get(&number(id)).unwrap_or(id).clone()).collect();
        // A parent is finished last, unless the child says that it builds on the parent.
        let own = number(item.key.as_deref().unwrap_or_default());
        let children = parents.iter().filter(|(parent, _)| *parent == own).map(|(_, child)| child);
        let waits_for_parent = |child: &String| after.get(child).is_some_and(|numbers| numbers.contains(&own));
        if !children.clone().any(waits_for_parent) {
            item.after.extend(children.cloned());
        }
    }
    Ok(backlog)
}
