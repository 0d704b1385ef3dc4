//! Merges a backlog into the queue, whole or not at all. Only what changed in the file changes in the
//! store, so a task that was edited, retried or finished here is left as it is.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::item::State;
use super::matching::{Known, doubts, match_items};
use super::{Backlog, Item};
use crate::queue::{Origin, Spec, Status, Task};
use crate::{Store, TaskId, problem};

/// What an import changed.
#[derive(Debug, Default, Serialize)]
pub struct Import {
    pub source: String,
    pub format: &'static str,
    /// Every task of the backlog, in its order.
    pub tasks: Vec<TaskId>,
    pub added: Vec<String>,
    pub updated: Vec<String>,
    /// Finished or dropped in the file.
    pub closed: Vec<String>,
    /// With the reason.
    pub held: Vec<String>,
    pub skipped: Vec<String>,
    pub memories: usize,
    pub decisions: usize,
    /// How many records came back, if it was an export.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restored: Option<usize>,
}

/// An item as it stood at the last import.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Imported {
    spec: Spec,
    state: State,
    after: Vec<TaskId>,
}
json_column!(Imported);

impl Store {
    /// `root` is the checkout's, from which the names of sources are read.
    pub fn import(&self, mut backlog: Backlog, root: &Path) -> Result<Import> {
        tidy(&mut backlog)?;
        self.change_queue(|| {
            self.adopt_moved(&backlog, root)?;
            let (known, before) = self.known_from(&backlog.source)?;
            if !backlog.partial
                && backlog.items.is_empty()
                && known.is_empty()
                && backlog.memories.is_empty()
                && backlog.decisions.is_empty()
            {
                let hint = "write each as `- [ ] Title`, or have them drafted from it with `nightloop draft FILE`";
                return Err(problem(format!("{} has no tasks", backlog.source), hint));
            }
            let matches = match_items(&backlog, &known);
            let mut report = Import { source: backlog.source.clone(), format: backlog.format, ..Import::default() };
            report.skipped.clone_from(&backlog.skipped);
            for (item, found) in backlog.items.iter().zip(&matches) {
                report.tasks.push(match found {
                    Some(place) => known[*place].task.id,
                    None => self.insert_task(item.spec.clone(), &Origin::User)?,
                });
            }
            let ids = report.tasks.clone();
            let by_key: HashMap<&str, TaskId> =
                backlog.items.iter().zip(&ids).filter_map(|(item, id)| Some((item.key.as_deref()?, *id))).collect();
            let mut doubts = doubts(&backlog, &known, &matches);
            for (position, item) in backlog.items.iter().enumerate() {
                let mut after = self.prerequisites(&backlog, item, &by_key, &mut report)?;
                after.extend(item.follows.iter().map(|place| ids[*place]));
                after.sort();
                after.dedup();
                let now = Imported { spec: item.spec.clone(), state: item.state.clone(), after };
                let old = matches[position].map(|place| (&known[place].task, &before[place]));
                if old.is_none_or(|(task, before)| {
                    *before != now || task.key != item.key || task.position != Some(position as u32)
                }) {
                    // The hold is not the file's, so it is not kept as imported, and the next import does not lift it.
                    let held = doubts.remove(&position).map(|why| Imported { state: State::Held(why), ..now.clone() });
                    self.follow(ids[position], old, held.as_ref().unwrap_or(&now), &mut report)?;
                    let sql = "UPDATE tasks SET source = ?, key = ?, position = ?, imported = ? WHERE id = ?";
                    self.execute(sql, (&backlog.source, &item.key, position as u32, &now, ids[position]))?;
                }
            }
            let present: HashSet<&TaskId> = ids.iter().collect();
            for (task, before) in known
                .iter()
                .map(|known| &known.task)
                .zip(before)
                .filter(|(task, _)| !backlog.partial && !present.contains(&task.id))
            {
                if !task.status.is_closed() && task.status != Status::Running {
                    let state = State::Dropped(format!("removed from {}", backlog.source));
                    self.set_status(task.id, Status::Skipped, state.status().1)?;
                    self.execute(
                        "UPDATE tasks SET imported = ? WHERE id = ?",
                        (Imported { state, ..before }, task.id),
                    )?;
                    report.closed.push(format!("{} {} (removed)", task.id, task.spec.title));
                }
            }
            self.refuse_cycles()?;
            self.import_knowledge(&backlog, &mut report)?;
            Ok(report)
        })
    }

    /// The tasks that a backlog's items already are.
    pub(super) fn tasks_of_items(&self, backlog: &mut Backlog) -> Result<Vec<Option<Task>>> {
        tidy(backlog)?;
        let (known, _) = self.known_from(&backlog.source)?;
        Ok(match_items(backlog, &known).into_iter().map(|found| found.map(|place| known[place].task.clone())).collect())
    }

    fn known_from(&self, source: &str) -> Result<(Vec<Known>, Vec<Imported>)> {
        let tasks = self.tasks_where("WHERE source = ? ORDER BY id", [source])?;
        let before: Vec<Imported> = self.values("SELECT imported FROM tasks WHERE source = ? ORDER BY id", [source])?;
        let known =
            |(task, before): (Task, &Imported)| Known { task, spec: before.spec.clone(), state: before.state.clone() };
        Ok((tasks.into_iter().zip(&before).map(known).collect(), before))
    }

    /// A tick in this task's file is no news from now on.
    pub(crate) fn expect_tick(&self, id: TaskId) -> Result<()> {
        self.execute("UPDATE tasks SET imported = json_set(imported, '$.state', 'done') WHERE id = ?", [id]).map(drop)
    }

