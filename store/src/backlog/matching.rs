//! Which task each item of a backlog already is, after edits and reordering. Taking a new item for a
//! finished task would mean that it never runs, so that needs far more evidence than any other match.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use super::item::State;
use super::{Backlog, Item};
use crate::knowledge::words;
use crate::queue::{Spec, Status, Task};

/// Past this many pairs the file was rewritten rather than edited.
const MOST_COMPARISONS: usize = 250_000;
const ALIKE: f64 = 0.55;

/// A task, and its item as that stood at the last import.
pub struct Known {
    pub task: Task,
    pub spec: Spec,
    pub state: State,
}

impl Known {
    fn would_swallow(&self, item: &Item) -> bool {
        (self.task.status == Status::Done || self.was_skipped_here()) && item.state != State::Done
    }

    fn was_skipped_here(&self) -> bool {
        self.state.was_skipped_here(self.task.status)
    }

    /// Something has happened to it here, which another item must not inherit.
    fn has_history(&self) -> bool {
        self.task.status != self.state.status().0 || self.task.spec != self.spec
    }

    /// Why only a person can say whether `item`, which matched nothing, is this task in other words.
    fn doubt(&self, item: &Item) -> Option<String> {
        let (id, title) = (self.task.id, &self.spec.title);
        if self.was_skipped_here() && self.likeness(item) >= ALIKE {
            return Some(format!("it reads like {id}, which you skipped; `retry` runs it"));
        }
        let is_respelt = self.would_swallow(item) && !self.was_ticked_unlike(item) && respelt(title, &item.spec.title);
        is_respelt.then(|| format!("it reads like {id}, which is done; `done` if it is the same, or `retry` to run it"))
    }

    fn likeness(&self, item: &Item) -> f64 {
        dice(&item.spec.title, &self.spec.title)
    }

    /// Its box was ticked, so an open one that is not exactly the same is new work.
    fn was_ticked_unlike(&self, item: &Item) -> bool {
        self.would_swallow(item) && self.state == State::Done
    }

    fn is_only_reworded(&self, item: &Item) -> bool {
        let remark = item.spec.title.strip_prefix(&self.spec.title).is_some_and(|rest| {
            rest.trim_start().starts_with(['(', '—', '–'])
                || [" [", " #", " @", " https://"].iter().any(|start| rest.starts_with(start))
        });
        !self.was_ticked_unlike(item) && (remark || words::same_request(&item.spec.title, &self.spec.title))
    }
}

/// The share of pairs of neighbouring characters that two titles have in common. strsim's divides by their length
/// in bytes, so that no two Korean or Japanese titles are alike.
fn dice(a: &str, b: &str) -> f64 {
    let [a, b] = [a, b].map(|title| title.to_lowercase().chars().filter(|c| !c.is_whitespace()).collect::<Vec<_>>());
    if a == b {
        return 1.0;
    }
    let mut unmatched: Vec<&[char]> = b.windows(2).collect();
    let take =
        |pair: &[char]| unmatched.iter().position(|other| *other == pair).map(|place| unmatched.swap_remove(place));
    let shared = a.windows(2).filter_map(take).count();
    2.0 * shared as f64 / (a.len() + b.len()).saturating_sub(2).max(1) as f64
}

/// Whether two titles differ only as a slip of the finger in a long word would make them.
fn respelt(a: &str, b: &str) -> bool {
    let is_slip = |(a, b): (&str, &str)| a == b || (a.len().max(b.len()) >= 5 && !a.contains(char::is_numeric));
    strsim::damerau_levenshtein(a, b) <= 2 && a.split(' ').zip(b.split(' ')).all(is_slip)
}

