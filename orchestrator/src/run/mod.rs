//! A run from start to finish: take the lock, recover, check, plan, dispatch, and sum up.

mod base;
mod cause;
mod choose;
mod conclude;
pub mod control;
mod dispatcher;
mod init;
mod journal;
mod lock;
mod missing;
mod notify;
mod options;
mod preflight;
mod recover;
mod watcher;

use std::rc::Rc;

use anyhow::Result;
use store::ledger::{JobKind, Run};
use store::queue::{Filing, Status};
use store::{TaskId, Time, Usd, problem, text};

pub(crate) use conclude::release_held;
pub use init::{Saved, init, propose};
pub use lock::Lock;
pub use options::Options;
pub use preflight::doctor;
pub use recover::clean;
pub(crate) use recover::recover;
pub use watcher::{Notice, Watcher};

use crate::Project;
use crate::plan::{Queue, Scope, planner};
use crate::process::{machine::Awake, prune_logs};
use crate::schedule::{Limits, Progress, Quota, WEEK_CEILING};
use crate::work::{Signal, Site, Watch, Workshop};

const LAST_QUOTA: &str = "last quota";

pub struct Summary {
    /// `None` if there was nothing to do.
    pub run: Option<Run>,
    pub complete: bool,
}

/// An error means that the run could not start; once it has, it ends with a summary.
pub async fn run(project: Rc<Project>, options: Options, watcher: Rc<dyn Watcher>) -> Result<Summary> {
    let lock = Lock::take(&project)?;
    let mut stop = control::Stop::listen()?;
    let workshop = Rc::new(Workshop::open(project.clone(), project.settings()?).await?);
    recover(&workshop, &lock).await?;
    prune_logs(&project.state);
    project.store.select(&options.scope.ids)?;
    if let Some(summary) = nothing_to_do(&project, &options, &*watcher)? {
        return Ok(summary);
    }
    let mut awake = Awake::hold();
    let prepare = async {
        let (site, mut run) = preflight::start(workshop, lock, &options, &watcher).await?;
        let limits = options.limits(&site.workshop.settings, run.metered)?;
        run.slots = limits.slots;
        project.store.save_run(&run)?;
        options.announce(&limits, run.metered, &*watcher);
        awake.warnings().into_iter().for_each(|warning| watcher.notice(Notice::Warning(warning)));
        release_held(&site, 0, &Watch::unwatched(&project)).await?;
        plan(&site, &options, &limits, &*watcher).await?;
        ask_questions(&project, &options.scope, &*watcher).await?;
        Ok::<_, anyhow::Error>((Rc::new(site), run, limits))
    };
    let (site, mut run, limits) = tokio::select! {
        prepared = prepare => prepared?,
        why = stop.requested(&project) => return Err(problem(format!("{why} before any task started"), "nothing is lost; run again when you like")),
    };
    control::announce_start(&project)?;
    let mut dispatcher = dispatcher::Dispatcher::new(site.clone(), options.scope.clone(), limits, watcher)?;
    let early = dispatcher.work(&mut run, stop).await.unwrap_or_else(|error| Some(format!("{error:#}")));
    (run.ended, run.remark, run.gates) = (Some(Time::now()), early, site.recipe.borrow().gates.clone());
    let complete = sum_up(&site, &options, &mut run, |id| dispatcher.was_for(id)).unwrap_or(false);
    dispatcher.journal.notifier.run_ended(&run).await;
    Ok(Summary { run: Some(run), complete })
}

/// Spares the user the preflight when no task could start anyway.
fn nothing_to_do(project: &Project, options: &Options, watcher: &dyn Watcher) -> Result<Option<Summary>> {
    let queue = Queue::load(project, &options.scope, &project.repo.tips(), None)?;
    let selected = || queue.selected.iter().map(|id| &queue.tasks[id]);
    if options.watch
        || options.repair
        || queue.runnable().next().is_some()
        || selected().any(|task| conclude::waits_for_command(task) || task.planners_question().is_some())
    {
        return Ok(None);
    }
    if project.store.task_counts()?.is_empty() {
        let hint = match &store::backlog::discover(&project.repo.root)[..] {
            [] => "`nightloop add \"TITLE\"`, or write a checklist and `nightloop run TODO.md`".into(),
            found => format!(
                "run one of the backlogs here: {}",
                text::list(found.iter().map(|path| format!("`nightloop run {path}`")))
            ),
        };
        return Err(problem("the queue is empty", hint));
    }
    watcher.notice(Notice::Info("Nothing to do."));
    for task in selected().take(20) {
        watcher.notice(Notice::Info(&format!(
            "  {} {}: {}",
            task.id,
            task.spec.title,
            queue.obstacle(task.id, |_| true).unwrap_or_default()
        )));
    }
    Ok(Some(Summary {
        run: None,
        complete: selected().all(|task| !matches!(task.status, Status::Failed | Status::Blocked)),
    }))
}

