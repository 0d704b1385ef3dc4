//! What an agent is told of its task. Each part has a budget, so prompts do not grow with the project.

use anyhow::Result;
use prompts::{Brief, SectionText};
use store::Minutes;
use store::glob::Glob;
use store::knowledge::Section;
use store::queue::{NoteKind, Task};
use store::text::{clip, line, within};

use super::Site;
use crate::spec::View;

const NOTES_BYTES: usize = 24_000;
const CRITERIA_BYTES: usize = 16_000;
const HISTORY_BYTES: usize = 8_000;
const PREREQUISITE_BYTES: usize = 2_500;
const DECISION_BYTES: usize = 3_000;
const SECTION_BYTES: usize = 12_000;

/// Past this, a full run by every developer costs more than the rounds that it saves.
const SLOW_GATE: Minutes = Minutes(3.0);

impl Site {
    /// `files` are those that the task is known to touch; `edited` gives a section as the task has changed it.
    pub(super) fn brief(
        &self,
        task: &Task,
        session: &str,
        files: &[String],
        edited: impl Fn(&Section) -> Option<String>,
    ) -> Result<Brief> {
        let (project, spec) = (&self.workshop.project, &task.spec);
        let store = &project.store;
        let mut prerequisites = Vec::new();
        for id in task.after.iter().rev().take(20) {
            let unlanded = || {
                Ok::<_, anyhow::Error>(
                    store.progress::<crate::schedule::Progress>(*id)?.map(|progress| progress.summary),
                )
            };
            if let Some(summary) = store.landing_of(*id)?.map_or_else(unlanded, |landing| Ok(Some(landing.summary)))? {
                prerequisites.push(format!(
                    "{id} {}: {}",
                    line(&store.task(*id)?.spec.title, 120),
                    line(&summary, 500)
                ));
            }
        }
        let notes = store.notes(task.id)?.into_iter().rev().filter(|note| note.kind != NoteKind::Remark);
        let mut history = within(notes.map(|note| clip(&note.text, 4_000).into()), HISTORY_BYTES);
        history.reverse();

        let guessed = task.guess.iter().flat_map(|guess| &guess.files).filter(|_| spec.files.is_empty());
        let expected: Vec<String> = spec.files.iter().chain(guessed).cloned().collect();
        let places: Vec<String> =
            files.iter().cloned().chain(expected.iter().map(|file| Glob::new(file).prefix().into())).collect();
        let subject = format!("{} {} {}", spec.title, places.join(" "), clip(&spec.prose(), 1_500));
        let conversation = store.join_conversation(session)?;
        store.catch_up(conversation)?;

        let (sections, view) = (store.sections_of(task.id)?, View::of(project));
        let text = |section: &Section| {
            let text = edited(section).or_else(|| view.text(&section.name))?;
            Some(SectionText { name: section.name.clone(), text: clip(&text, SECTION_BYTES / sections.len()).into() })
        };
        Ok(Brief {
            id: task.id,
            title: spec.title.clone(),
            notes: clip(&spec.notes, NOTES_BYTES).into(),
            criteria: within(spec.criteria.iter().map(|criterion| clip(criterion, 4_000).into()), CRITERIA_BYTES),
            files: within(expected, 1_500),
            history,
            prerequisites: within(prerequisites, PREREQUISITE_BYTES),
            decisions: store.decisions_for(&[&[task.id], &task.after[..]].concat(), &subject, DECISION_BYTES)?,
            memories: store.serve_memories(conversation, store.memories_for(&spec.prose(), &places)?)?,
            sections: sections.iter().filter_map(text).collect(),
            gates: self.recipe.borrow().gates.clone(),
            gates_are_slow: store.pace()?.gate > SLOW_GATE,
        })
    }
}
