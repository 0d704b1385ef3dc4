//! A Markdown checklist. A top-level box is a task, and the boxes under it are its criteria.

use std::sync::LazyLock;

use regex::Regex;

use super::{File, shelved};
use crate::backlog::item::{Backlog, Item, State, in_order, paragraphs};
use crate::backlog::outline::{Checkbox, Part};
use crate::queue::Spec;

static FINISHED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)@done\b|^✅|✅$").unwrap());
static FIELD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(id|after)\s*[:=]\s*([^\s,;]+(?:,\s*[^\s,;]+)*)").unwrap());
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
        let field =
            |name| FIELD.captures_iter(&top.comment).find(|field| &field[1] == name).map(|field| field[2].to_owned());
        let after = field("after").iter().flat_map(|keys| keys.split(',')).map(|key| key.trim().into()).collect();
        backlog.items.push(Item { key: field("id"), after, ..item(file, family, top.part.map(|place| &parts[place])) });
    }
    let quoted = file.text.lines().filter(|line| line.trim_start().starts_with('>') && line.contains("[ ] "));
    backlog.skipped.extend(quoted.map(|line| format!("\"{}\": it is in a quotation", crate::text::line(line, 60))));
    in_order(&mut backlog.items, steps.into_iter().map(|(_, places)| places));
    backlog
}

/// The task of a box and its descendants, with the words that open its section as context.
pub fn item(file: &File, family: &[Checkbox], part: Option<&Part>) -> Item {
    let (top, children) = (&family[0], &family[1..]);
    let state = match top.mark.as_str() {
        _ if top.is_ticked() || FINISHED.is_match(&top.text) => State::Done,
        _ if top.text.starts_with("~~") && top.text[2..].contains("~~") => State::Dropped("struck out".into()),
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
