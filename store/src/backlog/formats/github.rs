//! The output of `gh issue list --json number,title,body,labels,state,milestone`.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde::Deserialize;

use super::{File, Text, shelved};
use crate::backlog::item::{Backlog, Item, State};
use crate::backlog::outline::{self, Checkbox};
use crate::queue::Spec;

static DEPENDS: LazyLock<Regex> = LazyLock::new(|| {
    let issue = r"(?:[\s,*:-]|and |\[[ x]\])*(?:#\d+|https://\S+)";
    Regex::new(&format!(r"(?i)\b(no longer |not )?(?:depends on|blocked by|requires)((?:{issue})+)")).unwrap()
});
static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?:^|\W)#(\d+)").unwrap());

#[derive(Deserialize)]
struct Issue {
    number: Text,
    title: Text,
    #[serde(default)]
    body: Text,
    #[serde(default)]
    state: Text,
    labels: Option<Vec<Named>>,
    milestone: Option<Named>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(alias = "title")]
    name: String,
}

pub fn read(file: &File) -> Result<Backlog> {
    let mut issues: Vec<Issue> = file.json(&file.text)?;
    issues.sort_by_key(|issue| issue.number.0.parse::<u64>().ok());
    let item = |issue: Issue| {
        let labels: Vec<String> = issue.labels.into_iter().flatten().map(|label| label.name).collect();
        let lists = DEPENDS.captures_iter(&issue.body.0).filter(|found| found.get(1).is_none());
        let lists: String = lists.map(|found| found[2].to_owned()).collect();
        // "I have searched the existing issues" comes from a template, and "#4" from a list of prerequisites.
        let is_criterion =
            |checkbox: &&Checkbox| !["I ", "I'", "#"].iter().any(|start| checkbox.text.starts_with(start));
        Item {
            key: Some(format!("#{}", issue.number.0)),
            after: NUMBER.captures_iter(&lists).map(|number| format!("#{}", &number[1])).collect(),
            state: match State::from_word(&issue.state.0) {
                // A link may well lead to another repository, whose state is not known here.
                State::Open if lists.contains("https://") => State::Held("it is blocked by a link".into()),
                State::Open => {
                    let plain =
                        |label: &String| label.rsplit([':', '/']).next().unwrap_or(label).replace(['-', '_'], " ");
                    shelved::state(&issue.title.0, "", &labels.iter().map(plain).collect::<Vec<_>>())
                }
                state => state,
            },
            spec: Spec {
                criteria: outline::checkboxes(&issue.body.0)
                    .iter()
                    .filter(is_criterion)
                    .map(Checkbox::criterion)
                    .collect(),
                notes: issue.body.0,
                priority: labels
                    .iter()
                    .find_map(|label| label.rsplit([':', '/', ' ']).next()?.parse().ok())
                    .unwrap_or_default(),
                milestone: issue.milestone.map(|milestone| milestone.name),
                labels,
                ..Spec::titled(issue.title.0)
            },
            ..Item::default()
        }
    };
    Ok(Backlog {
        format: "GitHub issues",
        permanent_keys: true,
        partial: true,
        items: issues.into_iter().map(item).collect(),
        ..Backlog::default()
    })
}
