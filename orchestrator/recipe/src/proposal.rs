//! The ways in which a project may be set up and tested, in the order in which to try them.

use serde::{Deserialize, Serialize};
use store::ledger::Gate;

use crate::candidates::{self, services, usual_setup};
use crate::files::is_within;
use crate::part::{Part, parts};
use crate::{Files, Recipe, Service, ci, setup};

/// What detection may know of this machine. With the default, it assumes nothing.
#[derive(Default)]
pub struct Machine {
    /// The version of `python3`, such as `3.12`, which picks the cell of a matrix.
    pub python: Option<String>,
    /// Agents have no network, so the set-up must fetch what the tests would download for themselves.
    pub is_offline: bool,
}

/// One gate, with all that it needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// The file that it comes from, in words for the user.
    pub source: String,
    /// That file is the project's CI.
    pub is_from_ci: bool,
    /// Commands that start at the root.
    pub setup: Vec<String>,
    /// The servers that it needs.
    pub services: Vec<Service>,
    /// The gate itself.
    pub gate: Gate,
    /// The parts that it may turn out to test, by their place among the proposal's.
    pub reach: Vec<usize>,
    /// Those of them that it is expected to test.
    pub aim: Vec<usize>,
}

/// All that a project's files suggest. None of it has been run.
pub struct Proposal {
    /// What there is to test.
    pub parts: Vec<Part>,
    /// Ways to run the tests, of which each part needs one.
    pub tests: Vec<Candidate>,
    /// Format, lint, type and build checks, and further suites. Of each name and aim, one is enough.
    pub checks: Vec<Candidate>,
    /// The services that the project's CI and compose files name.
    pub services: Vec<Service>,
    /// Files that could not be read, and test commands that must not be tried.
    pub notes: Vec<String>,
}

impl Proposal {
    /// Reads the project's CI, then its manifests.
    pub fn detect(files: &Files, machine: &Machine) -> Self {
        let mut notes = Vec::new();
        let jobs = ci::read(files, machine, &mut notes);
        let services = services(&jobs, files);
        let mut proposal = Self { parts: parts(files), tests: Vec::new(), checks: Vec::new(), services, notes };
        jobs.iter().for_each(|job| proposal.add_job(job, files, machine));
        proposal.add_wrappers("", files, machine);
        (0..proposal.parts.len()).for_each(|place| proposal.add_manifests(place, files, machine));
        proposal
    }

    /// A candidate for a gate that came from elsewhere, unless it would act outside this machine.
    pub fn candidate(&self, source: &str, setup: Vec<String>, gate: Gate, files: &Files) -> Option<Candidate> {
        let (reach, _) = self.reach(std::slice::from_ref(&gate.folder), None);
        let aim = reach.clone();
        let stays_here = |command: &String| candidates::stays_here(&Gate::new("", command), files);
        let candidate = Candidate {
            source: source.into(),
            is_from_ci: false,
            setup,
            services: self.services.clone(),
            gate,
            reach,
            aim,
        };
        Some(candidate).filter(|it| candidates::stays_here(&it.gate, files) && it.setup.iter().all(stays_here))
    }

    /// The set-up and the services for gates that the user has named: those of the parts that they run in or name.
    pub fn around(gates: &[Gate], files: &Files, machine: &Machine) -> (Vec<String>, Vec<Service>) {
        let is_used = |part: &&Part| {
            let names = |gate: &Gate| !part.folder.is_empty() && gate.command.contains(&part.folder);
            gates.iter().any(|gate| is_within(&gate.folder, &part.folder) || names(gate))
        };
        let parts = parts(files);
        let steps = parts.iter().filter(is_used).flat_map(|part| usual_setup(part, files, machine));
        (setup::complete(steps.collect()), services(&ci::read(files, machine, &mut Vec::new()), files))
    }

    /// The test gates that result if every candidate turns out to do what it is expected to.
    pub fn likely_tests(&self) -> Recipe {
        let (mut recipe, mut tested) = (Recipe::default(), Vec::new());
        for candidate in &self.tests {
            if self.is_wanted(candidate, &tested, &recipe) {
                tested.extend(&candidate.aim);
                recipe.add(candidate);
            }
        }
        Recipe { lacks_test_command: recipe.gates.is_empty(), ..recipe }
    }

    /// The same, with the checks.
    pub fn likely_recipe(&self) -> Recipe {
        let (mut recipe, mut checked) = (self.likely_tests(), Vec::new());
        for check in &self.checks {
            if !check.is_among(&checked) && !recipe.has(check) {
                checked.push(check);
                recipe.add_check(check);
            }
        }
        recipe
    }

    /// The parts that have tests, and no candidate that is expected to run them.
    pub fn parts_with_no_candidate(&self) -> impl Iterator<Item = &Part> {
        let lacks_one = |place: &usize| self.tests.iter().all(|candidate| !candidate.aim.contains(place));
        (0..self.parts.len()).filter(lacks_one).map(|place| &self.parts[place]).filter(|part| !part.tests.is_empty())
    }

    /// The places of the parts that have tests, and all of them in `folders`.
    pub fn parts_with_tests_in(&self, folders: &[String]) -> Vec<usize> {
        let is_inside = |test: &String| folders.iter().any(|folder| is_within(test, folder));
        let fits = |part: &Part| !part.tests.is_empty() && part.tests.iter().all(is_inside);
        (0..self.parts.len()).filter(|place| fits(&self.parts[*place])).collect()
    }

    /// Whether `candidate` could add to what is `tested`. With no tests anywhere, any one command will do.
    pub(crate) fn is_wanted(&self, candidate: &Candidate, tested: &[usize], recipe: &Recipe) -> bool {
        let is_open = |place: &usize| !self.parts[*place].tests.is_empty() && !tested.contains(place);
        let is_first = !self.has_tests() && recipe.gates.is_empty();
        (is_first || candidate.aim.iter().any(is_open)) && !recipe.has(candidate)
    }

    /// Whether any part has test files.
    pub fn has_tests(&self) -> bool {
        self.parts.iter().any(|part| !part.tests.is_empty())
    }
}

impl Candidate {
    /// Whether one of `kept` already does this check's job.
    pub fn is_among(&self, kept: &[&Candidate]) -> bool {
        let covers = |other: &&Candidate| self.aim.iter().all(|place| other.aim.contains(place));
        kept.iter().any(|other| other.gate.name == self.gate.name && covers(other))
    }
}