/// The planner's one call. The run goes on whatever becomes of it.
async fn plan(site: &Site, options: &Options, limits: &Limits, watcher: &dyn Watcher) -> Result<()> {
    let (project, tip) = (&site.workshop.project, site.tip());
    let queue = Queue::load(project, &options.scope, std::slice::from_ref(&tip), Some(site.run))?;
    let tasks = planner::unplanned(&queue);
    let week = project.store.fact::<Quota>(LAST_QUOTA)?.and_then(|quota| quota.week);
    if tasks.is_empty()
        || !site.workshop.settings.agent.planner
        || week.is_some_and(|week| week.used >= WEEK_CEILING && week.resets > Time::now())
    {
        return Ok(());
    }
    watcher.notice(Notice::Info(&format!(
        "Asking the planner about {} with no declared files.",
        text::count(tasks.len(), "task")
    )));
    let (job, listener) = (project.store.begin_job(site.run, None, JobKind::Plan, 1, 0)?, project.clone());
    let watch = Watch::new(project, Some(site.run), Some(job), move |signal| {
        if let Signal::Quota(quota) = signal {
            let _ = listener.store.set_fact(LAST_QUOTA, &quota);
        }
    });
    let allowance = Usd(limits.budget.map_or(f64::MAX, |budget| budget.0 / 4.0).min(limits.task_budget.0));
    let answer =
        planner::fill_in(&site.crew, &tasks, &queue.guesser(project, Some(&tip)).await?, &tip, allowance, &watch).await;
    project.store.update_job(job, "", watch.cost())?;
    project.store.end_job(job, Time::now(), if answer.is_ok() { "planned" } else { "failed" }, "")?;
    if let Err(error) = answer {
        watcher.notice(Notice::Warning(&format!("{error:#}; going on without it")));
    }
    Ok(())
}

/// Puts the planner's open questions to the user, for as long as somebody is there to answer.
pub async fn ask_questions(project: &Project, scope: &Scope, watcher: &dyn Watcher) -> Result<()> {
    let (queue, mut present) = (Queue::load(project, scope, &[], None)?, true);
    for task in queue.selected.iter().map(|id| &queue.tasks[id]) {
        let Some(question) =
            task.planners_question().map(|question| format!("{} {}: {question}", task.id, task.spec.title))
        else {
            continue;
        };
        let answer = if present { watcher.ask(&question).await } else { None };
        present = answer.is_some();
        // "No" to "should this deploy?" must not leave it to a model to hold back.
        match answer.filter(|answer| !["", "n", "no", "skip"].contains(&&*answer.trim().to_lowercase())) {
            Some(answer) => project.store.answer(task.id, &answer)?,
            None => watcher.notice(Notice::Question(task.id, &question)),
        }
    }
    Ok(())
}

/// Stores what did not land and why. Returns whether all that the run was for has landed.
fn sum_up(site: &Site, options: &Options, run: &mut Run, was_for: impl Fn(TaskId) -> bool) -> Result<bool> {
    let project = &site.workshop.project;
    let queue = Queue::load(project, &options.scope, &[site.tip()], Some(run.id))?;
    let (mut complete, cause) = (true, run.remark.clone().unwrap_or("it was not reached".into()));
    for task in queue.selected.iter().map(|id| &queue.tasks[id]).filter(|task| task.filed_as() != Some(Filing::Failure))
    {
        let counts = was_for(task.id) || task.planners_question().is_some() || options.scope.ids.contains(task.id);
        complete &= !counts
            || task.status == Status::Held
            || task.claimed.is_some()
            || task.filed_as() == Some(Filing::TestSetup);
        let is_begun = project.store.progress::<Progress>(task.id)?.is_some_and(|progress| progress.is_begun());
        let saved = if is_begun { "; its work so far is kept for the next run" } else { "" };
        run.unfinished.push((task.id, queue.obstacle(task.id, |_| true).unwrap_or(format!("{cause}{saved}"))));
    }
    run.unfinished.truncate(500);
    project.store.save_run(run)?;
    crate::spec::refresh(project)?;
    Ok(complete)
}
