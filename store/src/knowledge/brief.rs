//! The brief: generated afresh each time, and the same size however much the store holds.

use anyhow::Result;

use super::{Conversation, Decision, SectionState};
use crate::queue::{Filter, Status, Task};
use crate::text::{self, line};
use crate::{ConversationId, Store};

const MOST_BYTES: usize = 6_000;

const HEAD: &str = "# Project brief (nightloop)\nSave as you go with nightloop's tools: `decide` for a choice that \
    should last, `remember` for a rule or trap, `save` for where things stand.\n";

impl Store {
    /// The brief for `reader`, who is left out of the other live conversations.
    pub fn brief(&self, reader: Option<ConversationId>) -> Result<String> {
        let mut saved = self.conversations_where("WHERE saved IS NOT NULL ORDER BY saved DESC LIMIT 3", [])?;
        // After compaction, the reader's own notes matter most.
        let own = self.conversations_where("WHERE id = ? AND saved IS NOT NULL", [reader])?;
        saved.retain(|other| Some(other.id) != reader);
        saved.splice(0..0, own);
        let latest = saved.first().map(|conversation| conversation.handoff.clone()).unwrap_or_default();
        let items = |items: Option<Vec<String>>| items.into_iter().flatten().take(6).map(|item| line(&item, 200));
        let with_status = |status| self.task_page(&Filter { status: Some(status), ..Filter::default() }, 6);
        let titled = |task: &Task| format!("{} {}", task.id, line(&task.spec.title, 120));
        let because = |task: &Task| line(task.reason.as_deref().unwrap_or_default(), 200);

        let mut next: Vec<_> = items(latest.next).collect();
        next.extend(self.ready_tasks(6)?.iter().map(titled));
        let mut open: Vec<_> = items(latest.questions).collect();
        open.extend(
            with_status(Status::Blocked)?.iter().map(|task| format!("{} asks: {}", titled(task), because(task))),
        );
        open.extend(with_status(Status::Failed)?.iter().map(|task| format!("{} failed", titled(task))));
        let mut live: Vec<_> =
            self.live_conversations(6)?.iter().filter(|other| Some(other.id) != reader).filter_map(activity).collect();
        live.extend(with_status(Status::Running)?.iter().map(|task| format!("an agent is on {}", titled(task))));
        live.extend(self.claimed_tasks()?.iter().take(4).map(|task| format!("a person has claimed {}", titled(task))));
        let decisions = self.settled_decisions(0, 40)?.iter().map(Decision::line).collect();

        let mut brief = HEAD.to_owned();
        for (title, lines, share) in [
            ("Where we are", self.whereabouts(&saved)?, 1_300),
            ("Next", next, 900),
            ("Open questions", open, 900),
            ("Files to start from", items(latest.files).collect(), 450),
            ("Going on now", live, 600),
            ("Decisions in force", decisions, MOST_BYTES),
        ] {
            let heading = format!("\n## {title}\n");
            let room = share.min(MOST_BYTES.saturating_sub(brief.len() + heading.len()));
            let lines = text::within(lines.iter().map(|line| format!("- {line}")), room);
            if !lines.is_empty() {
                brief += &format!("{heading}{}\n", lines.join("\n"));
            }
        }
        Ok(brief)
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
            self.sections()?.into_iter().filter(|s| s.state == SectionState::Stale).map(|s| s.name).collect();
        if !stale.is_empty() {
            lines.push(line(&format!("Stale spec sections: {}", text::few(&stale, 3)), 220));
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

fn activity(conversation: &Conversation) -> Option<String> {
    let editing = conversation.last_edit.as_ref().map(|file| format!("last edited {file}"));
    let doing: Vec<_> =
        conversation.handoff.summary.iter().cloned().chain(editing).map(|text| line(&text, 120)).collect();
    (!doing.is_empty()).then(|| format!("conversation {}: {}", conversation.label(), doing.join("; ")))
}
