//! What becomes of a task that leaves the loop without landing, and of those that wait for a condition.

use anyhow::Result;
use prompts::{Blocker, DeveloperReport};
use store::ledger::Gate;
use store::queue::{Condition, Filing, Filter, NoteKind, Spec, Status, Task};
use store::{RunId, Store, TaskId, Time, text};

use crate::git::task_ref;
use crate::schedule::Ending;
use crate::work::{Site, Use, Watch, end_conversation};

const MOST_BLOCKERS: usize = 3;

/// Stores the ending, and returns the task as it now is.
pub fn conclude(store: &Store, run: RunId, id: TaskId, ending: Ending) -> Result<Task> {
    store.change_queue(|| {
        end_conversation(store, id)?;
        match ending {
            Ending::Blocked(report) => block(store, run, id, report)?,
            Ending::Failed { cause, evidence } => {
                store.set_status(id, Status::Failed, Some(format!("{cause}\n{evidence}").trim()))?;
                store.note(id, NoteKind::Attempt, &format!("An earlier attempt failed: {cause}."))?;
                let notes = format!("{id} failed: {cause}. Its last attempt is on {}. `nightloop retry {id}` tries again.\n\n{evidence}", task_ref(id));
                let title = format!("Find out why {id} failed: {}", store.task(id)?.spec.title);
                store.file_task(Filing::Failure, run, Some(id), Spec { notes, ..Spec::titled(title) })?;
            }
        }
        store.task(id)
    })
}

/// Each blocker becomes a prerequisite if an agent can remove it, and otherwise a question.
fn block(store: &Store, run: RunId, id: TaskId, report: DeveloperReport) -> Result<()> {
    let (mut questions, mut filed, waited_for) = (Vec::new(), Vec::new(), store.task(id)?.after);
    for Blocker { title, detail, needs_human } in &report.blockers {
        let asked = text::clip(format!("{title}\n{detail}").trim(), 2_000).into_owned();
        if *needs_human || title.trim().is_empty() || filed.len() >= MOST_BLOCKERS {
            questions.push(asked);
            continue;
        }
        let notes = format!("{}\n\nThis blocks {id}: {}", text::clip(detail, 8_000), store.task(id)?.spec.title);
        match store
            .file_task(Filing::Blocker, run, Some(id), Spec { notes, ..Spec::titled(text::line(title, 300)) })?
            .id()
        {
            Some(other) if store.task(other)?.status.is_closed() || waited_for.contains(&other) => {
                questions.push(format!("{asked}\n{other} was for this, and did not help."))
            }
            Some(other) if !store.would_cycle(id, other)? => {
                store.depend(id, other)?;
                filed.push(other);
            }
            _ => questions.push(format!("{asked}\nThe run may not file another task for this.")),
        }
    }
    if !filed.is_empty() {
        store.note(
            id,
            NoteKind::Attempt,
            &format!("An earlier attempt stopped for {}: {}", text::list(&filed), text::line(&report.summary, 1_000)),
        )?;
    } else if questions.is_empty() {
        questions.push(text::clip(&report.summary, 2_000).into());
    }
    match questions.len() {
        0 => store.set_status(id, Status::Todo, None),
        _ => store.set_status(id, Status::Blocked, Some(&questions.join("\n\n"))),
    }
}

fn condition(task: &Task) -> Option<Condition<'_>> {
    task.spec.when.as_deref().filter(|_| task.status == Status::Held).map(Condition::read)
}

pub fn waits_for_command(task: &Task) -> bool {
    matches!(condition(task), Some(Condition::Command(_)))
}

/// Frees the held tasks whose date has come, or whose command succeeds in the gate worktree `number`.
pub async fn release_held(site: &Site, number: u32, watch: &Watch) -> Result<()> {
    let (workshop, project, tip) = (&site.workshop, &site.workshop.project, site.tip());
    for task in project.store.task_page(&Filter { status: Some(Status::Held), ..Filter::default() }, u32::MAX)? {
        let is_met = match condition(&task) {
            Some(Condition::Date(date)) => date <= Time::now(),
            Some(Condition::Command(command)) => {
                let worktree = workshop.furnish(number, Use::Gate, &tip, &project.repo.tree(&tip)?).await?;
                workshop.run(&worktree, Use::Gate, &Gate::new("condition", command), watch).await?.is_none()
            }
            _ => false,
        };
        if is_met {
            project.store.retry(task.id)?;
        }
    }
    Ok(())
}
