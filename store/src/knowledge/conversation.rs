//! Claude Code conversations, and what each has saved for whoever comes next.

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Params, Row};
use serde::{Deserialize, Serialize};

use crate::{ConversationId, DecisionId, Store, Time, problem};

/// A conversation that was killed never says goodbye, so silence for this long counts as its end.
const SILENCE: Duration = Duration::from_secs(30 * 60);
const MOST_TEXT: usize = 16_000;

/// Where a conversation stands. Saving replaces the fields that are given and keeps the others.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Handoff {
    /// Where the work stands
    pub summary: Option<String>,
    /// Next steps, in order
    pub next: Option<Vec<String>>,
    /// Open questions; [] clears them
    pub questions: Option<Vec<String>>,
    /// "path:lines why it matters"
    pub files: Option<Vec<String>>,
}
json_column!(Handoff);

#[derive(Clone, Debug, Serialize)]
pub struct Conversation {
    pub id: ConversationId,
    pub name: Option<String>,
    pub live: bool,
    pub started: Time,
    pub saved: Option<Time>,
    pub seen: Time,
    pub last_edit: Option<String>,
    #[serde(flatten)]
    pub handoff: Handoff,
}

impl Conversation {
    pub fn label(&self) -> String {
        self.name.as_ref().map_or_else(|| self.id.to_string(), |name| format!("{} \"{name}\"", self.id))
    }
}

fn conversation(row: &Row) -> rusqlite::Result<Conversation> {
    let (id, name, live, started, saved, seen, last_edit, handoff): (_, _, bool, _, _, Time, _, Option<Handoff>) =
        row.try_into()?;
    let live = live && Time::now().since(seen) < SILENCE;
    Ok(Conversation { id, name, live, started, saved, seen, last_edit, handoff: handoff.unwrap_or_default() })
}

impl Store {
    pub(crate) fn conversations_where(&self, clause: &str, params: impl Params) -> Result<Vec<Conversation>> {
        self.rows(
            &format!("SELECT id, name, live, started, saved, seen, last_edit, handoff FROM conversations {clause}"),
            params,
            conversation,
        )
    }

    /// Those that are live or have saved something, newest first.
    pub fn conversations(&self, most: u32) -> Result<Vec<Conversation>> {
        let clause = "WHERE handoff IS NOT NULL OR name IS NOT NULL OR (live AND seen > ?) ORDER BY seen DESC LIMIT ?";
        self.conversations_where(clause, (Time::now() - SILENCE, most))
    }

    pub(crate) fn live_conversations(&self, most: u32) -> Result<Vec<Conversation>> {
        self.conversations_where("WHERE seen > ? AND live ORDER BY seen DESC LIMIT ?", (Time::now() - SILENCE, most))
    }

    /// Finds a conversation by its id or its name.
    pub fn conversation(&self, name: &str) -> Result<Conversation> {
        let clause = "WHERE id = ? OR name = ? ORDER BY seen DESC LIMIT 1";
        self.conversations_where(clause, (name.parse::<ConversationId>().ok(), name))?.pop().ok_or_else(|| {
            problem(format!("there is no conversation `{name}`"), "`nightloop conversation list` lists them")
        })
    }

    /// The record of Claude Code's `session`, made on first sight. A new one has no news to catch up on.
    pub fn join_conversation(&self, session: &str) -> Result<ConversationId> {
        let sql = "SELECT id FROM conversations WHERE session = ?";
        if let Some(id) = self.value(sql, [session])? {
            return Ok(id);
        }
        self.execute(
            "INSERT OR IGNORE INTO conversations (session, started, seen, news) SELECT ?1, ?2, ?2, coalesce(max(id), 0) FROM news",
            (session, Time::now()),
        )?;
        self.join_conversation(session)
    }

    /// The conversation whose hook last saw this tool call, which is how the MCP server knows its caller.
    pub fn caller(&self, tool_call: &str) -> Result<Option<ConversationId>> {
        self.value("SELECT id FROM conversations WHERE tool_call = ?", [tool_call])
    }

