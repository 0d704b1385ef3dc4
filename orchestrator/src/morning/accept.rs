//! Brings the landing branch into the user's, and ticks their backlog.

use anyhow::{Context, Result};
use store::backlog::Input;
use store::ledger::LandingState;
use store::queue::Task;
use store::{problem, text};

use super::errand::Counter;
use super::lingering::lingering;
use crate::Project;
use crate::land::Branch;
use crate::work::Use;

impl Counter<'_> {
    pub(super) async fn accept(&self, branch: Branch) -> Result<String> {
        let project = &self.workshop.project;
        let landings = project.store.unaccepted_landings(&branch.name())?;
        let mut reply = format!("{} has nothing new for {}.", branch.name(), branch.base_name);
        if let Some(other) = project.store.last_run()?.map(|run| run.branch).filter(|name| *name != branch.name())
            && !project.store.unaccepted_landings(&other)?.is_empty()
        {
            reply +=
                &format!(" The last run's work is on {other}: accept it from its own base, or `git merge {other}`.");
        }
        if branch.at.is_some() && branch.base.as_ref() != Some(&branch.tip) {
            let hint = "`nightloop run --repair` mends it, and `nightloop reject ID` takes a task out";
            let passed = self
                .judge(&branch, &project.repo.tree(&branch.tip)?, "the night's work together with your commits", hint)
                .await?;
            branch.advance(project, self.lock, &branch.tip, &passed).await?;
            let merge = [
                "merge",
                "--quiet",
                "--ff-only",
                "--no-autostash",
                "--no-overwrite-ignore",
                "--no-verify-signatures",
                &branch.tip.0,
            ];
            project.checkout_git().run(&merge).await.map_err(|error| {
                let files: Vec<String> =
                    error.to_string().lines().filter_map(|line| line.strip_prefix('\t')).map(Into::into).collect();
                match files.len() {
                    0 => error,
                    _ => problem(
                        format!("accepting would overwrite your uncommitted work in {}", text::few(&files, 10)),
                        "commit or stash it, then accept again",
                    ),
                }
            })?;
            Branch::follow(self.workshop, self.worktree, Use::Gate).await?;
            reply = match landings.len() {
                0 => format!("Brought {} up to date with {}.", branch.base_name, branch.name()),
                count => format!("Accepted {} into {}.", text::count(count, "task"), branch.base_name),
            };
        }
        for rejected in lingering(project)? {
            reply += &format!("\n{}", rejected.notice);
        }
        let is_accepted = |task: &Task| {
            Ok(project.store.landing_of(task.id)?.is_some_and(|landing| landing.state == LandingState::Accepted))
        };
        Ok([vec![reply], write_back(project, &project.store.sources()?, is_accepted)].concat().join("\n"))
    }
}

/// Ticks finished tasks in those of `sources` that are files, and says what it did.
pub fn write_back(project: &Project, sources: &[String], wanted: impl Fn(&Task) -> Result<bool>) -> Vec<String> {
    let tick = |source: &String| {
        let Input::Backlog(backlog) = Input::read(&project.repo.root.join(source), &project.repo.root)? else {
            return Ok(None);
        };
        let ticked = project.store.write_back(backlog, &wanted).context("it could not be written")?;
        Ok((!ticked.is_empty())
            .then(|| format!("Ticked {} in {source}; that edit is not committed.", text::few(&ticked, 10))))
    };
    let files = sources.iter().filter(|source| project.repo.root.join(source).exists());
    files
        .filter_map(|source| {
            tick(source).unwrap_or_else(|error: anyhow::Error| Some(format!("{source} was not ticked: {error:#}")))
        })
        .collect()
}
