//! The ways in which a project may be set up and tested, in the order in which to try them.

use serde::{Deserialize, Serialize};
use store::ledger::Gate;

use crate::ci::{self, Taken, is_outward, needs_containers};
use crate::ecosystem::{TABLE, Tool, first_match};
use crate::files::is_within;
use crate::part::{Part, parts};
use crate::script::Definition;
use crate::service::{compose_services, merge_services};
use crate::{Files, Recipe, Service, setup};

/// How many of CI's jobs are tried for the same folder, before the manifests have their turn.
const MOST_JOBS_TRIED: usize = 2;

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
    /// Files that could not be read.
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
        let stays_here = |command: &String| stays_here(&Gate::new("", command), files);
        let candidate = Candidate { source: source.into(), setup, services: self.services.clone(), gate, reach, aim };
        Some(candidate).filter(|it| self::stays_here(&it.gate, files) && it.setup.iter().all(stays_here))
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

    /// The parts that a command in `folders` may test, and those that it is expected to.
    fn reach(&self, folders: &[String], language: Option<&str>) -> (Vec<usize>, Vec<usize>) {
        let (mut reach, mut aim) = (Vec::new(), Vec::new());
        for folder in folders {
            let places =
                || (0..self.parts.len()).filter(|place| language.is_none_or(|it| self.parts[*place].language() == it));
            let around = places().filter(|place| is_within(folder, &self.parts[*place].folder));
            let home = around.map(|place| &self.parts[place].folder).max_by_key(|home| home.len());
            let is_home = |place: &usize| {
                let part = &self.parts[*place];
                Some(&part.folder) == home || (Some(&part.workspace) == home && is_within(&part.folder, folder))
            };
            let below = |place: &usize| is_within(&self.parts[*place].folder, folder);
            let mut expected: Vec<usize> = places().filter(is_home).collect();
            if expected.iter().all(|place| self.parts[*place].tests.is_empty()) {
                expected.extend(places().filter(below));
            }
            aim.extend(expected);
            // A script of one language may well run the tests of another.
            reach
                .extend((0..self.parts.len()).filter(|place| below(place) || Some(&self.parts[*place].folder) == home));
        }
        for places in [&mut reach, &mut aim] {
            places.sort_unstable();
            places.dedup();
        }
        (reach, aim)
    }

    fn add_job(&mut self, job: &Taken, files: &Files, machine: &Machine) {
        let candidate = |gate: &Gate, folders: &[String]| {
            let (reach, aim) = self.reach(folders, language_of(&gate.command));
            let mut steps = self.installed_by_actions(job, &aim, files, machine);
            steps.extend(job.setup.iter().cloned());
            let mut services = Vec::new();
            merge_services(&mut services, job.services.iter().cloned());
            Candidate {
                source: job.source.clone(),
                setup: setup::complete(steps),
                services,
                gate: gate.clone(),
                reach,
                aim,
            }
        };
        let test = job.test.as_ref().map(|(gate, folders)| candidate(gate, folders));
        let checks: Vec<_> =
            job.checks.iter().map(|gate| candidate(gate, std::slice::from_ref(&gate.folder))).collect();
        if !job.is_variant {
            self.checks.extend(checks);
        }
        let Some(mut test) = test else { return };
        let rivals = self.tests.iter().filter(|other| other.aim == test.aim).count();
        let is_new = self.tests.iter().all(|other| other.gate != test.gate);
        if rivals > 0 && is_new && job.is_other_suite && !job.is_variant {
            test.gate.name = "more tests".into();
            self.checks.push(test);
        } else if is_new && rivals < if job.is_variant { 1 } else { MOST_JOBS_TRIED } {
            self.tests.push(test);
        }
    }

    /// An action may install what no command of the job does, and the manifests then tell how.
    fn installed_by_actions(&self, job: &Taken, aim: &[usize], files: &Files, machine: &Machine) -> Vec<String> {
        let mut steps = Vec::new();
        for part in aim.iter().map(|place| &self.parts[*place]) {
            let installs = |step: &String| {
                setup::installer(step).is_some_and(|tool| tool.language.as_deref() == Some(part.language()))
            };
            let Some((tool, _)) = part.tools(files).into_iter().next() else { continue };
            let is_named = tool
                .actions
                .iter()
                .chain(tool.programs.first())
                .any(|word| job.text.contains(&format!("{word} ")) || job.text.contains(&format!("{word}\"")));
            if is_named && !tool.installs.is_empty() && !job.setup.iter().any(installs) {
                steps.extend(setup::of_tool(tool, part, files, machine));
            }
        }
        steps
    }

    /// Adds the rules of make and its kind in `folder`. A project that wraps its tests knows best how they are run.
    fn add_wrappers(&mut self, folder: &str, files: &Files, machine: &Machine) {
        let (reach, aim) = self.reach(&[folder.into()], None);
        let steps: Vec<String> =
            aim.iter().flat_map(|place| usual_setup(&self.parts[*place], files, machine)).collect();
        for tool in TABLE.tool.iter().filter(|tool| tool.language.is_none()) {
            let template = self.template(steps.clone(), folder, &reach, &aim);
            self.add_commands(tool, &template, files);
        }
    }

    fn add_manifests(&mut self, place: usize, files: &Files, machine: &Machine) {
        let part = self.parts[place].clone();
        let is_first_here = self.parts[..place].iter().all(|other| other.folder != part.folder);
        if is_first_here && !part.folder.is_empty() {
            self.add_wrappers(&part.folder, files, machine);
        }
        let is_member = |other: &usize| {
            self.parts[*other].workspace == part.folder && self.parts[*other].language() == part.language()
        };
        let mut aim: Vec<usize> = (0..self.parts.len()).filter(is_member).collect();
        if aim.is_empty() {
            aim.push(place);
        }
        // A tool with no scripts of the project's own deals with the whole workspace from its root.
        let has_own_commands = |(tool, _): &(&Tool, String)| part.workspace == part.folder || !tool.words.is_empty();
        for (tool, manifest) in part.tools(files).into_iter().filter(has_own_commands) {
            let template = Candidate {
                source: manifest,
                ..self.template(setup::of_tool(tool, &part, files, machine), &part.folder, &aim, &aim)
            };
            self.add_commands(tool, &template, files);
            let is_root = first_match(&tool.workspace, files, &part.folder).is_some() && aim.len() > 1;
            if let Some(command) = tool.all_members.as_ref().filter(|_| is_root) {
                self.tests
                    .push(Candidate { gate: Gate { command: command.clone(), ..template.gate.clone() }, ..template });
            }
        }
    }

    fn template(&self, steps: Vec<String>, folder: &str, reach: &[usize], aim: &[usize]) -> Candidate {
        Candidate {
            source: String::new(),
            setup: setup::complete(steps),
            services: self.services.clone(),
            gate: Gate { name: "test".into(), command: String::new(), folder: folder.into() },
            reach: reach.into(),
            aim: aim.into(),
        }
    }

    fn add_commands(&mut self, tool: &Tool, template: &Candidate, files: &Files) {
        let folder = &template.gate.folder;
        for row in tool.commands() {
            for (command, file) in row.lines(tool, files, folder) {
                let gate = Gate { name: row.name.clone(), command, folder: folder.clone() };
                let source = file.unwrap_or_else(|| template.source.clone());
                let list = if row.name == "test" { &mut self.tests } else { &mut self.checks };
                let is_known = list.iter().any(|other| other.gate == gate && other.setup == template.setup);
                if !is_known && stays_here(&gate, files) {
                    list.push(Candidate { source, gate, ..template.clone() });
                }
            }
        }
    }
}

