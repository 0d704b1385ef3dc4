//! Rejected work that the user's branch has: accepted before it was rejected, or merged from an older pull request.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use store::ledger::Landing;
use store::{TaskId, Time};

use crate::Project;
use crate::git::{Commit, landing_branch};
use crate::plan::is_changelog;

/// Work that is still there after this long is wanted after all.
const REMEMBERED: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Serialize)]
pub struct Lingering {
    pub task: TaskId,
    /// What takes it out, unless later work builds on it. The user's own merge is never undone unasked.
    pub command: Option<String>,
    /// The same as a sentence.
    pub notice: String,
}

impl Lingering {
    fn new(task: TaskId, command: Option<String>) -> Self {
        let next =
            command.as_ref().map_or("later work builds on it".into(), |command| format!("`{command}` takes it out"));
        Self { task, command, notice: format!("Your branch has the change that you rejected in {task}; {next}.") }
    }
}

/// Of the branch that is checked out. It goes by content, since a squash leaves neither the commit nor its trailer.
pub(super) fn lingering(project: &Project) -> Result<Vec<Lingering>> {
    let (repo, store, mut found) = (&project.repo, &project.store, Vec::<Lingering>::new());
    let (Ok(name), Some(base)) = (repo.branch(), repo.resolve("HEAD")) else { return Ok(found) };
    let branch = landing_branch(&name);
    for landing in store.rejected_landings(&branch)?.into_iter().rev() {
        if store.run(landing.run)?.started + REMEMBERED < Time::now() {
            break;
        }
        let has = |commit: &str| has_change(project, &Commit(commit.into()), &landing);
        if !has(&base.0) || found.iter().any(|other| other.task == landing.task) {
            continue;
        }
        let mut later = store.landings_after(&landing)?;
        later.retain(|other| {
            (other.task == landing.task || other.files.iter().any(|file| landing.files.contains(file)))
                && has(&other.commit)
        });
        // It was made again, and so is no longer the rejected change.
        if later.iter().any(|other| !has(&other.base)) {
            continue;
        }
        let takes_it_out = |at: Commit| !has(&at.0) && repo.merge_base(&base, &at).is_some_and(|fork| has(&fork.0));
        let command = match repo.tip_of(&branch).is_some_and(takes_it_out) {
            true => Some("nightloop accept".into()),
            false => {
                let is_built_on = later.iter().any(|other| other.task == landing.task);
                (!is_built_on).then(|| format!("git revert {}", landing.commit))
            }
        };
        found.push(Lingering::new(landing.task, command));
    }
    Ok(found)
}

fn has_change(project: &Project, commit: &Commit, landing: &Landing) -> bool {
    let (repo, from, to) = (&project.repo, Commit(landing.base.clone()), Commit(landing.commit.clone()));
    // Other tasks write right beside a changelog's lines, so it tells nothing.
    let is_edited = |path: &&String| !is_changelog(path) && repo.entry(&from, path) != repo.entry(&to, path);
    let mut edited = landing.files.iter().filter(is_edited).peekable();
    // A file can be gone for many reasons, so deletions alone need the commit as well.
    edited.peek().is_some()
        && edited.clone().all(|path| repo.has_edit(commit, &from, &to, path))
        && (edited.any(|path| repo.entry(&to, path).is_some())
            || repo.has_landing(std::slice::from_ref(commit), landing))
}
