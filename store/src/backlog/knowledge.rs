//! Brings in the memories, decisions and notes that come with a backlog. Each comes once, so what the user
//! has since edited or deleted stays so.

use anyhow::{Context, Result};

use super::{Backlog, Import};
use crate::knowledge::Author;
use crate::{Store, text};

impl Store {
    pub(super) fn import_knowledge(&self, backlog: &Backlog, report: &mut Import) -> Result<()> {
        for (memory, paths) in &backlog.memories {
            if self.is_first_import(memory)? && !self.has_memory(memory)? {
                self.insert_memory(memory, paths, None)
                    .with_context(|| format!("the memory \"{}\"", text::line(memory, 60)))?;
                report.memories += 1;
            }
        }
        for ruling in &backlog.decisions {
            if self.is_first_import(&format!("{} {}", ruling.decision, ruling.confidence))? {
                self.decide(ruling, Author::default())?;
                report.decisions += 1;
            }
        }
        for (name, handoff) in &backlog.conversations {
            if self.is_first_import(name)? {
                let id = self.join_conversation(name)?;
                self.name_conversation(id, name)?;
                self.save_handoff(id, handoff.clone())?;
            }
        }
        Ok(())
    }

    fn is_first_import(&self, words: &str) -> Result<bool> {
        Ok(self.execute("INSERT OR IGNORE INTO imports (origin) VALUES (?)", [text::digest(words)])? > 0)
    }
}