impl Candidate {
    /// Whether one of `kept` already does this check's job.
    pub fn is_among(&self, kept: &[&Candidate]) -> bool {
        let covers = |other: &&Candidate| self.aim.iter().all(|place| other.aim.contains(place));
        kept.iter().any(|other| other.gate.name == self.gate.name && covers(other))
    }
}

/// Those of the jobs that run tests, or else those of the compose files.
fn services(jobs: &[Taken], files: &Files) -> Vec<Service> {
    let mut services = Vec::new();
    merge_services(&mut services, jobs.iter().filter(|job| job.test.is_some()).flat_map(|job| job.services.clone()));
    if services.is_empty() { compose_services(files) } else { services }
}

fn usual_setup(part: &Part, files: &Files, machine: &Machine) -> Vec<String> {
    let tool = part.tools(files).into_iter().find(|(tool, _)| !tool.installs.is_empty());
    tool.map(|(tool, _)| setup::of_tool(tool, part, files, machine)).unwrap_or_default()
}

/// The one language whose tools a command starts, if there is just one.
fn language_of(command: &str) -> Option<&'static str> {
    let programs = command.split([' ', '(', '\n']).filter_map(Tool::of);
    let mut languages: Vec<Option<&str>> = programs.map(|tool| tool.language.as_deref()).collect();
    languages.dedup();
    if let [only] = languages[..] { only } else { None }
}

fn stays_here(gate: &Gate, files: &Files) -> bool {
    let read = |path: &str| files.read(path);
    let behind = Definition::text_behind(&gate.folder, &gate.command, &read);
    let ships = |text: &str| setup::installer(text).is_none() && is_outward(text);
    [&gate.command, &behind].iter().all(|text| !ships(text) && !needs_containers(text))
}
