//! Memories: lasting rules and traps, found by path or by words.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rusqlite::{Params, Row};
use serde::{Deserialize, Serialize};

use super::words;
use crate::glob::{self, Glob};
use crate::{MemoryId, Store, TaskId, Time, problem};

pub(crate) const MOST_TEXT: usize = 4_000;
const UNUSED: Duration = Duration::from_secs(90 * 24 * 3600);

#[derive(Clone, Debug, Serialize)]
pub struct Memory {
    pub id: MemoryId,
    pub text: String,
    pub paths: Vec<String>,
    /// The task whose agent learnt it.
    pub task: Option<TaskId>,
    pub version: u32,
    pub updated: Time,
    pub used: Option<Time>,
}

#[derive(Serialize, Deserialize)]
struct Paths(Vec<String>);
json_column!(Paths);

pub enum Saved {
    New(MemoryId),
    /// Nothing was saved, because this says nearly the same.
    Resembles(Memory),
}

impl Memory {
    /// Why it may no longer hold, judged against the checkout at `root`.
    pub fn staleness(&self, root: &Path) -> Option<&'static str> {
        let gone = |pattern: &String| !root.join(Glob::new(pattern).prefix()).exists();
        if !self.paths.is_empty() && self.paths.iter().all(gone) {
            return Some("its paths are gone");
        }
        (Time::now().since(self.used.unwrap_or_default().max(self.updated)) > UNUSED).then_some("unused for 90 days")
    }
}

fn memory(row: &Row) -> rusqlite::Result<Memory> {
    let (id, text, Paths(paths), task, version, updated, used) = row.try_into()?;
    Ok(Memory { id, text, paths, task, version, updated, used })
}

impl Store {
    fn memories_where(&self, clause: &str, params: impl Params) -> Result<Vec<Memory>> {
        self.rows(
            &format!("SELECT id, text, paths, task, version, updated, used FROM memories {clause}"),
            params,
            memory,
        )
    }

    pub fn memory(&self, id: MemoryId) -> Result<Memory> {
        let found = self.memories_where("WHERE id = ?", [id])?.pop();
        found.ok_or_else(|| problem(format!("there is no memory {id}"), "`nightloop memory list` lists them"))
    }

    /// Newest first.
    pub fn memories(&self, offset: u32, most: u32) -> Result<Vec<Memory>> {
        self.memories_where("ORDER BY id DESC LIMIT ? OFFSET ?", (most, offset))
    }

    pub fn search_memories(&self, query: &str, most: u32) -> Result<Vec<Memory>> {
        let ids = self.ranked("memory_words", &words::terms(query), most)?;
        ids.into_iter().map(|id| self.memory(MemoryId(id))).collect()
    }

    /// The memories that are about `text`, best first.
    pub(crate) fn memories_about(&self, text: &str) -> Result<Vec<Memory>> {
        let query = words::terms(text);
        Ok(self.search_memories(text, 12)?.into_iter().filter(|memory| words::fits(&query, &memory.text)).collect())
    }

    /// The memories that are scoped to a file, narrowest first, and those that name it.
    pub(crate) fn memories_at(&self, path: &str) -> Result<Vec<Memory>> {
        let mut found = Vec::new();
        for folder in Path::new(path).ancestors().filter_map(Path::to_str) {
            let sql = "SELECT memory, pattern FROM scopes WHERE prefix = ? ORDER BY memory DESC LIMIT 200";
            let scopes: Vec<(MemoryId, String)> = self.rows(sql, [folder], |row| row.try_into())?;
            for (id, _) in scopes.iter().filter(|(_, pattern)| Glob::new(pattern).matches(path)).take(30) {
                found.push(self.memory(*id)?);
            }
        }
        let name = path.rsplit('/').next().unwrap_or(path);
        let stem = words::terms(name.split('.').next().unwrap_or(name));
        let names_it = |memory: &Memory| {
            let distinctive = name.contains(|c: char| c == '.' || c.is_uppercase());
            let spelt_out = stem.len() > 1 && stem.iter().all(|term| words::terms(&memory.text).contains(term));
            memory.paths.is_empty() && (spelt_out || (distinctive && memory.text.contains(name)))
        };
        found.extend(self.search_memories(name, 8)?.into_iter().filter(names_it));
        Ok(found)
    }

