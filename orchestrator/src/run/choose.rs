//! Chooses the gates of a project that names none: from its CI, then its manifests, then the planner.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use recipe::search::{Damage, Failure, Reason, Rejected, Search, Trial};
use recipe::{Coverage, Files, Part, Proposal, Recipe, Service};
use serde::{Deserialize, Serialize};
use store::ledger::Gate;
use store::text;

use super::cause::wanted_service;
use super::{Notice, Options, Watcher};
use crate::gate::{BaseTrial, Red, definition, files_of, with_settings};
use crate::git::Worktree;
use crate::work::Workshop;

/// The fact that holds a [`Proven`].
const PROVEN: &str = "proven recipe";
/// Broken code may leave a test waiting for a server that never starts, and that much silence counts as failure.
const PROBE_PATIENCE: Duration = Duration::from_secs(180);
/// How much of a dropped command's output is shown.
const SHOWN_BYTES: usize = 900;

/// Test gates that have been seen to fail, which holds for as long as what defines them stays the same.
#[derive(Serialize, Deserialize)]
struct Proven {
    digest: String,
    recipe: Recipe,
}

/// Why no run can start on this base.
#[derive(Default)]
pub struct Refusal {
    /// The failure that tells most, and the recipe with which it happened.
    pub red: Option<(Recipe, Red)>,
    /// The failures of the other candidates.
    pub others: Vec<Red>,
    /// The parts whose tests no gate runs.
    pub unrun: Vec<Part>,
    /// The command is a guess that was never seen to reach the tests, so it may be what is wrong.
    pub is_guess: bool,
    /// Other parts' tests do run.
    pub is_partial: bool,
}

pub struct Chooser<'a> {
    pub workshop: &'a Rc<Workshop>,
    pub trial: &'a BaseTrial<'a>,
    pub options: &'a Options,
    pub watcher: &'a dyn Watcher,
}

impl Trial for Chooser<'_> {
    type Failure = Red;

    async fn run(
        &self,
        recipe: &Recipe,
        gate: &Gate,
        damage: Damage,
        broken: &[(String, String)],
    ) -> Result<Option<Red>> {
        let recipe = with_settings(recipe.clone(), &self.workshop.settings);
        self.workshop.refuse_unguarded_databases(&recipe)?;
        match damage {
            Damage::None => self.trial.run(&recipe, gate).await,
            Damage::Tests => self.trial.run_broken(&recipe, gate, broken, "its tests", PROBE_PATIENCE).await,
            Damage::Source => self.trial.run_broken(&recipe, gate, broken, "the source", PROBE_PATIENCE).await,
        }
    }

    fn dropped(&self, rejected: &Rejected<Red>, kept: Option<&Recipe>) -> Result<()> {
        let why = match &rejected.reason {
            Reason::Ignores(Damage::Tests) => "It stays green when the tests are broken.".into(),
            Reason::Ignores(_) => "It stays green when the source is broken.".into(),
            Reason::Fails(red) | Reason::FailsInTests(red) => {
                let what = if red.is_setup() {
                    format!("Its set-up, `{}`,", text::line(&red.gate.command, 160))
                } else {
                    "It".into()
                };
                let output: String = red.log(SHOWN_BYTES).lines().map(|line| format!("\n    {line}")).collect();
                format!("{what} {}{}{output}", red.exit, if output.is_empty() { ", and printed nothing." } else { ":" })
            }
        };
        let (gate, source) = (text::ends(&rejected.candidate.gate.to_string(), 200), &rejected.candidate.source);
        self.watcher.notice(Notice::Info(&format!("Not a gate: {gate}, from {source}. {why}")));
        // What a check installed does no harm, and removing it would mean installing all the rest again.
        kept.map_or(Ok(()), |recipe| {
            let recipe = with_settings(recipe.clone(), &self.workshop.settings);
            self.workshop.overlook_extra_steps(&Worktree::at(&self.workshop.project, 0), &recipe)
        })
    }
}