    pub fn save_handoff(&self, id: ConversationId, new: Handoff) -> Result<()> {
        if serde_json::to_string(&new)?.len() > MOST_TEXT {
            return Err(problem(
                "a handoff holds at most 16 KB",
                "keep the conclusions, and point to files for the rest",
            ));
        }
        self.atomically(|| {
            let old = self.conversation(&id.to_string())?.handoff;
            let handoff = Handoff {
                summary: new.summary.or(old.summary),
                next: new.next.or(old.next),
                questions: new.questions.or(old.questions),
                files: new.files.or(old.files),
            };
            let sql = "UPDATE conversations SET handoff = ?1, saved = ?2, seen = ?2, edits = 0 WHERE id = ?3";
            self.execute(sql, (handoff, Time::now(), id)).map(drop)
        })
    }

    pub fn name_conversation(&self, id: ConversationId, name: &str) -> Result<()> {
        self.execute("UPDATE conversations SET name = ? WHERE id = ?", (crate::text::line(name, 80), id)).map(drop)
    }

    /// Copies what `from` has saved into a new conversation, to try another way.
    pub fn fork_conversation(&self, from: &str, name: &str) -> Result<ConversationId> {
        self.atomically(|| {
            let from = self.conversation(from)?;
            if let Ok(other) = self.conversation(name) {
                return Err(problem(format!("{} already has that name", other.id), "choose another"));
            }
            let id = self.join_conversation(&format!("fork of {} as {name} at {}", from.id, Time::now().0))?;
            self.name_conversation(id, name)?;
            self.save_handoff(id, from.handoff)?;
            Ok(id)
        })
    }

    /// Moves what `from` has saved into `into`.
    pub fn merge_conversations(&self, from: &str, into: &str) -> Result<()> {
        self.atomically(|| {
            let (from, into) = (self.conversation(from)?, self.conversation(into)?);
            if from.id == into.id {
                return Err(problem("a conversation cannot be merged into itself", "name two different ones"));
            }
            let both = |ours: Option<Vec<String>>, theirs: Option<Vec<String>>| {
                let mut seen = std::collections::HashSet::new();
                Some(
                    ours.into_iter()
                        .chain(theirs)
                        .flatten()
                        .filter(|line| seen.insert(line.clone()))
                        .collect::<Vec<_>>(),
                )
            };
            let (ours, theirs) = (into.handoff, from.handoff);
            let summary = both(ours.summary.map(|text| vec![text]), theirs.summary.map(|text| vec![text]));
            let merged = Handoff {
                summary: summary.map(|texts| texts.join(" ")),
                next: both(ours.next, theirs.next),
                questions: both(ours.questions, theirs.questions),
                files: both(ours.files, theirs.files),
            };
            self.save_handoff(into.id, merged)?;
            self.forget_conversation(from.id)
        })
    }

    pub fn forget_conversation(&self, id: ConversationId) -> Result<()> {
        self.execute("DELETE FROM news WHERE conversation = ? AND fact IS NOT NULL", [id])?;
        self.execute("DELETE FROM conversations WHERE id = ?", [id]).map(drop)
    }

    /// Tells the other live conversations and agents of a changed fact, at their next tool call.
    pub fn share(&self, from: Option<ConversationId>, fact: &str) -> Result<()> {
        self.announce(from, None, Some(&crate::text::line(fact, 500)))
    }

    pub(super) fn announce(
        &self,
        from: Option<ConversationId>,
        decision: Option<DecisionId>,
        fact: Option<&str>,
    ) -> Result<()> {
        self.execute("UPDATE conversations SET edits = 0 WHERE id = ?", [from])?;
        self.execute("DELETE FROM news WHERE decision = ?", [decision])?;
        let sql = "INSERT INTO news (conversation, decision, fact, at) VALUES (?, ?, ?, ?)";
        self.execute(sql, (from, decision, fact, Time::now())).map(drop)
    }
}