    /// Saves a memory, unless one says nearly the same.
    pub fn remember(&self, text: &str, paths: &[String], task: Option<TaskId>) -> Result<Saved> {
        self.atomically(|| {
            let applies =
                |old: &Memory, path: &String| old.paths.iter().any(|scope| Glob::new(scope).overlaps(&Glob::new(path)));
            let same_place = |old: &Memory| old.paths.is_empty() || paths.iter().all(|path| applies(old, path));
            let resembles =
                |old: &Memory| same_place(old) && (old.text == text.trim() || words::likeness(&old.text, text) >= 0.7);
            match self.search_memories(text, 5)?.into_iter().find(resembles) {
                Some(old) => Ok(Saved::Resembles(old)),
                None => self.insert_memory(text, paths, task).map(Saved::New),
            }
        })
    }

    pub fn insert_memory(&self, text: &str, paths: &[String], task: Option<TaskId>) -> Result<MemoryId> {
        let (text, paths) = checked(text, paths)?;
        self.atomically(|| {
            let sql = "INSERT INTO memories (text, paths, task, updated) VALUES (?, ?, ?, ?)";
            let id = MemoryId(self.insert(sql, (text, &paths, task, Time::now()))?);
            self.index_memory(id, text, &paths.0)?;
            Ok(id)
        })
    }

    pub(crate) fn has_memory(&self, text: &str) -> Result<bool> {
        Ok(self.value::<u32>("SELECT 1 FROM memories WHERE text = ? LIMIT 1", [text.trim()])?.is_some())
    }

    pub fn edit_memory(&self, id: MemoryId, text: Option<&str>, paths: Option<&[String]>) -> Result<()> {
        self.atomically(|| {
            let old = self.memory(id)?;
            let (text, paths) = checked(text.unwrap_or(&old.text), paths.unwrap_or(&old.paths))?;
            let sql = "UPDATE memories SET text = ?, paths = ?, version = version + 1, updated = ? WHERE id = ?";
            self.execute(sql, (text, &paths, Time::now(), id))?;
            self.index_memory(id, text, &paths.0)
        })
    }

    pub fn forget_memory(&self, id: MemoryId) -> Result<()> {
        self.atomically(|| {
            self.memory(id)?;
            self.execute("DELETE FROM memory_words WHERE rowid = ?", [id])?;
            self.execute("DELETE FROM memories WHERE id = ?", [id]).map(drop)
        })
    }

    pub(crate) fn forget_lessons(&self, task: TaskId) -> Result<()> {
        let lessons = self.memories_where("WHERE task = ? AND version = 1", [task])?;
        lessons.iter().try_for_each(|lesson| self.forget_memory(lesson.id))
    }

    pub(crate) fn index_memory(&self, id: MemoryId, text: &str, paths: &[String]) -> Result<()> {
        self.execute("REPLACE INTO memory_words (rowid, words) VALUES (?, ?)", (id, words::indexed(text)))?;
        self.execute("DELETE FROM scopes WHERE memory = ?", [id])?;
        for pattern in paths {
            self.execute("INSERT OR IGNORE INTO scopes VALUES (?, ?, ?)", (Glob::new(pattern).prefix(), id, pattern))?;
        }
        Ok(())
    }
}

fn checked<'a>(text: &'a str, paths: &[String]) -> Result<(&'a str, Paths)> {
    if text.trim().is_empty() || text.trim().len() > MOST_TEXT {
        return Err(problem("a memory must have text, and at most 4 KB", "keep one rule or trap to a memory"));
    }
    Ok((text.trim(), Paths(paths.iter().map(|path| glob::tidy(path)).collect::<Result<_>>()?)))
}
