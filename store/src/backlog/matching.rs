//! Which task each item of a backlog already is, after edits and reordering.

use std::collections::{HashMap, HashSet, VecDeque};

use super::{Backlog, Item};
use crate::queue::{Status, Task};

/// Past this many pairs the file was rewritten rather than edited.
const MOST_COMPARISONS: usize = 250_000;

/// For each item, its place in `known`. `titles` are those tasks' titles as they were imported.
pub fn match_items(backlog: &Backlog, known: &[Task], titles: &[String]) -> Vec<Option<usize>> {
    let items = &backlog.items;
    let mut matches = Matches { of_item: vec![None; items.len()], taken: HashSet::new() };
    let key = |key: &Option<String>| key.clone().filter(|_| !backlog.renumbered);
    let same_keys = |item: &Item, task: &Task| key(&item.key).is_none() || key(&task.key).is_none();
    matches.by(|place| key(&items[place].key), known.iter().map(|task| key(&task.key)));
    let keyless = |place: usize| key(&known[place].key).is_none();
    let with_notes = (0..known.len()).map(|place| keyless(place).then(|| (&titles[place], &known[place].spec.notes)));
    matches.by(|place| Some((&items[place].spec.title, &items[place].spec.notes)), with_notes);
    matches.by(
        |place| Some(&items[place].spec.title),
        (0..known.len()).map(|place| keyless(place).then(|| &titles[place])),
    );

    let new: Vec<usize> = (0..items.len()).filter(|&place| matches.of_item[place].is_none()).collect();
    let old: Vec<usize> = (0..known.len()).filter(|place| !matches.taken.contains(place)).collect();
    if !backlog.partial && new.len() * old.len() <= MOST_COMPARISONS {
        let pairs = new.iter().flat_map(|&item| old.iter().map(move |&task| (item, task)));
        let mut alike: Vec<(f64, usize, usize)> = pairs
            .filter(|&(item, task)| same_keys(&items[item], &known[task]))
            .filter_map(|(item, task)| {
                Some((likeness(&items[item].spec.title, &titles[task], known[task].status)?, item, task))
            })
            .collect();
        alike.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, item, task) in alike {
            if matches.of_item[item].is_none() && matches.taken.insert(task) {
                matches.of_item[item] = Some(task);
            }
        }
    }
    matches.of_item
}

/// Taking a new item for a finished task would mean that it never runs, so that needs nearly the same words.
fn likeness(new: &str, old: &str, status: Status) -> Option<f64> {
    let (new, old) = (new.to_lowercase(), old.to_lowercase());
    let score = strsim::sorensen_dice(&new, &old);
    if !status.is_closed() {
        return (score >= 0.55).then_some(score);
    }
    let words = |title: &'_ str| {
        title.split(|c: char| !c.is_alphanumeric()).filter(|w| !w.is_empty()).map(String::from).collect::<Vec<_>>()
    };
    let (new, old) = (words(&new), words(&old));
    let same = |(a, b): (&String, &String)| {
        a == b || (a.len() > 4 && !a.contains(char::is_numeric) && strsim::damerau_levenshtein(a, b) == 1)
    };
    // A mended typo, or a remark added at the end.
    (score >= 0.7 && new.len() >= old.len() && new.iter().zip(&old).all(same)).then_some(score)
}

struct Matches {
    of_item: Vec<Option<usize>>,
    taken: HashSet<usize>,
}

impl Matches {
    /// Pairs the remaining items and tasks that have equal marks, in order.
    fn by<M: std::hash::Hash + Eq>(
        &mut self,
        of_item: impl Fn(usize) -> Option<M>,
        of_tasks: impl Iterator<Item = Option<M>>,
    ) {
        let mut free: HashMap<M, VecDeque<usize>> = HashMap::new();
        for (place, mark) in of_tasks.enumerate().filter(|(place, _)| !self.taken.contains(place)) {
            mark.into_iter().for_each(|mark| free.entry(mark).or_default().push_back(place));
        }
        for (place, found) in self.of_item.iter_mut().enumerate().filter(|(_, found)| found.is_none()) {
            *found = of_item(place).and_then(|mark| free.get_mut(&mark)?.pop_front());
            self.taken.extend(*found);
        }
    }
}
