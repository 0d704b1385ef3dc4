//! Links between tasks and sections of Markdown files. The text itself stays in the repository.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::backlog::outline;
use crate::glob::Glob;
use crate::{Store, TaskId, text};

word_enum!(
    #[derive(Default)]
    SectionState {
        #[default]
        Unverified = "unverified",
        Verified = "verified",
        NeedsFix = "needs_fix",
        Stale = "stale",
    }
);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Section {
    /// `docs/shop.md#refunds`
    #[serde(rename = "section")]
    pub name: String,
    pub state: SectionState,
    /// Why it is stale, missing or needs a fix.
    pub reason: Option<String>,
    pub parent: Option<String>,
    /// The commit at which it was verified, and the files that carry it.
    pub commit: Option<String>,
    pub files: Vec<String>,
    /// The digests of its text and of those files, as they were verified.
    pub verified_as: Option<(String, String)>,
    /// The digest of its text when last seen, by which it is found after a move or a new heading.
    pub last_seen: String,
}
json_column!(Section);

impl Section {
    pub fn has_drifted(&self) -> bool {
        matches!(self.state, SectionState::Stale | SectionState::NeedsFix)
    }

    pub fn file_and_anchor(&self) -> (&str, &str) {
        self.name.rsplit_once('#').unwrap_or((&self.name, ""))
    }

    /// Its heading and text, in the checkout or worktree at `root`.
    pub fn read_in(&self, root: &Path) -> Option<String> {
        let (file, anchor) = self.file_and_anchor();
        let markdown = text::read(&root.join(file)).ok()?;
        outline::parts(&markdown).into_iter().find(|part| part.anchor == anchor).map(|part| part.whole.trim().into())
    }
}

impl Store {
    pub fn sections(&self) -> Result<Vec<Section>> {
        self.values("SELECT section FROM sections ORDER BY name", [])
    }

    pub fn section(&self, name: &str) -> Result<Option<Section>> {
        self.value("SELECT section FROM sections WHERE name = ?", [name])
    }

    pub fn sections_of(&self, task: TaskId) -> Result<Vec<Section>> {
        self.values("SELECT sections.section FROM sections JOIN links ON name = links.section WHERE task = ?", [task])
    }

    pub fn tasks_of(&self, section: &str) -> Result<Vec<TaskId>> {
        self.values("SELECT task FROM links WHERE section = ? ORDER BY task", [section])
    }

    /// The sections that `file` carries, or that are linked to a task which declares it.
    pub(super) fn sections_carried_by(&self, file: &str) -> Result<Vec<Section>> {
        let declared: Vec<(String, String)> = self.rows(
            "SELECT links.section, value FROM links JOIN tasks ON tasks.id = task, json_each(spec, '$.files')",
            [],
            |row| row.try_into(),
        )?;
        let declares =
            |name: &str| declared.iter().any(|(linked, glob)| linked == name && Glob::new(glob).matches(file));
        let carried =
            |section: &Section| section.files.iter().any(|carrier| carrier == file) || declares(&section.name);
        Ok(self.sections()?.into_iter().filter(carried).collect())
    }

    pub fn save_section(&self, section: &Section) -> Result<()> {
        let sql = "INSERT INTO sections VALUES (?1, ?2) ON CONFLICT DO UPDATE SET section = ?2";
        self.execute(sql, (&section.name, section)).map(drop)
    }

    /// Follows a section to its new name, with its links and its children.
    pub fn rename_section(&self, old: &str, new: &str) -> Result<()> {
        self.execute(
            "UPDATE sections SET name = ?2, section = json_set(section, '$.section', ?2) WHERE name = ?1",
            (old, new),
        )?;
        self.execute(
            "UPDATE sections SET section = json_set(section, '$.parent', ?2) WHERE section ->> 'parent' = ?1",
            (old, new),
        )
        .map(drop)
    }

    pub fn link(&self, section: &str, task: TaskId) -> Result<()> {
        self.task(task)?;
        self.execute("INSERT OR IGNORE INTO links VALUES (?, ?)", (section, task)).map(drop)
    }

    /// Removes one link, or with no task the section itself. Returns whether there was any.
    pub fn unlink(&self, section: &str, task: Option<TaskId>) -> Result<bool> {
        let removed = match task {
            Some(task) => self.execute("DELETE FROM links WHERE section = ? AND task = ?", (section, task))?,
            None => self.execute("DELETE FROM sections WHERE name = ?", [section])?,
        };
        Ok(removed > 0)
    }
}