    /// A file that was renamed keeps its tasks: most of a vanished source's items stand in this one.
    fn adopt_moved(&self, backlog: &Backlog, root: &Path) -> Result<()> {
        let sources = self.sources()?;
        if sources.contains(&backlog.source) {
            return Ok(());
        }
        let items: HashSet<_> = backlog.items.iter().map(|item| (&item.spec.title, &item.spec.notes)).collect();
        for source in sources.iter().filter(|source| !root.join(source).exists()) {
            let tasks = self.tasks_where("WHERE source = ?", [source])?;
            if 2 * tasks.iter().filter(|task| items.contains(&(&task.spec.title, &task.spec.notes))).count()
                > tasks.len()
            {
                return self
                    .execute("UPDATE tasks SET source = ? WHERE source = ?", (&backlog.source, source))
                    .map(drop);
            }
        }
        Ok(())
    }

    fn prerequisites(
        &self,
        backlog: &Backlog,
        item: &Item,
        by_key: &HashMap<&str, TaskId>,
        report: &mut Import,
    ) -> Result<Vec<TaskId>> {
        let mut found = Vec::new();
        for key in &item.after {
            let earlier = || -> Result<Option<TaskId>> {
                let sql = "SELECT id FROM tasks WHERE key = ?1 AND (source = ?2 OR ?3) OR id = ?4 AND ?3 ORDER BY key IS ?1, id";
                self.value(sql, (key, &backlog.source, backlog.strict, key.parse::<TaskId>().ok()))
            };
            let name = item.key.as_ref().unwrap_or(&item.spec.title);
            match by_key.get(&**key).map_or_else(earlier, |id| Ok(Some(*id)))? {
                Some(id) => found.push(id),
                None if backlog.strict => {
                    let cause =
                        format!("{}: \"{name}\" comes after \"{key}\", but no task has that key", backlog.source);
                    return Err(problem(cause, "mend or remove that dependency; nothing was imported"));
                }
                None if item.state == State::Done => {}
                None => report.skipped.push(format!("the dependency of {name} on {key}: that is not in the backlog")),
            }
        }
        Ok(found)
    }

    /// Brings one task in line with what changed in its item.
    fn follow(&self, id: TaskId, old: Option<(&Task, &Imported)>, now: &Imported, report: &mut Import) -> Result<()> {
        let name = format!("{id} {}", now.spec.title);
        let status = old.map_or(Status::Todo, |(task, _)| task.status);
        let reworded = old.is_some_and(|(_, before)| before.spec != now.spec);
        let relinked = old.is_none_or(|(_, before)| before.after != now.after);
        if let Some((task, before)) = old {
            let wants_more = now.state != State::Done && (before.state == State::Done || !task.spec.covers(&now.spec));
            if status == Status::Done && wants_more {
                report.skipped.push(format!("{name}: it is open in the file, but was finished; `nightloop revise {id}` or `retry {id}` does more"));
            } else if status != Status::Done && reworded {
                self.respecify(task, merge(&task.spec, &before.spec, &now.spec)?)?;
            }
        }
        if relinked {
            self.execute("DELETE FROM dependencies WHERE task = ? AND imported", [id])?;
            for prerequisite in &now.after {
                self.execute("INSERT OR IGNORE INTO dependencies VALUES (?, ?, 1)", (id, prerequisite))?;
            }
        }
        let was = old.map_or(&State::Open, |(_, before)| &before.state);
        // Skipped here, rather than by the file, is the user's last word; so is done, wherever it was said.
        let ours = matches!(status, Status::Done | Status::Running) || was.was_skipped_here(status);
        let (new, reason) = now.state.status();
        let moved = *was != now.state && !ours;
        if moved {
            self.set_status(id, new, reason)?;
        }
        match (new, reason) {
            (Status::Done | Status::Skipped, _) if moved => report.closed.push(name),
            (Status::Held | Status::Blocked, Some(reason)) if moved => report.held.push(format!("{name}: {reason}")),
            _ if old.is_none() => report.added.push(name),
            _ if (reworded || relinked || moved) && !status.is_closed() => report.updated.push(name),
            _ => {}
        }
        Ok(())
    }
}

/// Takes only the fields that changed in the file, so that the user's own edits to the others stand.
fn merge(stored: &Spec, before: &Spec, now: &Spec) -> Result<Spec> {
    let (mut merged, before, now) =
        (serde_json::to_value(stored)?, serde_json::to_value(before)?, serde_json::to_value(now)?);
    for name in [&before, &now].into_iter().filter_map(|spec| spec.as_object()).flat_map(|fields| fields.keys()) {
        if before[name] != now[name] {
            merged[name] = now[name].clone();
        }
    }
    Ok(serde_json::from_value(merged)?)
}

fn tidy(backlog: &mut Backlog) -> Result<()> {
    let mut seen: HashMap<String, usize> = HashMap::new();
    for (place, item) in backlog.items.iter_mut().enumerate() {
        let spec = std::mem::take(&mut item.spec);
        item.spec = spec.checked().with_context(|| format!("{}, task {}", backlog.source, place + 1))?;
        let Some(key) = &mut item.key else { continue };
        match *seen.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => {}
            _ if backlog.strict => {
                let cause = format!("{}: two tasks have the key \"{key}\"", backlog.source);
                return Err(problem(cause, "give each its own; nothing was imported"));
            }
            count => *key += &format!("~{count}"),
        }
    }
    Ok(())
}
