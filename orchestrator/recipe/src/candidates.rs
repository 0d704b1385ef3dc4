//! Makes candidates of CI's jobs and of the table's rows, and works out which parts each is for.

use store::ledger::Gate;

use crate::ci::{Taken, is_outward, needs_containers};
use crate::ecosystem::{TABLE, Tool, first_match};
use crate::files::is_within;
use crate::script::Definition;
use crate::service::{compose_services, merge_services};
use crate::{Candidate, Files, Machine, Part, Proposal, Service, setup};

impl Proposal {
    /// The parts that a command in `folders` may test, and those that it is expected to.
    pub(crate) fn reach(&self, folders: &[String], language: Option<&str>) -> (Vec<usize>, Vec<usize>) {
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

    pub(crate) fn add_job(&mut self, job: &Taken, files: &Files, machine: &Machine) {
        let candidate = |gate: &Gate, folders: &[String]| {
            let (reach, aim) = self.reach(folders, language_of(&gate.command));
            let steps = [job.setup.clone(), self.installed_by_actions(job, &aim, files, machine)].concat();
            let mut services = Vec::new();
            merge_services(&mut services, job.services.iter().cloned());
            Candidate {
                source: job.source.clone(),
                is_from_ci: true,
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
        // A variant runs the same tests in another way, so it is of use only where nothing else runs them.
        if is_new && (rivals == 0 || !job.is_variant) {
            self.tests.push(test.clone());
            if rivals > 0 && job.is_other_suite {
                test.gate.name =
                    format!("test {}", 2 + self.checks.iter().filter(|it| it.gate.name.starts_with("test")).count());
                self.checks.push(test);
            }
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
            let has_action = tool.actions.iter().any(|word| job.text.contains(word));
            let uses_tool = tool.programs.first().is_some_and(|program| job.text.contains(&format!("{program} ")));
            if has_action || (uses_tool && !tool.installs.is_empty() && !job.setup.iter().any(installs)) {
                steps.extend(setup::of_tool(tool, part, files, machine));
            }
        }
        steps
    }

    /// Adds the rules of make and its kind in `folder`. A project that wraps its tests knows best how they are run.
    pub(crate) fn add_wrappers(&mut self, folder: &str, files: &Files, machine: &Machine) {
        let (reach, aim) = self.reach(&[folder.into()], None);
        let steps: Vec<String> =
            aim.iter().flat_map(|place| usual_setup(&self.parts[*place], files, machine)).collect();
        for tool in TABLE.tool.iter().filter(|tool| tool.language.is_none()) {
            let template = self.template(steps.clone(), folder, &reach, &aim);
            self.add_commands(tool, &template, files);
        }
    }

    pub(crate) fn add_manifests(&mut self, place: usize, files: &Files, machine: &Machine) {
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
            is_from_ci: false,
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
                if !stays_here(&gate, files) {
                    let note = format!("{gate}, from {source}, is not tried, as it publishes or drives containers");
                    self.notes.extend(Some(note).filter(|note| row.name == "test" && !self.notes.contains(note)));
                } else if !is_known {
                    list.push(Candidate { source, gate, ..template.clone() });
                }
            }
        }
    }
}

/// Those of the jobs that run tests, or else those of the compose files.
pub(crate) fn services(jobs: &[Taken], files: &Files) -> Vec<Service> {
    let mut services = Vec::new();
    merge_services(&mut services, jobs.iter().filter(|job| job.test.is_some()).flat_map(|job| job.services.clone()));
    if services.is_empty() { compose_services(files) } else { services }
}

pub(crate) fn usual_setup(part: &Part, files: &Files, machine: &Machine) -> Vec<String> {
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

pub(crate) fn stays_here(gate: &Gate, files: &Files) -> bool {
    let read = |path: &str| files.read(path);
    let behind = Definition::text_behind(&gate.folder, &gate.command, &read);
    let ships = |text: &str| setup::installer(text).is_none() && is_outward(text);
    [&gate.command, &behind].iter().all(|text| !ships(text) && !needs_containers(text))
}
