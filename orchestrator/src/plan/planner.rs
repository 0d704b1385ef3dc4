//! The planner: one read-only agent call that fills in what a backlog leaves out, or drafts one from a goal.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use prompts::{Plan, PlannedTask, PlannerReport, Prompt, Unplanned};
use store::backlog::{Backlog, Item, outline};
use store::queue::{Guess, Origin, Spec, Status, Task};
use store::{Minutes, TaskId, Usd, problem, text};

use super::{Guesser, Queue};
use crate::Project;
use crate::agent::{Account, Call, Conversation, Crew, Reply};
use crate::git::Commit;
use crate::work::{Use, Watch, Workshop};

/// In one call. The rest are asked about in later runs.
const MOST_TASKS: usize = 80;
/// Outside the pool, so that drafting works beside a live run.
const WORKTREE: u32 = 198;

pub(crate) fn unplanned(queue: &Queue) -> Vec<&Task> {
    let is_new = |task: &&Task| task.guess.as_ref().is_none_or(|guess| guess.about != text::digest(task.spec.prose()));
    let is_ours =
        |task: &&Task| matches!(task.origin, Origin::Run { kind, .. } if kind != store::queue::Filing::FollowUp);
    queue
        .undeclared()
        .filter(|task| task.status == Status::Todo && !is_ours(task))
        .filter(is_new)
        .take(MOST_TASKS)
        .collect()
}

async fn ask(
    crew: &Crew,
    prompt: Prompt<'_>,
    worktree: u32,
    tip: &Commit,
    allowance: Usd,
    watch: &Watch,
) -> Result<Vec<PlannedTask>> {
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
        Reply::Report(report) => return Ok(serde_json::from_value::<PlannerReport>(report)?.tasks),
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
    let answers =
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

fn files(task: &PlannedTask) -> Vec<String> {
    task.files.iter().filter_map(|file| store::glob::tidy(file).ok()).take(50).collect()
}

fn estimate(task: &PlannedTask) -> Option<Minutes> {
    task.estimate_minutes.filter(|minutes| (1.0..=Minutes::MOST.0).contains(minutes)).map(Minutes)
}

/// Tasks that the planner proposes. Nothing is in the queue until [`Draft::add`].
#[derive(serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    /// The spec that it was drafted from.
    pub spec: Option<String>,
    pub tasks: Vec<PlannedTask>,
}

/// `goal` is words, or the path of a Markdown file.
pub async fn draft(project: Rc<Project>, goal: &str) -> Result<Draft> {
    let settings = project.settings()?;
    Account::check(&project, &settings).await?;
    let is_file = Path::new(goal).is_file() || (goal.ends_with(".md") && !goal.contains(' '));
    let words = if is_file { text::read(Path::new(goal))? } else { goal.into() };
    if words.trim().is_empty() || words.len() > 200_000 {
        return Err(problem("the goal is empty, or over 200 KB", "say what to build in a sentence, or split the spec"));
    }
    let spec = is_file.then(|| crate::spec::path_in(&project, goal).ok()).flatten();
    let anchors = outline::parts(&words).into_iter().map(|part| part.anchor).filter(|_| spec.is_some()).collect();
    let plan =
        Plan { decisions: project.store.decisions_for(&[], &words, 3_000)?, goal: words, anchors, ..Plan::default() };
    let workshop = Rc::new(Workshop::open(project.clone(), settings).await?);
    let tip = match project.repo.tips().pop() {
        Some(tip) => tip,
        None => crate::land::Branch::follow(&workshop, WORKTREE, Use::Agent).await?.tip,
    };
    let (allowance, watch) = (workshop.settings.limits.task_budget, Watch::unwatched(&project));
    let tasks = ask(&Crew::new(workshop.clone()).await?, Prompt::Draft(&plan), WORKTREE, &tip, allowance, &watch).await;
    workshop.discard(&crate::git::Worktree::at(&project, WORKTREE))?;
    Ok(Draft { spec, tasks: tasks? })
}

impl Draft {
    pub fn add(&self, project: &Project) -> Result<Vec<TaskId>> {
        let item = |task: &PlannedTask| Item {
            key: Some(task.id.clone()).filter(|key| !key.is_empty()),
            after: task.after.clone(),
            spec: Spec {
                notes: task.notes.clone(),
                criteria: task.criteria.clone(),
                files: files(task),
                estimate_minutes: estimate(task),
                ..Spec::titled(&task.title)
            },
            ..Item::default()
        };
        let source = format!("draft {}", text::digest(serde_json::to_string(self)?));
        let backlog = Backlog {
            source,
            strict: true,
            partial: true,
            items: self.tasks.iter().map(item).collect(),
            ..Backlog::default()
        };
        project.store.atomically(|| {
            let ids = project.store.import(backlog, &project.repo.root)?.tasks;
            for (id, task) in ids.iter().zip(&self.tasks) {
                if let Some(question) = task.question.as_ref().filter(|question| !question.trim().is_empty()) {
                    project.store.set_status(*id, Status::Blocked, Some(question))?;
                }
                for (spec, anchor) in
                    self.spec.iter().flat_map(|spec| task.sections.iter().map(move |anchor| (spec, anchor)))
                {
                    // An anchor that the planner made up links nothing.
                    let _ = crate::spec::link(
                        project,
                        &format!("{spec}#{}", anchor.rsplit('#').next().unwrap_or(anchor)),
                        &[*id],
                        None,
                    );
                }
            }
            Ok(ids)
        })
    }
}
