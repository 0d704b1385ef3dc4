//! Kiro's `tasks.md`. The leaves of the numbering are the tasks, each after the one before.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::{File, checklist, shelved};
use crate::backlog::item::{Backlog, State, in_order, paragraphs};
use crate::backlog::outline::Checkbox;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(\d+(?:\.\d+)+|\d+\.)\.?\s+").unwrap());

fn number(checkbox: &Checkbox) -> Option<(&str, &str)> {
    let found = NUMBER.captures(&checkbox.text)?;
    Some((found.get(1)?.as_str().trim_end_matches('.'), &checkbox.text[found[0].len()..]))
}

pub fn recognises(file: &File, boxes: &[Checkbox]) -> bool {
    let numbered = boxes.iter().filter_map(number).count();
    let is_all_numbered = boxes.iter().filter(|checkbox| checkbox.parent.is_none()).all(|top| number(top).is_some());
    (2 * numbered > boxes.len() && (is_all_numbered || file.path.ends_with("tasks.md")))
        || (numbered > 0 && file.path.iter().any(|folder| folder == ".kiro"))
}

pub fn read(file: &File, boxes: &[Checkbox]) -> Backlog {
    let mut backlog = Backlog { format: "Kiro", ..Backlog::default() };
    let numbered: HashMap<&str, &Checkbox> =
        boxes.iter().filter_map(|checkbox| Some((number(checkbox)?.0, checkbox))).collect();
    let parents: std::collections::HashSet<&str> =
        numbered.keys().filter_map(|key| Some(key.rsplit_once('.')?.0)).collect();
    for family in boxes.chunk_by(|_, next| next.parent.is_some() && number(next).is_none()) {
        let Some((key, title)) = number(&family[0]) else {
            backlog.skipped.push(format!("\"{}\": it has no task number", crate::text::line(&family[0].text, 60)));
            continue;
        };
        if parents.contains(key) {
            continue;
        }
        let mut item = checklist::item(file, family, None);
        // Here `[-]` means in progress.
        if family[0].mark == "-" && !family[0].starred {
            item.state = shelved::state(title, &family[0].details, &family[0].context);
        }
        if let Some(parent) = key.rsplit_once('.').and_then(|(parent, _)| numbered.get(parent)) {
            item.spec.notes = paragraphs([&*item.spec.notes, &format!("Part of: {}", parent.text), &parent.details]);
        }
        for ancestor in key.rmatch_indices('.').filter_map(|(dot, _)| numbered.get(&key[..dot])) {
            item.state = match item.state {
                State::Open if ancestor.starred => State::Held("marked optional".into()),
                State::Open if ancestor.is_ticked() => State::Held("the task above it is ticked".into()),
                State::Open => shelved::state(number(ancestor).unwrap_or_default().1, &ancestor.details, &[]),
                state => state,
            };
        }
        (item.key, item.spec.title) = (Some(key.into()), title.into());
        backlog.items.push(item);
    }
    let count = backlog.items.len();
    in_order(&mut backlog.items, (0..count).map(|place| vec![place]));
    backlog
}
