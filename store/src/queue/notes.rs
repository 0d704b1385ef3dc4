//! What has been said about a task since it was written.

use anyhow::Result;
use serde::Serialize;

use crate::{Store, TaskId, Time, text};

word_enum!(NoteKind {
    Answer = "answer",
    Rejection = "rejection",
    /// How an earlier attempt ended.
    Attempt = "attempt",
    /// A minor finding, which sends nothing back.
    Remark = "remark",
});

#[derive(Clone, Debug, Serialize)]
pub struct Note {
    pub kind: NoteKind,
    pub text: String,
    pub at: Time,
}

impl Store {
    pub fn note(&self, task: TaskId, kind: NoteKind, text: &str) -> Result<()> {
        let sql = "INSERT INTO notes (task, kind, text, at) SELECT ?1, ?2, ?3, ?4
            WHERE NOT EXISTS (SELECT 1 FROM notes WHERE task = ?1 AND text = ?3)";
        self.execute(sql, (task, kind, text::clip(text, 100_000), Time::now())).map(drop)
    }

    pub fn notes(&self, task: TaskId) -> Result<Vec<Note>> {
        self.rows("SELECT kind, text, at FROM notes WHERE task = ? ORDER BY id", [task], |row| {
            Ok(Note { kind: row.get(0)?, text: row.get(1)?, at: row.get(2)? })
        })
    }
}
