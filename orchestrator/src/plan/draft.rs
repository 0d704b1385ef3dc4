//! Has the planner turn a goal or a spec into tasks, which the user sees before they are added.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use prompts::{Plan, PlannedTask, Prompt};
use store::backlog::{Backlog, Item, outline};
use store::queue::{Spec, Status};
use store::{TaskId, problem, text};

use super::planner::{ask, estimate, files};
use crate::Project;
use crate::agent::{Account, Crew};
use crate::work::{Use, Watch, Workshop};

/// Outside the pool, so that drafting works beside a live run.
const WORKTREE: u32 = 198;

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
    let open = project.store.open_tasks()?.into_iter().rev().filter(|task| !task.status.is_closed());
    let queued = text::within(open.map(|task| format!("{} {}", task.id, text::line(&task.spec.title, 120))), 6_000);
    let decisions = project.store.decisions_for(&[], &words, 3_000)?;
    let plan = Plan { decisions, queued, goal: words, anchors, ..Plan::default() };
    let workshop = Rc::new(Workshop::open(project.clone(), settings).await?);
    let tip = match project.repo.tips().pop() {
        Some(tip) => tip,
        None => crate::land::Branch::follow(&workshop, WORKTREE, Use::Agent).await?.tip,
    };
    let (allowance, watch) = (workshop.settings.limits.task_budget, Watch::unwatched(&project));
    let tasks = ask(&Crew::new(workshop.clone()).await?, Prompt::Draft(&plan), WORKTREE, &tip, allowance, &watch).await;
    workshop.discard(&crate::git::Worktree::at(&project, WORKTREE))?;
    let prompts::PlannerReport { mut tasks } = tasks?;
    for task in &mut tasks {
        // An anchor that the planner made up is left out of the draft, so that all it shows will be linked.
        let anchors =
            task.sections.iter().map(|section| outline::anchor(section.rsplit('#').next().unwrap_or(section)));
        task.sections = anchors.filter(|anchor| plan.anchors.contains(anchor)).collect();
    }
    Ok(Draft { spec, tasks })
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
                    crate::spec::link(
                        project,
                        &format!("{}#{anchor}", project.repo.root.join(spec).display()),
                        &[*id],
                        None,
                    )?;
                }
            }
            Ok(ids)
        })
    }
}
