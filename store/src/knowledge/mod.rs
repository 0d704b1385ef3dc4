//! What agents and conversations are told: the brief, decisions, memories and linked sections.

mod auto_memory;
mod brief;
mod conversation;
mod decision;
mod inject;
mod memory;
mod section;
pub mod words;

pub use conversation::{Conversation, Handoff};
pub use decision::{Author, Confidence, Decision, Ruling, Standing};
pub use inject::{Cue, Moment};
pub use memory::{Memory, Saved};
pub use section::{Section, SectionState};

use crate::text::{line, within};

impl crate::Store {
    /// The decisions, memories and tasks that match best, in a few kilobytes.
    pub fn search(&self, query: &str) -> anyhow::Result<String> {
        let decisions = self.search_decisions(query, 6)?.into_iter().map(|found| found.line());
        let memories =
            self.search_memories(query, 6)?.into_iter().map(|found| format!("{} {}", found.id, line(&found.text, 400)));
        let tasks = self
            .search_tasks(query, 6)?
            .into_iter()
            .map(|found| format!("{} [{}] {}", found.id, found.status, line(&found.spec.title, 160)));
        let lines = [within(decisions, 2_500), within(memories, 2_500), within(tasks, 1_200)].concat();
        Ok(if lines.is_empty() { "Nothing matches.".into() } else { lines.join("\n") })
    }
}

#[cfg(test)]
mod tests;
