//! `nightloop init`: finds the recipe, tries it, and saves it.

use std::rc::Rc;

use anyhow::{Context, Result};
use recipe::{Machine, Proposal, Recipe};
use store::{problem, text};

use super::base::check_base;
use super::{Lock, Notice, Options, Watcher, recover};
use crate::Project;
use crate::gate::{files_of, with_settings};
use crate::land::Branch;
use crate::settings;
use crate::work::{Use, Workshop};

/// What `init` did with the recipe.
#[derive(Clone, Copy, PartialEq)]
pub enum Saved {
    Yes,
    /// The settings already name gates.
    AlreadyThere,
    /// Saved gates would pass for tests, and work would no longer be reported as untested.
    NoTests,
}

/// The recipe that the files suggest. Nothing of the project's is run, and nothing is written.
pub async fn propose(project: &Project, watcher: &dyn Watcher) -> Result<Recipe> {
    let head = project.repo.resolve("HEAD");
    let head = head.ok_or_else(|| problem("there is no commit to read", "commit the project's files first"))?;
    let (settings, files) = (project.settings()?, files_of(project, &project.repo.tree(&head)?).await?);
    if !settings.gates.is_empty() {
        let (setup, services) = Proposal::around(&settings.gates, &files, &Machine::default());
        return Ok(with_settings(
            Recipe { setup, services, gates: settings.gates.clone(), ..Recipe::default() },
            &settings,
        ));
    }
    let proposal = Proposal::detect(&files, &Machine::default());
    proposal.notes.iter().for_each(|note| watcher.notice(Notice::Warning(note)));
    for part in proposal.parts_with_no_candidate() {
        let tests = text::few(&part.tests, 2);
        watcher.notice(Notice::Warning(&format!("no command was found for the tests of {part}, such as {tests}")));
    }
    Ok(with_settings(proposal.likely_recipe(), &settings))
}

/// Tries the recipe as a run's preflight would, and saves it.
pub async fn init(project: Rc<Project>, watcher: Rc<dyn Watcher>) -> Result<(Recipe, Saved)> {
    let lock = Lock::take(&project)?;
    let workshop = Rc::new(Workshop::open(project.clone(), project.settings()?).await?);
    recover(&workshop, &lock).await?;
    let branch = Branch::follow(&workshop, 0, Use::Gate).await?;
    let (recipe, _) = check_base(&workshop, &branch, &Options { afresh: true, ..Options::default() }, &watcher).await?;
    if !workshop.settings.gates.is_empty() {
        return Ok((recipe, Saved::AlreadyThere));
    }
    if recipe.lacks_test_command || recipe.lacks_tests || recipe.gates.is_empty() {
        return Ok((recipe, Saved::NoTests));
    }
    let path = project.repo.root.join(settings::FILE);
    let old = if path.exists() { text::read(&path)? } else { String::new() };
    // A file that is written in place would be lost if the disk were full.
    let draft = path.with_extension("toml.new");
    let written = std::fs::write(&draft, recipe::with_recipe(&old, &recipe)?)
        .and_then(|()| std::fs::rename(&draft, path.canonicalize().unwrap_or(path)));
    written.with_context(|| format!("cannot write {}", settings::FILE))?;
    Ok((recipe, Saved::Yes))
}
