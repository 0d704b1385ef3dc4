//! All about one task: its rounds, its change, its logs, and whether it can be called done.

use anyhow::Result;
use serde::Serialize;
use store::knowledge::{Decision, Section, SectionState};
use store::ledger::{JobRecord, Landing};
use store::queue::{Note, Status, Task};
use store::{JobId, Minutes, TaskId, Usd, problem};

use crate::Project;
use crate::git::task_ref;
use crate::schedule::{Progress, Stage};

#[derive(Serialize)]
pub struct Story {
    #[serde(flatten)]
    pub task: Task,
    pub stage: Option<Stage>,
    /// The ref of its last attempt, until it lands.
    #[serde(rename = "ref")]
    pub attempt: Option<String>,
    pub landing: Option<Landing>,
    pub history: Vec<Note>,
    pub jobs: Vec<JobRecord>,
    pub decisions: Vec<Decision>,
    pub sections: Vec<Section>,
    pub expected_agent_minutes: Minutes,
    pub cost_usd: Usd,
    /// Why it cannot be called done; empty if it can.
    pub doubts: Vec<String>,
}

pub fn story(project: &Project, id: TaskId) -> Result<Story> {
    let store = &project.store;
    let (task, landing, jobs, progress) =
        (store.task(id)?, store.landing_of(id)?, store.jobs_of(id)?, store.progress::<Progress>(id)?);
    if !store.sections_of(id)?.is_empty() {
        crate::spec::refresh(project)?;
    }
    let sections = store.sections_of(id)?;
    let mut doubts = Vec::new();
    match &landing {
        _ if task.status != Status::Done => doubts.push(format!("it is {}", task.status)),
        None => doubts.push("it was marked done outside a run, so no gate or review has seen it".into()),
        Some(landing) => {
            doubts.extend(
                (landing.verdict.is_none() && !task.spec.criteria.is_empty())
                    .then(|| "no reviewer has judged its criteria".into()),
            );
            let is_late = |criterion: &&String| !landing.criteria.contains(&store::text::digest(criterion));
            doubts.extend(
                task.spec
                    .criteria
                    .iter()
                    .filter(is_late)
                    .map(|criterion| format!("added after it landed: {criterion}")),
            );
            doubts.extend(crate::gate::is_untested(&landing.warnings).then(|| "no test covers it".into()));
        }
    }
    let unmet = progress.iter().flat_map(|progress| &progress.review).flat_map(|(_, review)| &review.unmet_criteria);
    doubts.extend(unmet.map(|criterion| format!("not met: {criterion}")));
    doubts.extend(
        sections
            .iter()
            .filter(|section| section.state != SectionState::Verified)
            .map(|section| format!("{} is {}", section.name, section.state)),
    );
    Ok(Story {
        stage: progress.filter(|_| task.status == Status::Running).map(|progress| progress.stage),
        attempt: Some(task_ref(id)).filter(|name| project.repo.resolve(name).is_some()),
        history: store.notes(id)?,
        decisions: store.decisions_of(id)?,
        expected_agent_minutes: store.pace()?.agent_time(task.estimate()),
        cost_usd: jobs.iter().map(|job| job.cost_usd).sum(),
        task,
        landing,
        jobs,
        sections,
        doubts,
    })
}

/// A task's change, to read.
pub async fn diff(project: &Project, id: TaskId) -> Result<String> {
    let (from, to) = change(project, id)?;
    project.git().diff(&from, &to).await
}

/// The same, whole and byte for byte, to apply.
pub async fn patch(project: &Project, id: TaskId) -> Result<Vec<u8>> {
    let (from, to) = change(project, id)?;
    project.git().patch(&from, &to).await
}

/// The commits before and after a task's last attempt, or else its landing.
fn change(project: &Project, id: TaskId) -> Result<(String, String)> {
    project.store.task(id)?;
    let landed = project.store.landing_of(id)?.map(|landing| (landing.base, landing.commit));
    let attempt = project
        .store
        .progress::<Progress>(id)?
        .and_then(|progress| progress.work)
        .map(|work| (work.base.0, work.head.0));
    attempt
        .or(landed)
        .ok_or_else(|| problem(format!("{id} has no change yet"), format!("`nightloop run {id}` makes one")))
}

/// A job's log from byte `offset`, and the offset to go on from.
pub fn log_of(project: &Project, job: JobId, offset: usize) -> (String, usize) {
    let log = std::fs::read(project.log_path(job)).unwrap_or_default();
    (String::from_utf8_lossy(&log[offset.min(log.len())..]).into(), log.len())
}
