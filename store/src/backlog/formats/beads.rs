//! The `issues.jsonl` of beads. An epic is not work, but what blocks it blocks its children.

use std::collections::HashMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{File, Text, texts};
use crate::Minutes;
use crate::backlog::item::{Backlog, Item, State, paragraphs};
use crate::queue::Spec;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Issue<'a> {
    id: Text,
    title: Text,
    description: Text,
    design: Text,
    notes: Text,
    acceptance_criteria: Text,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
    /// Left out when it is 0, the most urgent.
    priority: Text,
    issue_type: Text,
    labels: Option<Vec<Text>>,
    estimated_minutes: Option<Minutes>,
    defer_until: Text,
    dependencies: Option<Vec<Link>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Link {
    depends_on_id: Text,
    r#type: Text,
}

impl Issue<'_> {
    fn status(&self) -> &str {
        self.status.map_or("", |raw| raw.get().trim_matches('"'))
    }

    fn is_work(&self) -> bool {
        let is_record = matches!(
            &*self.issue_type.0,
            "epic" | "message" | "molecule" | "convoy" | "event" | "agent" | "role" | "rig" | "merge-request"
        );
        self.status() != "tombstone" && !is_record
    }

    /// A gate, or a type of the project's own, is held, so that what it blocks waits and no agent takes it for work.
    fn state(&self, epics: &[&Issue], has_blockers: bool) -> State {
        let is_code = matches!(&*self.issue_type.0, "" | "task" | "bug" | "feature" | "chore" | "docs");
        match State::from_word(if self.status() == "blocked" && has_blockers { "open" } else { self.status() }) {
            State::Open if !is_code => State::Held(format!("its type is \"{}\"", self.issue_type.0)),
            State::Open if epics.iter().any(|epic| epic.status() == "deferred") => {
                State::Held("its epic is deferred".into())
            }
            state => state,
        }
    }

    fn links(&self, kind: &'static str) -> impl Iterator<Item = &str> {
        self.dependencies.iter().flatten().filter(move |link| link.r#type.0 == kind).map(|link| &*link.depends_on_id.0)
    }
}

pub fn read(file: &File) -> Result<Backlog> {
    let lines = file.text.lines().filter(|line| !line.trim().is_empty());
    let issues: Vec<Issue> = lines.map(|line| file.json(line)).collect::<Result<_>>()?;
    let others: HashMap<&str, &Issue> =
        issues.iter().filter(|issue| !issue.is_work()).map(|issue| (&*issue.id.0, issue)).collect();
    let mut children: HashMap<&str, Vec<&str>> = HashMap::new();
    for issue in issues.iter().filter(|issue| issue.is_work()) {
        issue.links("parent-child").for_each(|parent| children.entry(parent).or_default().push(&issue.id.0));
    }
    let mut backlog = Backlog { format: "beads", permanent_keys: true, ..Backlog::default() };
    if !others.is_empty() {
        backlog.skipped.push(format!("{} epics, messages and deleted issues: they are not work", others.len()));
    }
    for issue in issues.iter().filter(|issue| issue.is_work()) {
        let epics: Vec<&Issue> = issue.links("parent-child").filter_map(|parent| others.get(parent).copied()).collect();
        let mut after = Vec::new();
        for blocker in issue.links("blocks").chain(epics.iter().flat_map(|epic| epic.links("blocks"))) {
            match others.get(blocker) {
                None => after.push(blocker),
                Some(epic) if matches!(epic.status(), "closed" | "tombstone") => {}
                Some(_) if issue.links("parent-child").any(|parent| parent == blocker) => {}
                Some(_) => after.extend(children.get(blocker).into_iter().flatten()),
            }
        }
        let part_of = epics.first().map(|epic| format!("Part of: {}", epic.title.0)).unwrap_or_default();
        backlog.items.push(Item {
            key: issue.id.clone().given(),
            state: issue.state(&epics, !after.is_empty()),
            after: after.into_iter().filter(|key| *key != issue.id.0).map(Into::into).collect(),
            tick: issue.status.map(|raw| file.replacing(raw.get(), "\"closed\"")),
            spec: Spec {
                notes: paragraphs([&*issue.description.0, &issue.design.0, &issue.notes.0, &part_of]),
                criteria: issue.acceptance_criteria.clone().given().into_iter().collect(),
                priority: issue.priority.0.parse().unwrap_or(crate::queue::Priority(0)),
                labels: texts(issue.labels.clone()),
                estimate_minutes: issue.estimated_minutes,
                when: issue.defer_until.clone().given().filter(|date| date.parse::<crate::Time>().is_ok()),
                ..Spec::titled(&issue.title.0)
            },
            ..Item::default()
        });
    }
    Ok(backlog)
}
