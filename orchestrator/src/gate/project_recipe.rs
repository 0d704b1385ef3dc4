//! The recipe as the settings give it and the store remembers it, and the files that define its gates.

use anyhow::Result;
use recipe::script::Definition;
use recipe::{Coverage, Files, Machine, Proposal, Recipe};
use store::ledger::Gate;

use crate::Project;
use crate::git::Tree;
use crate::settings::{Confinement, Settings};
use crate::work::Workshop;

/// The fact that holds the recipe of the last run.
const LAST_RECIPE: &str = "last recipe";

/// The gates that the user named, if they did. `--test` runs where it was typed.
pub fn given_gates(test: Option<&Gate>, settings: &Settings) -> Option<Vec<Gate>> {
    Some(test.map_or_else(|| settings.gates.clone(), |test| vec![test.clone()])).filter(|gates| !gates.is_empty())
}

/// `recipe` with the set-up and the services that the settings name, if they do.
pub fn with_settings(mut recipe: Recipe, settings: &Settings) -> Recipe {
    if let Some(setup) = &settings.setup {
        recipe.setup = setup.steps();
    }
    if let Some(services) = &settings.services {
        recipe.services = services.clone();
    }
    recipe
}

/// A pass holds only for the same commands in the same setting.
pub fn digest(recipe: &Recipe, settings: &Settings) -> String {
    let gates: Vec<_> = recipe.gates.iter().map(|gate| (&gate.command, &gate.folder)).collect();
    let setting = (&recipe.setup, &recipe.services, &settings.reset, &settings.env, &settings.copy);
    store::text::digest(format!("{gates:?} {setting:?}"))
}

/// What a candidate must leave as it is. `read` gives the files of its base.
pub fn definition(recipe: &Recipe, settings: &Settings, read: &dyn Fn(&str) -> Option<String>) -> Definition {
    let gates = recipe.gates.iter().map(|gate| (gate.folder.clone(), gate.command.clone()));
    let steps = recipe.setup.iter().chain(&settings.reset).map(|step| (String::new(), step.clone()));
    Definition::of(gates.chain(steps), read)
}

/// The files of `tree`, for detection.
pub async fn files_of<'a>(project: &'a Project, tree: &Tree) -> Result<Files<'a>> {
    let (paths, tree) = (project.git().regular_files(tree).await?, tree.clone());
    Ok(Files::new(paths, move |path| project.repo.read_in(&tree, path)))
}

impl Workshop {
    pub(crate) fn machine(&self) -> Machine {
        Machine { python: self.checkout.python.clone(), is_offline: self.settings.confine.mode == Confinement::Strict }
    }

    /// A recipe for `gates`, with what the settings leave out detected in `tree`.
    pub(crate) async fn recipe_around(&self, gates: Vec<Gate>, tree: &Tree) -> Result<Recipe> {
        let mut recipe = Recipe { gates, ..Recipe::default() };
        let (settings, files) = (&self.settings, files_of(&self.project, tree).await?);
        if settings.setup.is_none() || settings.services.is_none() {
            (recipe.setup, recipe.services) = Proposal::around(&recipe.gates, &files, &self.machine());
        }
        if !settings.untested.is_empty() {
            let proposal = Proposal::detect(&files, &self.machine());
            let left_out = proposal.parts_with_tests_in(&settings.untested);
            for (place, part) in proposal.parts.iter().enumerate() {
                recipe
                    .note_coverage(part, if left_out.contains(&place) { Coverage::Untested } else { Coverage::Tested });
            }
        }
        Ok(with_settings(recipe, &self.settings))
    }

    /// The recipe for a command between runs: the last run's, except for what the user now names.
    pub(crate) async fn last_recipe(&self, test: Option<&Gate>, tree: &Tree) -> Result<Recipe> {
        let (given, store) = (given_gates(test, &self.settings), &self.project.store);
        match store.fact::<Recipe>(LAST_RECIPE)?.filter(|last| given.as_ref().is_none_or(|gates| *gates == last.gates))
        {
            Some(last) => Ok(with_settings(last, &self.settings)),
            None => {
                self.recipe_around(given.or(store.last_run()?.map(|run| run.gates)).unwrap_or_default(), tree).await
            }
        }
    }

    pub(crate) fn remember_recipe(&self, recipe: &Recipe) -> Result<()> {
        self.project.store.set_fact(LAST_RECIPE, recipe)
    }
}
