//! Brings the store in line with git and the processes, after a run that died at any instruction.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use store::queue::{Filter, Status};
use store::{Time, text};

use super::Lock;
use crate::Project;
use crate::git::Worktree;
use crate::land::settle_pending;
use crate::process::{keeper, prune_logs, remove_folder};
use crate::schedule::Progress;
use crate::work::{Watch, Workshop, release, save};

pub(crate) async fn recover(workshop: &Workshop, _: &Lock) -> Result<()> {
    let (project, store) = (&workshop.project, &workshop.project.store);
    store.clear_requests()?;
    let died = store.last_run()?.filter(|run| run.ended.is_none());
    keeper::end_orphans(&project.state);
    remove_stale_locks(project);
    crate::prepare::remove_abandoned(&project.state);

    crate::morning::settle_rejection(project)?;
    settle_pending(project)?;
    let mut last_sign = Time::default();
    for job in store.open_jobs()? {
        let log = project.log_path(job.id).metadata().and_then(|log| log.modified()).ok();
        let ended =
            log.and_then(|time| jiff::Timestamp::try_from(time).ok()).map_or(job.started, Time::from).max(job.started);
        last_sign = last_sign.max(ended);
        store.atomically(|| {
            if let (Some(task), Some(answer)) = (job.task, store.kept_outcome(job.id)?)
                && let Some(progress) = store.progress::<Progress>(task)?
            {
                store.save_progress(
                    task,
                    &Progress { answer: Some(answer), spent: progress.spent + job.cost_usd, ..progress },
                )?;
            }
            store.end_job(job.id, ended, "interrupted", "")
        })?;
    }
    for (task, mut progress) in store.all_progress::<Progress>()? {
        if let Some(number) = progress.worktree.filter(|_| progress.unsaved) {
            let work = save(workshop, task, number, &Watch::unwatched(project)).await?;
            store.atomically(|| {
                release(workshop, number, work.as_ref())?;
                (progress.work, progress.unsaved) = (work.or(progress.work.take()), false);
                store.save_progress(task, &progress)
            })?;
        }
    }
    leave_hidden_worktrees(workshop).await?;
    store.atomically(|| {
        for task in store.task_page(&Filter { status: Some(Status::Running), ..Filter::default() }, u32::MAX)? {
            store.set_status(task.id, Status::Todo, None)?;
        }
        died.map_or(Ok(()), |mut run| {
            let last = store.jobs_in(run.id)?.iter().filter_map(|job| job.ended).fold(last_sign, Time::max);
            (run.ended, run.remark) = (Some(last.max(run.started)), Some("it was killed; nothing is lost".into()));
            store.save_run(&run)
        })
    })
}

/// Version 0.1.0 kept every worktree in the state folder. Once their work is saved, they are made again elsewhere.
async fn leave_hidden_worktrees(workshop: &Workshop) -> Result<()> {
    let (project, old) = (&workshop.project, workshop.project.worktrees());
    if project.worktrees_in_plain_sight().is_none_or(|new| new == old) {
        return Ok(());
    }
    let worktrees: Vec<Worktree> = pool(project).into_iter().map(|number| Worktree::at(project, number)).collect();
    for worktree in &worktrees {
        let is_held = workshop.bench(worktree.number)?.is_some_and(|bench| bench.holder.is_some());
        if is_held
            || (worktree.number == crate::morning::TRY_WORKTREE && crate::morning::has_edits(project, worktree).await?)
        {
            return Ok(());
        }
    }
    worktrees.iter().try_for_each(|worktree| workshop.discard(worktree))?;
    remove_folder(&old)?;
    workshop.link_siblings(&[])
}

/// Only nightloop writes in these places, and nothing of its own is running now.
fn remove_stale_locks(project: &Project) {
    fn sweep(folder: &Path, depth: u32) {
        for path in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == "lock") {
                let _ = std::fs::remove_file(path);
            } else if depth > 0 {
                sweep(&path, depth - 1);
            }
        }
    }
    let common = &project.repo.common;
    ["refs/nightloop", "refs/heads/nightloop"].iter().for_each(|refs| sweep(&common.join(refs), 16));
    pool(project).iter().for_each(|number| sweep(&common.join(format!("worktrees/nightloop-{number}")), 0));
}

/// The numbers of the worktrees that exist.
fn pool(project: &Project) -> Vec<u32> {
    let entries = project.worktrees().read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.strip_prefix("nightloop-")?.parse().ok()).collect()
}

/// Removes the worktrees, caches and old logs, once all unsaved work is on its ref.
pub async fn clean(project: Rc<Project>) -> Result<String> {
    let lock = Lock::take(&project)?;
    let workshop = Workshop::open(project.clone(), project.settings()?).await?;
    recover(&workshop, &lock).await?;
    let (mut removed, mut kept) = (0, String::new());
    for worktree in pool(&project).into_iter().map(|number| Worktree::at(&project, number)) {
        if worktree.number == crate::morning::TRY_WORKTREE && crate::morning::has_edits(&project, &worktree).await? {
            kept = format!(" {} has edits of yours, and was kept.", worktree.path.display());
        } else {
            workshop.discard(&worktree)?;
            removed += 1;
        }
    }
    remove_folder(&project.state.join("cache"))?;
    // These stay if anything else is in them.
    let _ = project.worktrees_in_plain_sight().map(|own| own.ancestors().take(2).try_for_each(std::fs::remove_dir));
    let logs = text::count(prune_logs(&project.state), "old log");
    Ok(format!(
        "Removed {}, their caches and {logs}. Unlanded work stays on its refs.{kept}",
        text::count(removed, "worktree")
    ))
}
