//! What to tell a conversation at one moment: only what fits, and each thing once.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Decision, Memory, Standing};
use crate::{ConversationId, DecisionId, Store, Time, text};

/// Claude Code takes 10,000 characters from a hook. The parts of one moment together stay below that.
const MEMORY_BYTES: usize = 4_200;
const NEWS_BYTES: usize = 2_500;
const SECTION_BYTES: usize = 2_400;
const MOST_BY_WORDS: usize = 3;
const EDITS_BEFORE_REMINDER: u32 = 12;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Moment {
    /// The context is new or was compacted, so all that it was told is gone.
    Start,
    Prompt(String),
    /// Before a tool call, with the file that it touches, from the repository's root.
    Tool {
        call: Option<String>,
        file: Option<String>,
        edits: bool,
    },
    End,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cue {
    pub session: String,
    /// A subagent has a context of its own, so it is told things separately.
    pub subagent: Option<String>,
    pub moment: Moment,
}

impl Store {
    /// The context to add at `cue`. `checkout` is given by day, when there is a person's conversation to
    /// brief and remind; a night agent has all that in its prompt.
    pub fn context_for(&self, cue: &Cue, checkout: Option<&Path>) -> Result<String> {
        let session = cue.subagent.as_ref().map_or_else(|| cue.session.clone(), |id| format!("{}/{id}", cue.session));
        let personal = checkout.is_some() && cue.subagent.is_none();
        // Searching comes first, so that the write lock is held only for the bookkeeping.
        let (memories, decisions) = match (&cue.moment, checkout) {
            (Moment::Prompt(prompt), Some(checkout)) => {
                let prompt = prompt.replace(&*checkout.to_string_lossy(), "");
                (self.memories_for(&prompt, &[])?, self.decisions_about(&prompt)?)
            }
            (Moment::Prompt(prompt), None) => (self.memories_for(prompt, &[])?, Vec::new()),
            (Moment::Tool { file: Some(file), .. }, _) => (self.memories_at(file)?, Vec::new()),
            _ => Default::default(),
        };
        self.atomically(|| {
            let id = self.join_conversation(&session)?;
            let live = personal && !matches!(cue.moment, Moment::End);
            self.execute("UPDATE conversations SET seen = ?, live = ? WHERE id = ?", (Time::now(), live, id))?;
            let mut parts = Vec::new();
            match &cue.moment {
                Moment::Start | Moment::End => {
                    self.execute("DELETE FROM served WHERE conversation = ?", [id])?;
                    if live {
                        self.catch_up(id)?;
                        let (brief, decisions) = self.brief_and_its_decisions(Some(id))?;
                        for told in decisions {
                            self.first_time(id, &told.id.to_string())?;
                        }
                        return Ok(brief);
                    }
                    return Ok(String::new());
                }
                Moment::Prompt(_) => {}
                Moment::Tool { call, file, edits } => {
                    self.execute("UPDATE conversations SET tool_call = ? WHERE id = ?", (call, id))?;
                    if let (true, Some(file), Some(checkout)) = (*edits, file, checkout) {
                        parts.push(titled("Spec sections tied to this file:", self.sections_at(id, file, checkout)?));
                        parts.extend(self.count_edit(id, file)?.filter(|_| personal));
                    }
                }
            }
            parts.insert(0, titled("Project memories (nightloop):", self.serve_memories(id, memories)?));
            parts.insert(1, titled("News from other conversations and agents:", self.news_for(id)?));
            parts.push(titled("Decisions in force on this:", self.serve_decisions(id, &decisions)?));
            parts.retain(|part| !part.is_empty());
            Ok(parts.join("\n\n"))
        })
    }

    /// The memories for a prompt or a task: those of the files that it names, then those about its words.
    pub fn memories_for(&self, prose: &str, files: &[String]) -> Result<Vec<Memory>> {
        let prose = text::clip(prose, 4_000);
        let words = prose.split(|c: char| c.is_whitespace() || "`'\"(),:@".contains(c));
        let named = words.filter(|word| word.contains('/')).map(|word| word.trim_matches('.').trim_start_matches('/'));
        let mut found: Vec<Memory> = self.memories_about(&prose)?.into_iter().take(MOST_BY_WORDS).collect();
        for path in files.iter().map(String::as_str).chain(named).take(12) {
            found.extend(self.memories_at(path)?);
        }
        Ok(found)
    }

    /// Those of `memories` that the conversation has not seen in this version, which now count as seen.
    pub fn serve_memories(&self, to: ConversationId, memories: Vec<Memory>) -> Result<Vec<String>> {
        let (mut lines, mut bytes) = (Vec::new(), 0);
        for memory in memories {
            let line = format!("{}: {}", memory.id, memory.text);
            if bytes + line.len() <= MEMORY_BYTES
                && self.first_time(to, &format!("{} v{}", memory.id, memory.version))?
            {
                self.execute("UPDATE memories SET used = ? WHERE id = ?", (Time::now(), memory.id))?;
                bytes += line.len() + 3;
                lines.push(line);
            }
        }
        Ok(lines)
    }

    /// The brief has room for only the newest decisions, so older ones are told when a prompt is about them.
    fn serve_decisions(&self, to: ConversationId, decisions: &[Decision]) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for decision in decisions.iter().take(MOST_BY_WORDS) {
            lines.extend(self.first_time(to, &decision.id.to_string())?.then(|| decision.line()));
        }
        Ok(lines)
    }

    fn first_time(&self, to: ConversationId, item: &str) -> Result<bool> {
        Ok(self.execute("INSERT OR IGNORE INTO served VALUES (?, ?)", (to, item))? > 0)
    }

    /// Marks all news as heard, for a conversation that is being given the current state.
    pub fn catch_up(&self, id: ConversationId) -> Result<()> {
        self.execute("UPDATE conversations SET news = (SELECT coalesce(max(id), 0) FROM news) WHERE id = ?", [id])
            .map(drop)
    }

    fn news_for(&self, id: ConversationId) -> Result<Vec<String>> {
        let unheard: Vec<(u32, Option<DecisionId>, Option<String>)> = self.rows(
            "SELECT id, decision, fact FROM news WHERE id > (SELECT news FROM conversations WHERE id = ?1)
                AND conversation IS NOT ?1 ORDER BY id LIMIT 30",
            [id],
            |row| row.try_into(),
        )?;
        let (mut lines, mut bytes) = (Vec::new(), 0);
        for (number, decision, fact) in unheard {
            let current = decision.map(|id| self.decision(id)).transpose()?;
            let current = current.filter(|made| matches!(made.standing, Standing::Settled | Standing::Proposed));
            let replaces = current.as_ref().and_then(|made| made.ruling.supersedes.as_ref());
            let replaces = replaces.map(|old| format!(" (replaces {old})")).unwrap_or_default();
            if let Some(line) = current.map(|made| format!("Decision {}{replaces}", made.line())).or(fact) {
                bytes += line.len() + 3;
                if bytes > NEWS_BYTES {
                    break;
                }
                lines.push(line);
                decision.map(|told| self.first_time(id, &told.to_string())).transpose()?;
            }
            self.execute("UPDATE conversations SET news = ? WHERE id = ?", (number, id))?;
        }
        Ok(lines)
    }

    fn sections_at(&self, to: ConversationId, file: &str, checkout: &Path) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for section in self.sections_carried_by(file)? {
            if lines.len() < 2
                && self.first_time(to, &section.name)?
                && let Some(body) = section.read_in(checkout)
            {
                lines.push(format!(
                    "{} ({}):\n{}",
                    section.name,
                    section.state,
                    text::clip(&body, SECTION_BYTES / 2 - 200)
                ));
            }
        }
        Ok(lines)
    }

    fn count_edit(&self, id: ConversationId, file: &str) -> Result<Option<String>> {
        self.execute("UPDATE conversations SET edits = edits + 1, last_edit = ? WHERE id = ?", (file, id))?;
        let sql = "UPDATE conversations SET reminded = 1 WHERE id = ? AND edits >= ? AND NOT reminded";
        let reminder = "You have changed a lot and recorded nothing. When this step is done, save where things \
            stand with nightloop's `save` tool, and any lasting choice with `decide`.";
        Ok((self.execute(sql, (id, EDITS_BEFORE_REMINDER))? > 0).then(|| reminder.into()))
    }
}

fn titled(title: &str, lines: Vec<String>) -> String {
    if lines.is_empty() { String::new() } else { format!("{title}\n- {}", lines.join("\n- ")) }
}
