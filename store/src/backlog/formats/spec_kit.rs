//! spec-kit's `tasks.md`. Tasks run in order, except that neighbours marked `[P]` run together.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::{File, checklist, shelved};
use crate::backlog::item::{Backlog, Item, State, in_order};
use crate::backlog::outline::{Checkbox, Part};
use crate::queue::Spec;

static ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\**(T\d{3,}[a-z]?)\b\**[:.]?\s*((?:\**\[[\w ,]+\]\**\s*)*)").unwrap());
static DEPENDS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\b(?:depends? on|requires?|blocked by|after)\b").unwrap());
static RANGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(T\d+[a-z]?)(?:\s*(?:-|–|to|through)\s*(T\d+[a-z]?))?\b").unwrap());

pub fn recognises(boxes: &[Checkbox], parts: &[Part]) -> bool {
    let numbered = boxes.iter().filter(|checkbox| ID.is_match(&checkbox.text)).count();
    2 * numbered > boxes.iter().filter(|checkbox| checkbox.parent.is_none()).count().min(10)
        || parts.iter().any(|part| ID.captures(&part.heading).is_some_and(|id| id[1].starts_with("T0")))
}

pub fn read(file: &File, boxes: &[Checkbox], parts: &[Part]) -> Backlog {
    let mut backlog = Backlog { format: "spec-kit", ..Backlog::default() };
    let mut found: Vec<(usize, Item)> = Vec::new();
    let mut taken = Vec::new();
    for part in parts.iter().filter(|part| ID.is_match(&part.heading)) {
        let span = part.range.start..part.range.start + part.whole.len();
        let criteria = &boxes[boxes.partition_point(|checkbox| checkbox.mark_range.start < span.start)..];
        let criteria = &criteria[..criteria.partition_point(|checkbox| checkbox.mark_range.start < span.end)];
        let ticked = !criteria.is_empty() && criteria.iter().all(Checkbox::is_ticked);
        let state =
            if ticked || part.heading.contains('✅') { State::Done } else { shelved::state(&part.heading, "", &[]) };
        let spec = Spec {
            notes: part.body.into(),
            criteria: criteria.iter().map(Checkbox::criterion).collect(),
            ..Spec::titled(&part.heading)
        };
        let tick = Some(
            file.replacing(&part.whole[part.whole.lines().next().unwrap_or_default().trim_end().len()..][..0], " ✅"),
        );
        found.push((span.start, Item { spec, state, tick, ..Item::default() }));
        taken.push(span);
    }
    for family in boxes.chunk_by(|_, next| next.parent.is_some() && !ID.is_match(&next.text)) {
        let top = &family[0];
        let heading = taken.partition_point(|span| span.start <= top.mark_range.start).checked_sub(1);
        if ID.is_match(&top.text) {
            found.push((top.mark_range.start, checklist::item(file, family, top.part.map(|place| &parts[place]))));
        } else if !heading.is_some_and(|place| taken[place].contains(&top.mark_range.start)) {
            backlog.skipped.push(format!("\"{}\": it has no task id", crate::text::line(&top.text, 60)));
        }
    }
    found.sort_by_key(|(start, _)| *start);

    let phases: Vec<usize> = parts
        .iter()
        .filter(|part| part.level <= 3 && !ID.is_match(&part.heading))
        .map(|part| part.range.start)
        .collect();
    let (mut stages, mut parallel_in) = (Vec::<Vec<usize>>::new(), None);
    for (start, mut item) in found {
        let title = std::mem::take(&mut item.spec.title);
        let Some(id) = ID.captures(&title) else { continue };
        let tags = id[2].split(['[', ']', '*', ' ', ',']).filter(|tag| !tag.is_empty());
        let (parallel, labels): (Vec<_>, Vec<_>) = tags.map(String::from).partition(|tag| tag == "P");
        let phase = (!parallel.is_empty()).then(|| phases.partition_point(|heading| *heading < start));
        match stages.last_mut().filter(|_| phase.is_some() && phase == parallel_in) {
            Some(stage) => stage.push(backlog.items.len()),
            None => stages.push(vec![backlog.items.len()]),
        }
        parallel_in = phase;
        item.spec.title = Some(&title[id[0].len()..]).filter(|rest| !rest.is_empty()).unwrap_or(&id[1]).into();
        (item.key, item.spec.labels) = (Some(id[1].into()), labels);
        backlog.items.push(item);
    }
    in_order(&mut backlog.items, stages);
    read_prose_dependencies(&file.text, &mut backlog);
    backlog
}

/// "T012 … (depends on T003-T005)". Only earlier tasks count, since prose is too loose to risk a cycle on.
fn read_prose_dependencies(text: &str, Backlog { items, skipped, .. }: &mut Backlog) {
    let places: HashMap<String, usize> =
        items.iter().enumerate().filter_map(|(place, item)| Some((item.key.clone()?, place))).collect();
    let named = |words: &str| -> Vec<usize> {
        let span = |found: regex::Captures| {
            Some(*places.get(&found[1])?..=*places.get(found.get(2).map_or(&found[1], |last| last.as_str()))?)
        };
        RANGE.captures_iter(words).filter_map(span).flatten().collect()
    };
    for line in text.lines() {
        let Some(verb) = DEPENDS.find(line) else { continue };
        let earlier = named(&line[verb.end()..]);
        for later in named(&line[..verb.start()]) {
            items[later].follows.extend(earlier.iter().filter(|&&place| place < later));
            if let Some(&ahead) =
                earlier.iter().find(|&&place| place > later).filter(|_| items[later].state != State::Done)
            {
                let [own, other] = [later, ahead].map(|place| items[place].key.as_deref().unwrap_or_default());
                skipped.push(format!(
                    "the dependency of {own} on {other}: that comes later; move it up if it must go first"
                ));
            }
        }
    }
}
