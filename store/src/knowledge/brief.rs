//! The brief: generated afresh each time, and the same size however much the store holds.

use anyhow::Result;

use super::{Conversation, Decision, Handoff, Section};
use crate::queue::{Filter, Status, Task};
use crate::text::{self, line};
use crate::{ConversationId, Store};

/// Leaves room under 6,000 for the last line.
const MOST_BYTES: usize = 5_930;

const HEAD: &str = "# Project brief (nightloop)\nSave as you go with nightloop's tools: `decide` for a choice that \
    should last, `remember` for a rule or trap, `save` for where things stand.\n";

impl Store {
    /// The brief for `reader`, who is left out of the other live conversations.
    pub fn brief(&self, reader: Option<ConversationId>) -> Result<String> {
        self.brief_and_its_decisions(reader).map(|(brief, _)| brief)
    }

    pub(super) fn brief_and_its_decisions(&self, reader: Option<ConversationId>) -> Result<(String, Vec<Decision>)> {
        let mut saved = self.conversations_where("WHERE saved IS NOT NULL ORDER BY saved DESC LIMIT 3", [])?;
        // After compaction, the reader's own notes matter most.
        let own = self.conversations_where("WHERE id = ? AND saved IS NOT NULL", [reader])?;
        saved.retain(|other| Some(other.id) != reader);
        saved.splice(0..0, own);
        let with_status = |status| self.task_page(&Filter { status: Some(status), ..Filter::default() }, 6);
        let titled = |task: &Task| format!("{} {}", task.id, line(&task.spec.title, 120));
        let because = |task: &Task| line(task.reason.as_deref().unwrap_or_default(), 200);

        let mut next = current(&saved, |handoff| &handoff.next);
        next.extend(self.ready_tasks(6)?.iter().map(titled));
        let mut open = current(&saved, |handoff| &handoff.questions);
        open.extend(
            with_status(Status::Blocked)?.iter().map(|task| format!("{} asks: {}", titled(task), because(task))),
        );
        open.extend(with_status(Status::Failed)?.iter().map(|task| format!("{} failed", titled(task))));
        let mut live: Vec<_> =
            self.live_conversations(6)?.iter().filter(|other| Some(other.id) != reader).filter_map(activity).collect();
        live.extend(with_status(Status::Running)?.iter().map(|task| format!("an agent is on {}", titled(task))));
        live.extend(self.claimed_tasks()?.iter().take(4).map(|task| format!("a person has claimed {}", titled(task))));

        let mut brief = HEAD.to_owned();
        for (title, lines, share) in [
            ("Where we are", self.whereabouts(&saved)?, 1_300),
            ("Next", next, 900),
            ("Open questions", open, 900),
            ("Files to start from", current(&saved, |handoff| &handoff.files), 450),
            ("Going on now", live, 600),
        ] {
            append(&mut brief, title, lines, share);
        }
        let mut decisions = self.settled_decisions(0, 40)?;
        let shown =
            append(&mut brief, "Decisions in force", decisions.iter().map(Decision::line).collect(), MOST_BYTES);
        decisions.truncate(shown);
        match self.count_settled_decisions()?.saturating_sub(shown) {
            0 => {}
            older => brief += &format!("- {older} older ones: `search` before you propose a design.\n"),
        }
        Ok((brief, decisions))
    }

    fn whereabouts(&self, saved: &[Conversation]) -> Result<Vec<String>> {
        let counts = self.task_counts()?;
        let mut lines = vec![match counts.len() {
            0 => "The queue is empty.".into(),
            _ => format!("Tasks: {}.", text::list(counts.iter().map(|(status, count)| format!("{count} {status}")))),
        }];
        if let Some(run) = self.last_run()? {
            let (landed, _) = self.run_totals(run.id)?;
            lines.push(format!(
                "Last run: {}, landed {} on {}.",
                run.started,
                text::count(landed, "task"),
                line(&run.branch, 80)
            ));
        }
        let stale: Vec<_> =
            self.sections()?.into_iter().filter(Section::has_drifted).map(|section| section.name).collect();
        if !stale.is_empty() {
            lines.push(line(&format!("Spec sections that are stale or need a fix: {}", text::few(&stale, 3)), 220));
        }
        for (place, conversation) in saved.iter().enumerate() {
            if let Some(summary) = &conversation.handoff.summary {
                let summary = line(summary, if place == 0 { 600 } else { 160 });
                lines.push(format!("{} ({}): {summary}", conversation.label(), conversation.seen));
            }
        }
        Ok(lines)
    }
}

/// Adds as many of `lines` as fit in `share` bytes, and returns how many that was.
fn append(brief: &mut String, title: &str, lines: Vec<String>, share: usize) -> usize {
    let heading = format!("\n## {title}\n");
    let room = share.min(MOST_BYTES.saturating_sub(brief.len() + heading.len()));
    let lines = text::within(lines.iter().map(|line| format!("- {line}")), room);
    if !lines.is_empty() {
        *brief += &format!("{heading}{}\n", lines.join("\n"));
    }
    lines.len()
}

/// One list of the handoffs. A conversation's list replaces those that it could read when it started, but not
/// those of conversations that ran beside it.
fn current(saved: &[Conversation], list: impl Fn(&Handoff) -> &Option<Vec<String>>) -> Vec<String> {
    let having: Vec<&Conversation> = saved.iter().filter(|one| list(&one.handoff).is_some()).collect();
    let is_replaced = |one: &Conversation| having.iter().any(|later| Some(later.started) > one.saved);
    let standing: Vec<_> = having.iter().filter(|one| !is_replaced(one)).collect();
    let mut lines = Vec::new();
    for one in &standing {
        let from = if standing.len() > 1 { format!(" ({})", one.id) } else { String::new() };
        lines.extend(list(&one.handoff).iter().flatten().take(6 / standing.len()).map(|item| line(item, 200) + &from));
    }
    lines
}

fn activity(conversation: &Conversation) -> Option<String> {
    let editing = conversation.last_edit.as_ref().map(|file| format!("last edited {file}"));
    let doing: Vec<_> =
        conversation.handoff.summary.iter().cloned().chain(editing).map(|text| line(&text, 120)).collect();
    (!doing.is_empty()).then(|| format!("conversation {}: {}", conversation.label(), doing.join("; ")))
}
