//! The planner: one read-only agent call that fills in what a backlog leaves out.

use std::sync::LazyLock;

use anyhow::Result;
use prompts::{Plan, PlannedTask, PlannerReport, Prompt, Unplanned};
use regex::Regex;
use store::queue::{Guess, Origin, Status, Task};
use store::{Minutes, Usd, text};

use super::{Guesser, Queue};
use crate::agent::{Call, Conversation, Crew, Reply};
use crate::git::Commit;
use crate::work::{Use, Watch};

/// In one call. The rest are asked about in later runs.
const MOST_TASKS: usize = 80;
/// Words of a task that may do what cannot be undone.
static DRASTIC: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(?:deploy|publish|releas|prod|delet|drop|purg|wip|destroy|truncat|pay|send)|배포|삭제|デプロイ|削除|公開").unwrap()
});

pub(crate) fn unplanned(queue: &Queue) -> Vec<&Task> {
    let is_new = |task: &&Task| task.guess.as_ref().is_none_or(|guess| guess.about != text::digest(task.spec.prose()));
    let is_ours =
        |task: &&Task| matches!(task.origin, Origin::Run { kind, .. } if kind != store::queue::Filing::FollowUp);
    let mut tasks: Vec<_> =
        queue.undeclared().filter(|task| task.status == Status::Todo && !is_ours(task)).filter(is_new).collect();
    if tasks.len() > MOST_TASKS {
        // Those that most need a question must not be the ones left out.
        tasks.sort_by_cached_key(|task| !DRASTIC.is_match(&task.spec.title));
        tasks.truncate(MOST_TASKS);
        tasks.sort_by_key(|task| (task.position, task.id));
    }
    tasks
}

pub(super) async fn ask<Report: serde::de::DeserializeOwned>(
    crew: &Crew,
    prompt: Prompt<'_>,
    worktree: u32,
    tip: &Commit,
    allowance: Usd,
    watch: &Watch,
) -> Result<Report> {
    let workshop = &crew.workshop;
    let call = Call {
        prompt,
        task: None,
        model: &workshop.settings.models.planner,
        worktree: &workshop.furnish(worktree, Use::Agent, tip, &workshop.project.repo.tree(tip)?).await?,
        conversation: &mut Conversation::new(),
        allowance,
        on_report: &|_| Ok(()),
    };
    let why = match crew.call(call, watch).await? {
        Reply::Report(report) => return Ok(serde_json::from_value(report)?),
        Reply::Limited(until) => format!("the usage limit is reached, until {until}"),
        Reply::NoReport(why)
        | Reply::DeadEnd(why)
        | Reply::Stalled(why)
        | Reply::Unavailable(why)
        | Reply::Fatal(why)
        | Reply::UnknownModel(why) => why,
        Reply::NoConversation | Reply::Interrupted => "it was interrupted".into(),
    };
    anyhow::bail!("the planner gave no answer: {why}")
}

/// Asks about `tasks`, and stores the answer. Those that it has a question about are blocked.
pub(crate) async fn fill_in(
    crew: &Crew,
    tasks: &[&Task],
    guesser: &Guesser,
    tip: &Commit,
    allowance: Usd,
    watch: &Watch,
) -> Result<()> {
    let describe = |task: &&Task| Unplanned {
        id: task.id,
        title: task.spec.title.clone(),
        notes: text::clip(format!("{}\n{}", task.spec.notes, task.spec.criteria.join("\n")).trim(), 800).into(),
        after: task.after.iter().copied().take(10).collect(),
        likely_files: guesser.guess(&task.spec),
    };
    let plan = Plan { tasks: tasks.iter().map(describe).collect(), ..Plan::default() };
    let PlannerReport { tasks: answers } =
        ask(crew, Prompt::Plan(&plan), crew.workshop.settings.first_agent_worktree(), tip, allowance, watch).await?;
    let store = &crew.workshop.project.store;
    store.change_queue(|| {
        for task in tasks {
            let is_about =
                |answer: &&PlannedTask| answer.id == task.id.to_string() || Some(&answer.id) == task.key.as_ref();
            let answer = answers.iter().find(is_about).cloned().unwrap_or_default();
            let question = answer
                .question
                .as_ref()
                .map(|question| text::line(question, 1_000))
                .filter(|question| !question.is_empty());
            if let Some(question) = &question {
                store.set_status(task.id, Status::Blocked, Some(question))?;
            }
            store.set_guess(
                task.id,
                &Guess {
                    about: text::digest(task.spec.prose()),
                    files: files(&answer),
                    estimate_minutes: estimate(&answer),
                    question,
                },
            )?;
            // A dependency that is unknown, or would close a cycle, is refused and so left out.
            answer.after.iter().filter_map(|id| id.parse().ok()).for_each(|id| drop(store.depend(task.id, id)));
        }
        Ok(())
    })
}

pub(super) fn files(task: &PlannedTask) -> Vec<String> {
    task.files.iter().filter_map(|file| store::glob::tidy(file).ok()).take(50).collect()
}

pub(super) fn estimate(task: &PlannedTask) -> Option<Minutes> {
    task.estimate_minutes.filter(|minutes| (1.0..=Minutes::MOST.0).contains(minutes)).map(Minutes)
}
