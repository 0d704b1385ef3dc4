//! Rejected work that the user's branch has: accepted before it was rejected, or merged from an older pull request.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use store::ledger::Landing;
use store::{TaskId, Time};

use crate::Project;
use crate::git::Commit;
use crate::plan::is_changelog;

/// Work that is still there after this long is wanted after all.
const REMEMBERED: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(PartialEq, Serialize)]
pub struct Lingering {
    pub task: TaskId,
    /// The commit to revert by hand, unless `accept` takes it out. The user's own merge is not undone unasked.
    pub commit: Option<String>,
}

impl std::fmt::Display for Lingering {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let command = self.commit.as_ref().map_or("nightloop accept".into(), |commit| format!("git revert {commit}"));
        write!(f, "Your branch has the change that you rejected in {}; `{command}` takes it out.", self.task)
    }
}

/// Goes by content, since a squash leaves neither the commit nor its trailer.
pub(super) fn lingering(project: &Project, branch: &str) -> Result<Vec<Lingering>> {
    let (repo, store, mut found) = (&project.repo, &project.store, Vec::<Lingering>::new());
    let Some(base) = repo.tip_of(branch.trim_start_matches("nightloop/")) else { return Ok(found) };
    for landing in store.rejected_landings(branch)?.into_iter().rev() {
        if store.run(landing.run)?.started + REMEMBERED < Time::now() {
            break;
        }
        let has = |commit: &str| has_change(project, &Commit(commit.into()), &landing);
        let makes_it_again = |later: Landing| has(&later.commit) && !has(&later.base);
        if !has(&base.0)
            || store.landing_of(landing.task)?.is_some_and(makes_it_again)
            || found.iter().any(|other| other.task == landing.task)
        {
            continue;
        }
        let takes_it_out = |at: Commit| !has(&at.0) && repo.merge_base(&base, &at).is_some_and(|fork| has(&fork.0));
        let commit = (!repo.tip_of(branch).is_some_and(takes_it_out)).then(|| landing.commit.clone());
        found.push(Lingering { task: landing.task, commit });
    }
    Ok(found)
}

/// Changelogs are left out if there is more to go by, as other tasks write right beside their lines.
fn has_change(project: &Project, commit: &Commit, landing: &Landing) -> bool {
    let (from, to) = (Commit(landing.base.clone()), Commit(landing.commit.clone()));
    let has_more = landing.files.iter().any(|path| !is_changelog(path));
    let mut files = landing.files.iter().filter(|path| !(has_more && is_changelog(path)));
    !landing.files.is_empty() && files.all(|path| project.repo.has_edit(commit, &from, &to, path))
}