impl Chooser<'_> {
    async fn detect(&self, files: &Files<'_>) -> Result<Proposal> {
        let mut proposal = Proposal::detect(files, &self.workshop.machine());
        proposal.notes.iter().for_each(|note| self.watcher.notice(Notice::Warning(note)));
        if self.workshop.settings.setup.is_some() {
            proposal.tests.iter_mut().chain(&mut proposal.checks).for_each(|candidate| candidate.setup.clear());
        }
        Ok(proposal)
    }

    /// The recipe for a base that cannot be tried, since it has conflict markers.
    pub async fn untried(&self) -> Result<Recipe> {
        let project = &self.workshop.project;
        let recipe = match project.store.fact::<Proven>(PROVEN)? {
            Some(proven) => proven.recipe,
            None => self.detect(&files_of(project, self.trial.tree).await?).await?.likely_tests(),
        };
        Ok(with_settings(recipe, &self.workshop.settings))
    }

    pub async fn choose(&self) -> Result<Result<Recipe, Refusal>> {
        let files = files_of(&self.workshop.project, self.trial.tree).await?;
        let mut proposal = self.detect(&files).await?;
        let chosen = self.choose_from(&proposal, &files).await?;
        // Nothing has to name a server that every developer of the project has running.
        let red = chosen.as_ref().err().and_then(|refusal| refusal.red.as_ref());
        let wanted = red.and_then(|(recipe, red)| wanted_service(self.workshop, recipe, red));
        let Some(kind) = wanted.filter(|_| self.workshop.settings.services.is_none()) else { return Ok(chosen) };
        self.watcher.notice(Notice::Info(&format!("The tests look for {}, so they get a throwaway one.", kind.word())));
        proposal.tests.iter_mut().for_each(|candidate| candidate.services.push(Service::new(kind)));
        self.workshop.project.store.forget_fact(PROVEN)?;
        self.choose_from(&proposal, &files).await
    }

    async fn choose_from(&self, proposal: &Proposal, files: &Files<'_>) -> Result<Result<Recipe, Refusal>> {
        let (settings, project) = (&self.workshop.settings, &self.workshop.project);
        let left_out = proposal.parts_with_tests_in(&settings.untested);
        let mut search = Search::new(proposal, files, self, left_out.clone());
        let is_current =
            |proven: &Proven| !self.options.afresh && proven.digest == self.digest(proposal, &proven.recipe, files);
        match project.store.fact::<Proven>(PROVEN)?.filter(is_current) {
            Some(Proven { recipe, .. }) => {
                let whole = with_settings(recipe.clone(), settings);
                self.workshop.refuse_unguarded_databases(&whole)?;
                if let Some(red) = self.trial.first_red(&whole).await? {
                    return Ok(Err(Refusal { red: Some((whole, red)), ..Refusal::default() }));
                }
                search.recipe = recipe;
            }
            None => {
                search.try_tests(&proposal.tests).await?;
                if !search.open_parts().is_empty() && !self.options.repair {
                    let planned = crate::plan::propose_recipe(
                        self.workshop,
                        self.trial,
                        proposal,
                        files,
                        &search,
                        self.options,
                        self.watcher,
                    )
                    .await?;
                    search.try_tests(&planned).await?;
                }
                if let Some(refusal) = self.settle(proposal, files, &mut search, &left_out) {
                    return Ok(Err(refusal));
                }
            }
        }
        let tests = search.recipe.gates.clone();
        search.try_checks().await?;
        let mut recipe = search.recipe;
        if tests.is_empty() {
            // Agents need the dependencies all the same, but a failure to install them is no reason to stop.
            let (setup, _) = Proposal::around(&[Gate::new("", "")], files, &self.workshop.machine());
            let prepared = with_settings(Recipe { setup, ..recipe.clone() }, settings);
            if recipe.gates.is_empty() && self.trial.run(&prepared, &Gate::new("test", "true")).await?.is_none() {
                recipe = prepared;
            }
        } else {
            let proven = Recipe { gates: tests, ..recipe.clone() };
            project
                .store
                .set_fact(PROVEN, &Proven { digest: self.digest(proposal, &proven, files), recipe: proven })?;
        }
        Ok(Ok(with_settings(recipe, settings)))
    }

    /// Notes in the recipe which parts no gate tests, or refuses if one of those has to be.
    fn settle(
        &self,
        proposal: &Proposal,
        files: &Files,
        search: &mut Search<Self>,
        left_out: &[usize],
    ) -> Option<Refusal> {
        let (open, here) = (search.open_parts(), &self.workshop.project.repo.start);
        let has_gates = !search.recipe.gates.is_empty();
        let coverage = |place: usize| {
            let part = &proposal.parts[place];
            let is_here = recipe::is_within(&part.folder, here) || recipe::is_within(here, &part.folder);
            // The project itself has no way to run them.
            let is_never_run = part.workspace != part.folder && proposal.tests.iter().all(|test| test.aim != [place]);
            match open.contains(&place) {
                _ if left_out.contains(&place) => Some(Coverage::Untested),
                false => Some(Coverage::Tested),
                true if has_gates && is_never_run => Some(Coverage::Untested),
                true if has_gates && !is_here && !self.options.afresh => Some(Coverage::OffLimits),
                true => None,
            }
        };
        let unrun: Vec<usize> = open.iter().copied().filter(|place| coverage(*place).is_none()).collect();
        let has_failed = search.rejected.iter().any(|rejected| rejected.failure().is_some());
        // A test command that fails is only excused where nothing at all looks like a test.
        if !unrun.is_empty() || (!has_gates && left_out.is_empty() && has_failed && recipe::hints_at_tests(files)) {
            let mut rejected = std::mem::take(&mut search.rejected);
            rejected.retain(|it| unrun.is_empty() || it.candidate.aim.iter().any(|place| unrun.contains(place)));
            let unrun = unrun.iter().map(|place| proposal.parts[*place].clone()).collect();
            return Some(Refusal { unrun, is_partial: has_gates, ..self.refusal(rejected) });
        }
        for (place, part) in proposal.parts.iter().enumerate() {
            let coverage = coverage(place).unwrap_or(Coverage::Tested);
            search.recipe.note_coverage(part, coverage);
            let consequence = match coverage {
                Coverage::Tested => continue,
                Coverage::Untested => "a change to it is reported as untested",
                Coverage::OffLimits => "no change to it will land",
            };
            self.watcher.notice(Notice::Warning(&format!("no gate runs the tests of {part}, so {consequence}")));
        }
        if let unrun @ [_, ..] = &search.unrun_folders()[..] {
            let folders = text::list(unrun.iter().map(|folder| if folder.is_empty() { "the root" } else { folder }));
            self.watcher.notice(Notice::Warning(&format!(
                "no gate runs the tests in {folders}; name one under [[gates]] if it should"
            )));
        }
        search.recipe.lacks_test_command = !has_gates && left_out.is_empty();
        // A gate that CI runs, or that has a file like a test to run, tests something that no convention reveals.
        let is_from_ci = proposal.tests.iter().any(|test| test.is_from_ci && search.recipe.gates.contains(&test.gate));
        let runs_tests = proposal.has_tests() || is_from_ci || (has_gates && recipe::hints_at_tests(files));
        search.recipe.lacks_tests = !runs_tests;
        None
    }

    /// A candidate that got as far as the tests tells most. Failing that, the project's own tool tells more than CI.
    fn refusal(&self, mut rejected: Vec<Rejected<Red>>) -> Refusal {
        rejected.sort_by_key(|it| (!matches!(it.reason, Reason::FailsInTests(_)), it.candidate.is_from_ci));
        let is_guess = rejected.iter().all(|it| !matches!(it.reason, Reason::FailsInTests(_)));
        let mut failures = rejected.into_iter().filter_map(|it| match it.reason {
            Reason::Fails(red) | Reason::FailsInTests(red) => {
                Some((with_settings(it.recipe, &self.workshop.settings), red))
            }
            Reason::Ignores(_) => None,
        });
        Refusal { red: failures.next(), others: failures.map(|(_, red)| red).collect(), is_guess, ..Refusal::default() }
    }

    fn digest(&self, proposal: &Proposal, recipe: &Recipe, files: &Files) -> String {
        let (settings, read) = (&self.workshop.settings, |path: &str| files.read(path));
        let behind = definition(recipe, settings, &read);
        let scripts: Vec<_> = behind.scripts.iter().map(|path| read(path)).collect();
        let parts: Vec<_> = proposal.parts.iter().map(|part| (part.to_string(), part.tests.is_empty())).collect();
        let tests: Vec<_> = proposal.tests.iter().map(|candidate| (&candidate.gate, &candidate.setup)).collect();
        let asked = (&settings.setup, &settings.services, &settings.untested, &self.workshop.project.repo.start);
        text::digest(format!("{:?}", (tests, &proposal.services, parts, behind.entries, scripts, asked)))
    }
}
