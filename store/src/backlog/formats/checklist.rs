//! A Markdown checklist. A top-level box is a task, and the boxes under it are its criteria.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::{File, shelved};
use crate::backlog::item::{Backlog, Item, State, in_order, paragraphs};
use crate::backlog::outline::{Checkbox, Part};
use crate::queue::Spec;

/// With its group, the mark is what the item is about: "Show a ✅".
static FINISHED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)@done\b|^✅|(\b(?:an?|the) )?✅$").unwrap());
static FIELD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b(id|after)\s*[:=]").unwrap());
static STEP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^[^\p{L}\d]*(?:(?:phase|step|stage|フェーズ|ステップ)\s*\d+|\d+\s*단계)").unwrap()
});

pub fn read(file: &File, boxes: &[Checkbox], parts: &[Part]) -> Backlog {
    let mut backlog = Backlog { format: "Markdown checklist", strict: true, ..Backlog::default() };
    let mut steps: Vec<(&String, Vec<usize>)> = Vec::new();
    for family in boxes.chunk_by(|_, next| next.parent.is_some()) {
        let top = &family[0];
        if top.text.is_empty() {
            backlog.skipped.push("a box with no text".into());
            continue;
        }
        if let Some(step) = top.context.iter().rfind(|heading| STEP.is_match(heading)) {
            match steps.last_mut().filter(|(last, _)| *last == step) {
                Some((_, places)) => places.push(backlog.items.len()),
                None => steps.push((step, vec![backlog.items.len()])),
            }
        }
        if top.is_ticked() && family.iter().any(|child| !child.is_ticked()) {
            backlog
                .skipped
                .push(format!("the open boxes under \"{}\": it is ticked", crate::text::line(&top.text, 60)));
        }
        let (key, after) = (field(&top.comment, "id").into_iter().next(), field(&top.comment, "after"));
        backlog.items.push(Item { key, after, ..item(file, family, top.part.map(|place| &parts[place])) });
    }
    // Numbers that repeat belong to several plans, and say nothing of the order between them.
    let number = |step: &str| step.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse::<u32>().ok());
    if steps.iter().map(|(step, _)| number(step)).collect::<HashSet<_>>().len() == steps.len() {
        steps.sort_by_key(|(step, _)| number(step));
    }
    in_order(&mut backlog.items, steps.into_iter().map(|(_, places)| places));
    backlog
}

/// The keys after `name:` in a comment, with commas between them.
fn field(comment: &str, name: &str) -> Vec<String> {
    let mut fields = FIELD.captures_iter(comment).zip(FIELD.split(comment).skip(1));
    let keys = fields.find(|(found, _)| &found[1] == name).map_or("", |(_, keys)| keys);
    keys.split([',', ';']).filter_map(|key| key.split_whitespace().next()).map(Into::into).collect()
}

/// The task of a box and its descendants, with the words that open its section as context.
pub fn item(file: &File, family: &[Checkbox], part: Option<&Part>) -> Item {
    let (top, children) = (&family[0], &family[1..]);
    let state = match top.mark.as_str() {
        _ if top.is_ticked() || FINISHED.captures(&top.text).is_some_and(|found| found.get(1).is_none()) => State::Done,
        _ if let Some((_, rest)) = top.text.strip_prefix("~~").and_then(|text| text.split_once("~~")) => {
            match rest.trim_start().starts_with(char::is_alphabetic) {
                true => State::Held("partly struck out".into()),
                false => State::Dropped("struck out".into()),
            }
        }
        _ if !children.is_empty() && children.iter().all(Checkbox::is_ticked) => {
            State::Held("all its sub-items are ticked".into())
        }
        _ if top.starred => State::Held("marked optional".into()),
        "" | "/" => shelved::state(&top.text, &top.details, &top.context),
        other => State::Held(format!("marked [{other}]")),
    };
    let lines = part.iter().flat_map(|part| part.body.trim_start().lines());
    let opening: Vec<_> = lines
        .take(4)
        .map(str::trim)
        .take_while(|line| line.starts_with(char::is_alphabetic) || line.starts_with("**"))
        .collect();
    let under = if top.context.is_empty() { String::new() } else { format!("Under: {}", top.context.join(" > ")) };
    let details = family.iter().map(|checkbox| checkbox.details.as_str());
    let spec = Spec {
        notes: paragraphs(details.chain([&*under, &crate::text::clip(&opening.join("\n"), 600)])),
        criteria: children.iter().map(Checkbox::criterion).collect(),
        ..Spec::titled(&top.text)
    };
    Item { spec, state, tick: Some(file.ticking(top)), ..Item::default() }
}
