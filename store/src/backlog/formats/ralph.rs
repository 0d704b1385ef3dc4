//! Ralph's `prd.json`. Unless a story names dependencies, the priorities are an order.

use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{File, Text, texts};
use crate::backlog::item::{Backlog, Item, State, in_order, paragraphs};
use crate::queue::Spec;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Prd<'a> {
    #[serde(default)]
    description: Text,
    #[serde(borrow)]
    user_stories: Vec<Story<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Story<'a> {
    id: Text,
    title: Text,
    description: Text,
    notes: Text,
    acceptance_criteria: Option<Vec<Text>>,
    labels: Option<Vec<Text>>,
    priority: Text,
    #[serde(borrow)]
    passes: Option<&'a RawValue>,
    depends_on: Option<Vec<Text>>,
}

pub fn read(file: &File) -> Result<Backlog> {
    let mut prd: Prd = file.json(&file.text)?;
    let rank = |story: &Story| story.priority.0.parse().unwrap_or(f64::MAX);
    prd.user_stories.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
    let goal = prd.description.given().map(|goal| format!("Part of: {goal}")).unwrap_or_default();
    let item = |story: Story| Item {
        key: story.id.given(),
        after: texts(story.depends_on),
        state: if story.passes.is_some_and(|raw| raw.get().trim_matches('"') == "true") {
            State::Done
        } else {
            State::Open
        },
        tick: story.passes.map(|raw| file.replacing(raw.get(), "true")),
        spec: Spec {
            notes: paragraphs([&*story.description.0, &story.notes.0, &goal]),
            criteria: texts(story.acceptance_criteria),
            labels: texts(story.labels),
            ..Spec::titled(story.title.0)
        },
        ..Item::default()
    };
    let mut items: Vec<Item> = prd.user_stories.into_iter().map(item).collect();
    if items.iter().all(|item| item.after.is_empty()) {
        let count = items.len();
        in_order(&mut items, (0..count).map(|place| vec![place]));
    }
    Ok(Backlog { format: "Ralph", items, ..Backlog::default() })
}
