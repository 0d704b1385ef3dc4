//! Decisions: in force until they are superseded or withdrawn, and never served after that.

use anyhow::Result;
use rusqlite::{Params, Row};
use serde::{Deserialize, Serialize};

use super::words;
use crate::{ConversationId, DecisionId, Store, TaskId, Time, problem, text};

const MOST_TEXT: usize = 8_000;

word_enum!(
    #[derive(Default)]
    Confidence {
        Confirmed = "confirmed",
        Estimated = "estimated",
        #[default]
        Unverified = "unverified",
    }
);

word_enum!(Standing {
    /// Made by a task whose work has not landed.
    Proposed = "proposed",
    Settled = "settled",
    Superseded = "superseded",
    Withdrawn = "withdrawn",
});

/// What was decided, as its author gives it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(description = "")]
pub struct Ruling {
    pub decision: String,
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub confidence: Confidence,
    /// Options turned down, and why
    #[serde(default)]
    pub rejected: Vec<String>,
    /// Id of the decision that this replaces
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<String>,
}
json_column!(Ruling);

impl Ruling {
    /// Saying a decision again adds to it, and takes nothing away.
    fn restated(mut self, again: &Self) -> Self {
        if !again.reason.is_empty() {
            self.reason.clone_from(&again.reason);
        }
        if again.confidence != Confidence::default() {
            self.confidence = again.confidence;
        }
        let more: Vec<_> = again.rejected.iter().filter(|option| !self.rejected.contains(option)).cloned().collect();
        self.rejected.extend(more);
        self
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Author {
    /// Set for a night agent, whose decisions are only proposals until its task lands.
    pub task: Option<TaskId>,
    pub conversation: Option<ConversationId>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Decision {
    pub id: DecisionId,
    #[serde(flatten)]
    pub ruling: Ruling,
    pub standing: Standing,
    pub task: Option<TaskId>,
    pub at: Time,
}

impl Decision {
    /// One line for a prompt or a brief.
    pub fn line(&self) -> String {
        let Ruling { decision, reason, confidence, rejected, .. } = &self.ruling;
        let mut line = self.id.to_string();
        if let (Standing::Proposed, Some(task)) = (self.standing, self.task) {
            line += &format!(" [proposed by {task}, not landed]");
        }
        if *confidence != Confidence::Confirmed {
            line += &format!(" [{confidence}]");
        }
        line += &format!(" {}", text::line(decision, 300));
        if !reason.is_empty() {
            line += &format!(" (why: {})", text::line(reason, 200));
        }
        if !rejected.is_empty() {
            line += &format!(" (rejected: {})", text::line(&rejected.join("; "), 200));
        }
        line
    }
}

fn decision(row: &Row) -> rusqlite::Result<Decision> {
    Ok(Decision { id: row.get(0)?, ruling: row.get(1)?, standing: row.get(2)?, task: row.get(3)?, at: row.get(4)? })
}

impl Store {
    pub(crate) fn decisions_where(&self, clause: &str, params: impl Params) -> Result<Vec<Decision>> {
        self.rows(&format!("SELECT id, decision, standing, task, at FROM decisions {clause}"), params, decision)
    }

    pub fn decision(&self, id: DecisionId) -> Result<Decision> {
        let found = self.decisions_where("WHERE id = ?", [id])?.pop();
        found.ok_or_else(|| problem(format!("there is no decision {id}"), "`nightloop decisions --all` lists them"))
    }

    pub fn all_decisions(&self) -> Result<Vec<Decision>> {
        self.decisions_where("ORDER BY id", [])
    }

    /// The decisions in force, newest first.
    pub fn settled_decisions(&self, offset: u32, most: u32) -> Result<Vec<Decision>> {
        self.decisions_where("WHERE standing = 'settled' ORDER BY id DESC LIMIT ? OFFSET ?", (most, offset))
    }

    pub fn decisions_of(&self, task: TaskId) -> Result<Vec<Decision>> {
        self.decisions_where("WHERE task = ? AND standing IN ('proposed', 'settled') ORDER BY id", [task])
    }

    pub fn search_decisions(&self, query: &str, most: u32) -> Result<Vec<Decision>> {
        let ids = self.ranked("decision_words", &words::terms(query), most)?;
        ids.into_iter().map(|id| self.decision(DecisionId(id))).collect()
    }

    /// The decisions in force that `text` is about, best first.
    pub(crate) fn decisions_about(&self, text: &str) -> Result<Vec<Decision>> {
        let query = words::terms(text);
        let fits = |made: &Decision| {
            made.ruling.rejected.iter().chain([&made.ruling.decision]).any(|said| words::fits(&query, said))
        };
        Ok(self.search_decisions(text, 6)?.into_iter().filter(fits).collect())
    }

    pub(crate) fn count_settled_decisions(&self) -> Result<usize> {
        Ok(self.value::<u32>("SELECT count(*) FROM decisions WHERE standing = 'settled'", [])?.unwrap_or_default()
            as usize)
    }

    /// What an agent should know, most relevant first: what `near` tasks decided, then what is about
    /// `subject`, then what running tasks propose, then the newest.
    pub fn decisions_for(&self, near: &[TaskId], subject: &str, bytes: usize) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for task in near.iter().take(20) {
            found.extend(self.decisions_of(*task)?);
        }
        found.extend(self.search_decisions(subject, 12)?);
        found.extend(self.decisions_where(
            "WHERE standing = 'proposed' AND task IN (SELECT id FROM tasks WHERE status = 'running') ORDER BY id DESC LIMIT 20",
            [],
        )?);
        found.extend(self.settled_decisions(0, 12)?);
        // A proposed correction hides what it corrects, so that the two are never side by side.
        let mut seen: std::collections::HashSet<DecisionId> =
            found.iter().filter_map(|found| found.ruling.supersedes.as_ref()?.parse().ok()).collect();
        Ok(text::within(found.iter().filter(|found| seen.insert(found.id)).map(Decision::line), bytes))
    }

    pub fn decide(&self, ruling: &Ruling, author: Author) -> Result<DecisionId> {
        check(ruling)?;
        self.atomically(|| {
            let replaced = ruling.supersedes.as_deref().map(|id| self.decision(id.parse()?)).transpose()?;
            let sql = "SELECT id FROM decisions WHERE supersedes = ? AND standing IN ('settled', 'superseded')";
            if let Some(old) = &replaced
                && let Some(newer) = self.value::<DecisionId>(sql, [old.id])?
            {
                return Err(problem(format!("{} was already replaced by {newer}", old.id), "supersede that one"));
            }
            let mut same = self.search_decisions(&ruling.decision, 10)?;
            same.extend(author.task.map(|task| self.decisions_of(task)).transpose()?.unwrap_or_default());
            let is_same = |old: &&Decision| {
                old.ruling.decision == ruling.decision && (old.task == author.task || old.ruling == *ruling)
            };
            if let Some(old) = same.iter().find(is_same).filter(|_| replaced.is_none()) {
                self.edit_decision(old.id, &old.ruling.clone().restated(ruling), author)?;
                return Ok(old.id);
            }
            let id = DecisionId(self.insert(
                "INSERT INTO decisions (decision, standing, task, supersedes, at) VALUES (?, 'proposed', ?, ?, ?)",
                (ruling, author.task, replaced.as_ref().map(|old| old.id), Time::now()),
            )?);
            match (author.task, replaced) {
                (None, _) => self.settle(id)?,
                (Some(task), Some(old)) if old.task == Some(task) => self.stand(old.id, Standing::Superseded)?,
                _ => {}
            }
            self.announce(author.conversation, Some(id), None)?;
            Ok(id)
        })
    }

    pub fn edit_decision(&self, id: DecisionId, ruling: &Ruling, author: Author) -> Result<()> {
        check(ruling)?;
        self.atomically(|| {
            let old = self.decision(id)?;
            if old.ruling == *ruling {
                return Ok(());
            }
            self.execute("UPDATE decisions SET decision = ? WHERE id = ?", (ruling, id))?;
            self.stand(id, old.standing)?;
            self.announce(author.conversation, Some(id), None)
        })
    }

    pub fn forget_decision(&self, id: DecisionId) -> Result<()> {
        self.atomically(|| {
            self.stand(id, Standing::Withdrawn)?;
            self.share(None, &format!("Decision {id} no longer holds."))?;
            self.execute("DELETE FROM decisions WHERE id = ?", [id]).map(drop)
        })
    }

    pub(crate) fn settle_decisions(&self, task: TaskId) -> Result<()> {
        self.decisions_of(task)?.iter().try_for_each(|decision| self.settle(decision.id))
    }

    /// Takes back all that a task decided, and puts what that had replaced back in force.
    pub(crate) fn withdraw_decisions(&self, task: TaskId) -> Result<()> {
        for decision in self.decisions_of(task)? {
            self.stand(decision.id, Standing::Withdrawn)?;
            if let Some(old) = self.predecessor(decision.id)?.filter(|old| old.task != Some(task))
                && decision.standing == Standing::Settled
                && old.standing == Standing::Superseded
            {
                self.stand(old.id, Standing::Settled)?;
            }
        }
        Ok(())
    }

    pub(crate) fn withdraw_proposals(&self, task: TaskId) -> Result<()> {
        let sql = "UPDATE decisions SET standing = 'withdrawn' WHERE task = ? AND standing = 'proposed'";
        self.execute(sql, [task]).map(drop)
    }

    fn settle(&self, id: DecisionId) -> Result<()> {
        self.stand(id, Standing::Settled)?;
        self.predecessor(id)?.map_or(Ok(()), |old| self.stand(old.id, Standing::Superseded))
    }

    fn predecessor(&self, id: DecisionId) -> Result<Option<Decision>> {
        Ok(self.decisions_where("WHERE id = (SELECT supersedes FROM decisions WHERE id = ?)", [id])?.pop())
    }

    /// Only decisions in force are indexed, so a search cannot serve any other.
    pub(crate) fn stand(&self, id: DecisionId, standing: Standing) -> Result<()> {
        let Ruling { decision, reason, rejected, .. } = self.decision(id)?.ruling;
        self.execute("UPDATE decisions SET standing = ? WHERE id = ?", (standing, id))?;
        self.execute("DELETE FROM decision_words WHERE rowid = ?", [id])?;
        if standing == Standing::Settled {
            let words = words::indexed(&format!("{decision} {reason} {}", rejected.join(" ")));
            self.execute("INSERT INTO decision_words (rowid, words) VALUES (?, ?)", (id, words))?;
        }
        Ok(())
    }
}

fn check(ruling: &Ruling) -> Result<()> {
    let size = ruling.decision.len() + ruling.reason.len() + ruling.rejected.concat().len();
    if ruling.decision.trim().is_empty() || size > MOST_TEXT {
        return Err(problem("a decision must have text, and at most 8 KB", "say it in a sentence or two"));
    }
    Ok(())
}