/// The new items that may be a closed task whose own item has gone, each with the reason to hold it.
pub fn doubts(backlog: &Backlog, known: &[Known], matches: &[Option<usize>]) -> HashMap<usize, String> {
    let taken: HashSet<&usize> = matches.iter().flatten().collect();
    let gone = known.iter().enumerate().filter(|(place, old)| !taken.contains(place) && old.task.status.is_closed());
    let gone: Vec<&Known> =
        gone.map(|(_, old)| old).filter(|old| !backlog.partial && old.state == State::Open).collect();
    let new =
        backlog.items.iter().enumerate().filter(|(place, item)| matches[*place].is_none() && item.state == State::Open);
    let doubt = |(place, item)| Some((place, gone.iter().find_map(|old| old.doubt(item))?));
    new.take(MOST_COMPARISONS / gone.len().max(1)).filter_map(doubt).collect()
}

/// For each item, its place in `known`.
pub fn match_items(backlog: &Backlog, known: &[Known]) -> Vec<Option<usize>> {
    let mut matches =
        Matches { items: &backlog.items, known, of_item: vec![None; backlog.items.len()], taken: HashSet::new() };
    let permanent = backlog.permanent_keys;
    let keys_allow = |item: &Item, old: &Known| !permanent || item.key.is_none() || old.task.key.is_none();
    matches.by(|key, spec| Some((key?, (!permanent).then_some(&spec.title))), |_, _| true);
    matches.by(|_, spec| Some((&spec.title, &spec.notes)), keys_allow);
    matches.by(|_, spec| Some(&spec.title), |item, old| keys_allow(item, old) && !old.was_ticked_unlike(item));
    // Most tools number each new plan from 1 again.
    matches.by(
        |key, _| key,
        |item, old| match old.would_swallow(item) {
            true => old.is_only_reworded(item),
            false => backlog.strict || !old.has_history() || old.likeness(item) >= ALIKE,
        },
    );

    let new: Vec<usize> = (0..backlog.items.len()).filter(|&place| matches.of_item[place].is_none()).collect();
    let old: Vec<usize> = (0..known.len()).filter(|place| !matches.taken.contains(place)).collect();
    if !backlog.partial && new.len() * old.len() <= MOST_COMPARISONS {
        let score = |(place, other): (usize, usize)| {
            let (item, old) = (&backlog.items[place], &known[other]);
            let score = Some(old.likeness(item)).filter(|score| *score >= ALIKE && keys_allow(item, old))?;
            (!old.would_swallow(item) || old.is_only_reworded(item)).then_some((score, place, other))
        };
        let mut alike: Vec<_> =
            new.iter().flat_map(|&item| old.iter().map(move |&task| (item, task))).filter_map(score).collect();
        alike.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, item, task) in alike {
            if matches.of_item[item].is_none() && matches.taken.insert(task) {
                matches.of_item[item] = Some(task);
            }
        }
    }
    matches.of_item
}

struct Matches<'a> {
    items: &'a [Item],
    known: &'a [Known],
    of_item: Vec<Option<usize>>,
    taken: HashSet<usize>,
}

impl<'a> Matches<'a> {
    /// Pairs the remaining items and tasks whose key and words give the same mark, in order, where `allows`.
    fn by<M: Hash + Eq>(
        &mut self,
        mark: impl Fn(Option<&'a String>, &'a Spec) -> Option<M>,
        allows: impl Fn(&Item, &Known) -> bool,
    ) {
        let mut free: HashMap<M, Vec<usize>> = HashMap::new();
        for (place, old) in self.known.iter().enumerate().rev().filter(|(place, _)| !self.taken.contains(place)) {
            mark(old.task.key.as_ref(), &old.spec)
                .into_iter()
                .for_each(|mark| free.entry(mark).or_default().push(place));
        }
        for (item, found) in self.items.iter().zip(&mut self.of_item).filter(|(_, found)| found.is_none()) {
            let Some(places) = mark(item.key.as_ref(), &item.spec).and_then(|mark| free.get_mut(&mark)) else {
                continue;
            };
            *found =
                places.iter().rposition(|place| allows(item, &self.known[*place])).map(|index| places.remove(index));
            self.taken.extend(*found);
        }
    }
}
