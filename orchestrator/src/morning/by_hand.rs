//! Worktrees for a person: to run the night's result, or to finish a task with Claude Code.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};
use store::queue::Status;
use store::{TaskId, problem};

use crate::Project;
use crate::git::{Commit, Worktree};
use crate::land::Branch;
use crate::process::{Environment, OWNER};
use crate::run::{Lock, recover};
use crate::schedule::{Progress, Stage};
use crate::work::{Thread, Use, Watch, Workshop};

/// Outside the pool, so that it works beside a live run.
pub(crate) const TRY_WORKTREE: u32 = 199;

/// The commit that `try` last opened.
const TRIED: &str = "tried";

/// Whether the user has work in the worktree of `try`, committed or not, that is nowhere else.
pub(crate) async fn has_edits(project: &Project, worktree: &Worktree) -> Result<bool> {
    if !worktree.is_sound() {
        return Ok(false);
    }
    let head = Commit(worktree.git.run(&["rev-parse", "HEAD"]).await?);
    let is_kept = project.store.fact::<Commit>(TRIED)?.is_none_or(|tried| tried == head)
        || !project.git().run(&["for-each-ref", "--count=1", "--contains", &head.0]).await?.is_empty();
    Ok(!is_kept || !worktree.touched().await?.is_empty())
}

/// Prepares a worktree with what `accept` would give the user.
pub async fn try_out(project: Rc<Project>) -> Result<PathBuf> {
    let workshop = Workshop::open(project.clone(), project.settings()?).await?;
    let worktree = Worktree::at(&project, TRY_WORKTREE);
    if has_edits(&project, &worktree).await? {
        let path = worktree.path.display();
        return Err(problem(
            format!("{path} has edits or commits of yours"),
            format!("keep what you want, then `rm -rf {path}`"),
        ));
    }
    let branch = Branch::follow(&workshop, TRY_WORKTREE, Use::Agent).await?;
    let at = branch
        .at
        .as_ref()
        .ok_or_else(|| problem(format!("there is no {} yet", branch.name()), "`nightloop run` makes it"))?;
    let tip = if branch.conflicts.is_empty() { &branch.tip } else { at };
    let worktree = workshop.furnish(TRY_WORKTREE, Use::Agent, tip, &project.repo.tree(tip)?).await?;
    project.store.set_fact(TRIED, tip)?;
    let recipe = workshop.last_recipe(None, &project.repo.tree(tip)?).await?;
    match workshop.set_up(&worktree, Use::Agent, &recipe, &Watch::unwatched(&project)).await? {
        Err(red) => Err(problem(red.to_string(), format!("the files are in {}", worktree.path.display()))),
        Ok(_) => Ok(worktree.path),
    }
}

/// Opens a task's work and conversation in interactive Claude Code. What is there afterwards is saved, and
/// is next for the gates.
pub async fn take_over(project: Rc<Project>, id: TaskId) -> Result<()> {
    let (lock, store) = (Lock::take(&project)?, &project.store);
    let workshop = Workshop::open(project.clone(), project.settings()?).await?;
    recover(&workshop, &lock).await?;
    let task = store.task(id)?;
    if task.status == Status::Done {
        return Err(problem(format!("{id} is done"), format!("`nightloop revise {id} \"…\"` queues a correction")));
    }
    let (progress, thread) = (store.progress::<Progress>(id)?.unwrap_or_default(), Thread::of(store, id)?);
    for prerequisite in task.after.iter().filter(|_| progress.work.is_none()) {
        if !store.task(*prerequisite)?.status.is_closed() {
            return Err(problem(
                format!("{id} builds on {prerequisite}, which has not landed"),
                "run or take over that one first",
            ));
        }
    }
    let number = thread.as_ref().map_or(workshop.settings.first_agent_worktree(), |thread| thread.worktree);
    let (base, head) = match &progress.work {
        Some(work) => (work.base.clone(), work.head.clone()),
        None => Branch::follow(&workshop, number, Use::Agent).await.map(|branch| (branch.tip.clone(), branch.tip))?,
    };
    let worktree = workshop.furnish(number, Use::Agent, &base, &project.repo.tree(&head)?).await?;
    let recipe = workshop.last_recipe(None, &project.repo.tree(&head)?).await?;
    drop(workshop.set_up(&worktree, Use::Agent, &recipe, &Watch::unwatched(&project)).await?);
    store.atomically(|| {
        workshop.note_bench(number, |bench| bench.holder = Some((id, base)))?;
        store.save_progress(
            id,
            &Progress {
                worktree: Some(number),
                unsaved: true,
                stage: Stage::Develop,
                candidate: None,
                answer: None,
                ..progress
            },
        )
    })?;

    let opening = format!("Task {id}: {}\n{}", task.spec.prose(), task.reason.unwrap_or_default());
    let arguments = thread
        .map_or(["--append-system-prompt".into(), store::text::clip(&opening, 50_000).into()], |thread| {
            ["--resume".to_owned(), thread.conversation.id]
        });
    let (program, mut environment) = (&workshop.settings.agent.program, Environment::inherited(&project.state));
    // Ctrl-C belongs to Claude Code while it has the terminal.
    let _ignored = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    let mut claude = tokio::process::Command::new(program);
    claude.args(arguments).current_dir(&worktree.path).env_clear().envs(environment.remove(&[OWNER]).variables());
    let ended = claude.status().await.with_context(|| format!("cannot run {program}"));
    recover(&workshop, &lock).await?;
    let ended = ended?;
    if !ended.success() {
        let cause = format!("Claude Code ended with {ended}; the files are saved, and nothing was started");
        return Err(problem(cause, format!("take {id} over again, or `nightloop retry {id}`")));
    }

    let progress: Progress = store.progress(id)?.unwrap_or_default();
    let summary = format!("{} Finished by hand.", progress.summary).trim().into();
    let stage = if progress.work.is_some() { Stage::Test } else { Stage::Develop };
    store.atomically(|| {
        store.save_progress(id, &Progress { stage, summary, setbacks: 0, evidence: None, answer: None, ..progress })?;
        store.retry(id)
    })
}
