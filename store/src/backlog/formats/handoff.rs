//! A whole `.handoff/` store of handoff-mcp: tasks, decisions, session notes, memories and docs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use walkdir::WalkDir;

use super::File;
use crate::backlog::item::{Backlog, Item, State, Tick};
use crate::backlog::outline;
use crate::knowledge::{Handoff, Ruling};
use crate::queue::Spec;
use crate::{Minutes, problem, text};

fn words(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn files(folder: PathBuf, depth: usize, extension: &str) -> impl Iterator<Item = PathBuf> {
    // A task's own file sorts before its children's folders.
    let entries = WalkDir::new(folder)
        .max_depth(depth)
        .sort_by_key(|entry| (entry.file_type().is_dir(), entry.file_name().to_owned()));
    entries
        .into_iter()
        .flatten()
        .map(|entry| entry.into_path())
        .filter(move |path| path.extension().is_some_and(|found| found == extension))
}

fn json(path: &Path) -> Result<Value> {
    let file = File::read(path)?;
    file.json(&file.text)
}

/// Its scopes are substrings of paths.
fn scopes(record: &Value) -> Vec<String> {
    let glob = |part: String| match part.trim_start_matches('/') {
        folder if folder.ends_with('/') => folder.to_owned(),
        part => format!("**/*{part}{{*,*/**}}"),
    };
    each(&record["scope_paths"]).map(words).filter(|part| !part.trim_matches('/').is_empty()).map(glob).collect()
}

pub fn read(folder: &Path) -> Result<Backlog> {
    let mut backlog = Backlog { format: "handoff-mcp", ..Backlog::default() };
    let mut docs = HashMap::new();
    for path in files(folder.join("docs"), 1, "md") {
        let file = File::read(&path)?;
        let Some((head, body)) = outline::front_matter(&file.text) else { continue };
        let head: Value = serde_norway::from_str(head).map_err(|error| {
            problem(format!("{}: {error}", path.display()), "mend its front matter; nothing was imported")
        })?;
        let name = path.file_name().unwrap_or_default().display();
        let doc =
            format!("{} (in full in .handoff/docs/{name}):\n{}", words(&head["title"]), text::clip(body.trim(), 3_000));
        backlog.memories.push((doc.clone(), scopes(&head)));
        docs.insert(words(&head["id"]), doc);
    }
    read_tasks(folder, &docs, &mut backlog)?;
    for path in files(folder.join("memory"), 1, "json") {
        let memory = json(&path)?;
        backlog.memories.push((words(&memory["text"]), scopes(&memory)));
    }
    for path in files(folder.join("sessions"), 1, "json") {
        let session = json(&path)?;
        backlog.decisions.extend(each(&session["decisions"]).map(|made| Ruling {
            decision: words(&made["decision"]),
            reason: words(&made["reason"]),
            confidence: words(&made["confidence"]).parse().unwrap_or_default(),
            ..Ruling::default()
        }));
        let open =
            each(&session["checklist"]).filter(|entry| entry["checked"] != true).map(|entry| words(&entry["item"]));
        let pointer = |to: &Value| format!("{}:{} {}", words(&to["path"]), words(&to["lines"]), words(&to["reason"]));
        let handoff = Handoff {
            summary: Some(words(&session["summary"])),
            next: Some(each(&session["handoff_notes"]).map(|note| words(&note["note"])).chain(open).collect()),
            questions: Some(each(&session["blockers"]).map(words).collect()),
            files: Some(each(&session["context_pointers"]).map(pointer).collect()),
        };
        backlog.conversations.push((
            format!(
                "handoff-mcp {}",
                path.file_name().unwrap_or_default().to_string_lossy().split('.').next().unwrap_or_default()
            ),
            handoff,
        ));
    }
    Ok(backlog)
}

fn read_tasks(folder: &Path, docs: &HashMap<String, String>, backlog: &mut Backlog) -> Result<()> {
    let mut places: HashMap<PathBuf, usize> = HashMap::new();
    for path in files(folder.join("tasks"), 32, "json") {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let (Some(status), Some(own)) = (name.strip_prefix("_task."), path.parent()) else { continue };
        let task = json(&path)?;
        let (notes, schedule) = (words(&task["notes"]), &task["schedule"]);
        let linked =
            each(&task["task_links"]).filter_map(|link| docs.get(link["target"].as_str()?)).map(String::as_str);
        let criterion =
            |entry: &Value| words(&entry["item"]) + if entry["checked"] == true { " (already done)" } else { "" };
        let mut item = Item {
            key: task["id"].as_str().map(Into::into),
            after: each(&task["dependencies"]).map(words).collect(),
            state: match status {
                "blocked" => State::Blocked(format!("Blocked in handoff-mcp. {}", text::line(&notes, 300))),
                status => State::from_word(status),
            },
            tick: Some(Tick::Rename { from: path.clone(), to: own.join("_task.done.json") }),
            spec: Spec {
                notes: crate::backlog::item::paragraphs([&*notes].into_iter().chain(linked)),
                files: each(&task["scope_paths"]).map(words).filter_map(|path| crate::glob::tidy(&path).ok()).collect(),
                criteria: each(&task["done_criteria"]).map(criterion).collect(),
                labels: each(&task["labels"]).map(words).collect(),
                priority: words(&task["priority"]).parse().unwrap_or_default(),
                estimate_minutes: schedule["estimate_hours"].as_f64().map(|hours| Minutes(hours * 60.0)),
                due: words(&schedule["due_date"]).parse().ok(),
                milestone: schedule["milestone"].as_str().map(Into::into),
                ..Spec::titled(words(&task["title"]))
            },
            ..Item::default()
        };
        // A parent is finished last, unless the child says that it builds on the parent.
        if let Some(&parent) = own.parent().and_then(|above| places.get(above)) {
            let place = backlog.items.len();
            let parent = &mut backlog.items[parent];
            if !parent.key.as_ref().is_some_and(|key| item.after.contains(key)) {
                parent.follows.push(place);
            }
            item.spec.notes += &format!("\n\nPart of: {}", parent.spec.title);
        }
        places.insert(own.into(), backlog.items.len());
        backlog.items.push(item);
    }
    Ok(())
}
