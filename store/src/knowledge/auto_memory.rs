//! Imports Claude Code's own auto-memory files, and follows their edits.

use std::path::Path;

use anyhow::Result;
use pulldown_cmark::{Event, Parser, Tag};

use super::Saved;
use crate::backlog::outline::front_matter;
use crate::{MemoryId, Store, problem, text};

impl Store {
    /// Returns how many memories are new or changed, and what was left out.
    pub fn import_auto_memory(&self, folder: &Path) -> Result<(usize, Vec<String>)> {
        let unreadable = |error| {
            problem(format!("cannot read {}: {error}", folder.display()), "name the folder that holds MEMORY.md")
        };
        let mut paths: Vec<_> = folder.read_dir().map_err(unreadable)?.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
        paths.sort();
        let (mut changed, mut skipped) = (0, Vec::new());
        for path in paths {
            let (file, name) = (text::read(&path)?.replace('\r', ""), path.canonicalize()?.display().to_string());
            let memories = match path.ends_with("MEMORY.md") {
                true => notes(&file).into_iter().map(|note| (text::digest(&note), note)).collect(),
                false => vec![(name, whole(&file))],
            };
            for (origin, memory) in memories.iter().filter(|(_, memory)| !memory.is_empty()) {
                match self.atomically(|| self.follow_memory(origin, memory, &file)) {
                    Ok(is_news) => changed += usize::from(is_news),
                    Err(error) => skipped.push(format!("{}: {error}", path.display())),
                }
            }
        }
        Ok((changed, skipped))
    }

    /// Only a change in the file is news, so a memory that was edited or deleted here stays so.
    fn follow_memory(&self, origin: &str, memory: &str, file: &str) -> Result<bool> {
        let (sql, digest) = ("SELECT digest, memory FROM imports WHERE origin = ?", text::digest(memory));
        let id = match self.rows::<(String, MemoryId)>(sql, [origin], |row| row.try_into())?.pop() {
            Some((before, _)) if before == digest => return Ok(false),
            Some((_, id)) if self.memory(id).is_ok() => self.edit_memory(id, Some(memory), None).map(|()| id)?,
            _ => match self.remember(memory, &[], None)? {
                Saved::New(id) => id,
                // A note has no name, so its edit shows as one that has gone and another much like it.
                Saved::Resembles(old)
                    if !file.contains(&old.text)
                        && self.rows(sql, [text::digest(&old.text)], |_| Ok(()))?.len() == 1 =>
                {
                    self.edit_memory(old.id, Some(memory), None).map(|()| old.id)?
                }
                Saved::Resembles(old) => anyhow::bail!("\"{}\" resembles {}", text::line(memory, 40), old.id),
            },
        };
        self.execute("REPLACE INTO imports VALUES (?, ?, ?)", (origin, digest, id)).map(|_| true)
    }
}

/// A file of one memory. Its description often has the words by which it will be looked for.
fn whole(file: &str) -> String {
    let (head, body) = front_matter(file).unwrap_or(("", file));
    let head: serde_json::Value = serde_norway::from_str(head).unwrap_or_default();
    format!("{}\n{}", head["description"].as_str().unwrap_or_default(), body.trim()).trim().into()
}

/// The index links to the other files, and may hold notes of its own: each a paragraph or an outer bullet.
fn notes(index: &str) -> Vec<String> {
    let (mut notes, mut end) = (Vec::<String>::new(), 0);
    for (event, range) in Parser::new(index).into_offset_iter() {
        let block = index[range.clone()].trim();
        match (event, notes.last_mut()) {
            _ if range.start < end => continue,
            (Event::Start(Tag::CodeBlock(_)), Some(note)) => *note += &format!("\n{block}"),
            (Event::Start(Tag::Item), _) => notes.push(block.split_once(' ').unwrap_or_default().1.trim().into()),
            (Event::Start(Tag::Paragraph), _) => notes.push(block.into()),
            _ => continue,
        }
        end = range.end;
    }
    notes.retain(|note| !(note.starts_with('[') && note.contains(".md)")));
    notes
}

#[test]
fn notes_stay_whole_and_edits_are_followed() {
    let (store, folder) = (Store::scratch().unwrap(), tempfile::tempdir().unwrap());
    let import = |name: &str, content: &str| {
        std::fs::write(folder.path().join(name), content).unwrap();
        store.import_auto_memory(folder.path()).unwrap().0
    };
    let index = "# Notes\n- [Ports](ports.md) — where\n- Deploys:\n  - need a tag (see ci.md)\n\nSeed with\n```\nmake seed\n```\n";
    assert_eq!(import("MEMORY.md", index), 2);
    assert_eq!(import("ports.md", "---\ndescription: Dev ports\n---\nUse 4000.\n"), 1);
    store.forget_memory(MemoryId(2)).unwrap();
    assert_eq!(import("ports.md", "---\ndescription: Dev ports\n---\nUse 5000.\n"), 1);
    assert_eq!(import("MEMORY.md", &index.replace("a tag", "a signed tag")), 1);
    let texts: Vec<_> = store.memories(0, 9).unwrap().into_iter().map(|memory| memory.text).collect();
    assert_eq!(texts, ["Dev ports\nUse 5000.", "Deploys:\n  - need a signed tag (see ci.md)"]);
}
