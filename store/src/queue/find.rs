//! Looking tasks up.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::{Params, Row};
use serde::Deserialize;

use super::{Status, Task};
use crate::knowledge::words;
use crate::{Store, TaskId, problem};

const TASK: &str = "SELECT id, key, status, reason, spec, source, origin, guess, claimed, actual_minutes,
    (SELECT group_concat(prerequisite) FROM dependencies WHERE task = tasks.id), position FROM tasks";

fn task(row: &Row) -> rusqlite::Result<Task> {
    let after = row.get_ref(10)?.as_str_or_null()?.unwrap_or_default();
    Ok(Task {
        id: row.get(0)?,
        key: row.get(1)?,
        status: row.get(2)?,
        reason: row.get(3)?,
        spec: row.get(4)?,
        source: row.get(5)?,
        position: row.get(11)?,
        origin: row.get(6)?,
        guess: row.get(7)?,
        claimed: row.get(8)?,
        actual_minutes: row.get(9)?,
        after: after.split(',').filter_map(|id| id.parse().ok().map(TaskId)).collect(),
    })
}

/// One page of a listing.
#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    pub status: Option<Status>,
    pub label: Option<String>,
    pub offset: u32,
}

/// Task ids as they are typed: `t3`, `t1,t4`, `t5-t9`, `t5-`.
#[derive(Clone, Debug, Default)]
pub struct Selection(Vec<(TaskId, TaskId)>);

impl Selection {
    pub fn parse(words: &[String]) -> Result<Self> {
        let range = |part: &str| match part.split_once('-') {
            None => part.parse().map(|id| (id, id)),
            Some((first, "")) => Ok((first.parse()?, TaskId(u32::MAX))),
            Some((first, last)) => Ok((first.parse()?, last.parse().or_else(|_| format!("t{last}").parse())?)),
        };
        let parts = words.iter().flat_map(|word| word.split([',', ' '])).filter(|part| !part.is_empty());
        parts.map(range).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, id: TaskId) -> bool {
        self.0.iter().any(|(first, last)| (*first..=*last).contains(&id))
    }
}

impl Store {
    pub(crate) fn tasks_where(&self, clause: &str, params: impl Params) -> Result<Vec<Task>> {
        self.rows(&format!("{TASK} {clause}"), params, task)
    }

    pub fn task(&self, id: TaskId) -> Result<Task> {
        self.tasks_where("WHERE id = ?", [id])?.pop().ok_or_else(|| unknown(id))
    }

    pub fn tasks(&self) -> Result<Vec<Task>> {
        self.tasks_where("ORDER BY id", [])
    }

    /// The tasks that are not done, and the done ones that they build on.
    pub fn open_tasks(&self) -> Result<Vec<Task>> {
        self.tasks_where(
            "WHERE status != 'done' OR id IN (SELECT prerequisite FROM dependencies JOIN tasks AS later
                ON later.id = task WHERE later.status != 'done') ORDER BY id",
            [],
        )
    }

    pub fn task_page(&self, filter: &Filter, size: u32) -> Result<Vec<Task>> {
        let status = if filter.status.is_some() { "status = ?1" } else { "?1 IS NULL" };
        let order = if filter.status.is_some() { "priority, id" } else { "id" };
        let label =
            "?2 IS NULL OR instr(spec, json_quote(?2)) AND ?2 IN (SELECT value FROM json_each(spec, '$.labels'))";
        self.tasks_where(
            &format!("WHERE {status} AND ({label}) ORDER BY {order} LIMIT ?3 OFFSET ?4"),
            (filter.status, &filter.label, size, filter.offset),
        )
    }

    /// The first tasks that wait for nothing.
    pub fn ready_tasks(&self, most: u32) -> Result<Vec<Task>> {
        self.tasks_where(
            "WHERE status = 'todo' AND claimed IS NULL AND NOT EXISTS (SELECT 1 FROM dependencies JOIN tasks AS earlier
                ON earlier.id = prerequisite WHERE task = tasks.id AND earlier.status NOT IN ('done', 'skipped'))
             ORDER BY priority, id LIMIT ?",
            [most],
        )
    }

    pub fn search_tasks(&self, query: &str, most: u32) -> Result<Vec<Task>> {
        let ids = self.ranked("task_words", &words::terms(query), most)?;
        ids.into_iter().map(|id| self.task(TaskId(id))).collect()
    }

    pub fn task_counts(&self) -> Result<BTreeMap<Status, usize>> {
        let count = |row: &Row| Ok((row.get(0)?, row.get::<_, u32>(1)? as usize));
        Ok(self.rows("SELECT status, count(*) FROM tasks GROUP BY status", [], count)?.into_iter().collect())
    }

    /// Every task that builds on `id`, directly or not.
    pub fn dependents(&self, id: TaskId) -> Result<Vec<TaskId>> {
        self.values(
            "WITH RECURSIVE later (id) AS (SELECT task FROM dependencies WHERE prerequisite = ?
                UNION SELECT task FROM dependencies JOIN later ON prerequisite = later.id) SELECT id FROM later ORDER BY id",
            [id],
        )
    }

    /// The ids in a selection, each part of which must name at least one task.
    pub fn select(&self, selection: &Selection) -> Result<Vec<TaskId>> {
        let mut ids = Vec::new();
        for range in &selection.0 {
            let found: Vec<TaskId> = self.values("SELECT id FROM tasks WHERE id BETWEEN ? AND ?", *range)?;
            if found.is_empty() {
                return Err(unknown(range.0));
            }
            ids.extend(found);
        }
        Ok(ids)
    }

    /// The backlog files that tasks came from.
    pub fn sources(&self) -> Result<Vec<String>> {
        self.values("SELECT DISTINCT source FROM tasks WHERE source IS NOT NULL", [])
    }

    /// Grows whenever the queue changes in a way that a live run has not seen.
    pub fn queue_version(&self) -> Result<u64> {
        Ok(self.fact("queue_version")?.unwrap_or_default())
    }
}

fn unknown(id: TaskId) -> anyhow::Error {
    problem(format!("there is no task {id}"), "`nightloop tasks` lists them")
}
