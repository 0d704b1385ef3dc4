//! The recipe that a run works with.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use store::ledger::Gate;

use crate::service::merge_services;
use crate::{Candidate, Part, Service, is_within, setup};

/// How a worktree is prepared, and what a tree must pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    /// Commands that start at the root, in order.
    pub setup: Vec<String>,
    /// The throwaway servers.
    pub services: Vec<Service>,
    /// The gates, in order.
    pub gates: Vec<Gate>,
    /// Where each step and gate came from, by its text.
    pub sources: BTreeMap<String, String>,
    /// The gates were detected, and none of them runs tests.
    pub lacks_test_command: bool,
    /// The project has no test for its test command to run.
    pub lacks_tests: bool,
    /// The folder and the language of each part, and whether its tests are run.
    pub coverage: Vec<(String, String, Coverage)>,
}

/// Whether the gates run a part's tests.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Coverage {
    /// They do, or it has none.
    Tested,
    /// They do not, and a change to it is reported as untested.
    Untested,
    /// They cannot, and nobody has agreed to go without, so no change to it lands.
    OffLimits,
}

impl Recipe {
    /// Whether one of the gates already runs the command of `candidate`.
    pub fn has(&self, candidate: &Candidate) -> bool {
        let plain = |command: &str| format!("&& {} &&", command.replace(" run ", " "));
        let runs_it = |gate: &Gate| plain(&gate.command).contains(&plain(&candidate.gate.command));
        self.gates.iter().any(|gate| gate.folder == candidate.gate.folder && runs_it(gate))
    }

    /// Adds a gate with all that it needs.
    pub fn add(&mut self, candidate: &Candidate) {
        for step in &candidate.setup {
            if !self.setup.contains(step) {
                self.setup.push(step.clone());
            }
        }
        for line in candidate.setup.iter().cloned().chain([candidate.gate.to_string()]) {
            self.sources.entry(line).or_insert_with(|| candidate.source.clone());
        }
        merge_services(&mut self.services, candidate.services.iter().cloned());
        if !self.has(candidate) {
            self.gates.push(candidate.gate.clone());
        }
    }

    /// The same for a check, which must not install other versions over those that the tests have passed with.
    pub fn add_check(&mut self, check: &Candidate) {
        let place =
            |step: &String| (setup::parse(step).0, setup::installer(step).and_then(|tool| tool.language.as_ref()));
        let program =
            check.gate.command.split(' ').find(|word| !["python3", "python", "-m", "uv", "run"].contains(word));
        // A step that names the check's own program only adds that.
        let is_needed = |step: &&String| {
            let names_program =
                program.is_some_and(|program| step.split(' ').skip(2).any(|word| word.starts_with(program)));
            names_program || self.setup.iter().all(|done| place(done) != place(step))
        };
        let steps = setup::complete(check.setup.iter().filter(is_needed).cloned().collect());
        let services = if check.gate.name.contains("test") { check.services.clone() } else { Vec::new() };
        self.add(&Candidate { setup: steps, services, ..check.clone() });
    }

    /// Records whether the gates run the tests of `part`.
    pub fn note_coverage(&mut self, part: &Part, coverage: Coverage) {
        self.coverage.push((part.folder.clone(), part.language().into(), coverage));
    }

    /// The coverage of the innermost part that the file at `path` belongs to.
    pub fn coverage_of(&self, path: &str) -> Coverage {
        let language = crate::part::language_of(path);
        let owners = self
            .coverage
            .iter()
            .filter(|(folder, name, _)| is_within(path, folder) && language.is_none_or(|it| it == name));
        let owner = owners.max_by_key(|(folder, _, coverage)| (folder.len(), *coverage == Coverage::Tested));
        owner.map_or(Coverage::Tested, |(.., coverage)| *coverage)
    }

    /// Where a step or a gate came from.
    pub fn source_of(&self, line: &impl ToString) -> &str {
        self.sources.get(&line.to_string()).map_or("nightloop.toml", String::as_str)
    }
}
