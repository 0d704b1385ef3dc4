//! Sees whether one candidate is a gate.
//!
//! It is run with the tests broken, then with the source broken, and last on the commit as it is. That order needs one
//! full run, leaves the worktree healthy, and exposes a command that only works the first time.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::script::Definition;
use crate::trial::{Damage, Failure, Reason, Trial};
use crate::{Candidate, Files, Part, Proposal, Recipe};

/// A gate that has noticed this many suites in a row is trusted with the rest of those that it is meant for.
const MOST_PROBES: usize = 6;
/// A part with more folders of tests has them beside its code, and one command finds them all.
const MOST_SUITES: usize = 5;
/// Enough for any gate to trip over, and few enough to write quickly.
const MOST_BROKEN: usize = 3_000;
const MARK: &str = "nightloop_broke_this";

/// Tests that are probably run together, as those in `tests/unit` are.
pub struct Suite {
    /// It is in the text of its broken files, so that a gate's output shows which it has loaded.
    pub number: usize,
    pub part: usize,
    pub folder: String,
    files: Vec<String>,
}

impl Suite {
    fn mark(&self) -> String {
        format!("{MARK}_{}_", self.number)
    }
}

pub fn suites(parts: &[Part]) -> Vec<Suite> {
    let mut suites = Vec::new();
    for (place, part) in parts.iter().enumerate().filter(|(_, part)| !part.tests.is_empty()) {
        let mut folders: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for test in part.named_tests() {
            folders.entry(part.suite_folder(test)).or_default().push(test.clone());
        }
        if !(2..=MOST_SUITES).contains(&folders.len()) {
            folders = [(part.folder.as_str(), part.tests.clone())].into();
        }
        for (folder, files) in folders {
            suites.push(Suite { number: suites.len(), part: place, folder: folder.into(), files });
        }
    }
    suites
}

pub struct Probe<'a, T> {
    pub proposal: &'a Proposal,
    pub files: &'a Files<'a>,
    pub trial: &'a T,
    pub candidate: &'a Candidate,
    pub recipe: &'a Recipe,
}

type Verdict<'s, T> = Result<Result<Vec<&'s Suite>, Reason<<T as Trial>::Failure>>>;

impl<T: Trial> Probe<'_, T> {
    async fn run(&self, damage: Damage, broken: &[(String, String)]) -> Result<Option<T::Failure>> {
        self.trial.run(self.recipe, &self.candidate.gate, damage, broken).await
    }

    /// Those of the `open` suites that the candidate has been seen to run.
    pub async fn prove<'s>(&self, open: Vec<&'s Suite>, is_likely_red: bool) -> Verdict<'s, T> {
        if is_likely_red && let Some(failure) = self.run(Damage::None, &[]).await? {
            return Ok(Err(Reason::Fails(failure)));
        }
        let (mut tested, mut unknown, mut has_loaded_tests) = (Vec::new(), open.clone(), false);
        for probe in 1.. {
            if unknown.is_empty() {
                break;
            }
            let Some(failure) = self.run(Damage::Tests, &self.broken_tests(&unknown)).await? else { break };
            if failure.is_setup() {
                return Ok(Err(Reason::Fails(failure)));
            }
            let (seen, unseen): (Vec<&Suite>, Vec<&Suite>) =
                unknown.iter().partition(|suite| failure.output().contains(&suite.mark()));
            has_loaded_tests |= !seen.is_empty();
            if unknown.len() == 1 {
                tested.append(&mut unknown);
            } else if seen.is_empty() {
                // It may fail whatever the files hold, which is better found out before any more probes.
                if let Some(failure) = self.run(Damage::None, &[]).await? {
                    return Ok(Err(if has_loaded_tests {
                        Reason::FailsInTests(failure)
                    } else {
                        Reason::Fails(failure)
                    }));
                }
                tested.extend(self.run_among(&std::mem::take(&mut unknown)).await?);
            } else {
                tested.extend(seen);
                unknown = unseen;
                if probe >= MOST_PROBES {
                    tested.extend(unknown.drain(..).filter(|suite| self.candidate.aim.contains(&suite.part)));
                }
            }
        }
        if tested.is_empty() && !open.is_empty() {
            return Ok(Err(Reason::Ignores(Damage::Tests)));
        }
        let broken = self.broken_source(&tested);
        if !broken.is_empty() {
            match self.run(Damage::Source, &broken).await? {
                None => return Ok(Err(Reason::Ignores(Damage::Source))),
                Some(failure) if failure.is_setup() => return Ok(Err(Reason::Fails(failure))),
                Some(_) => {}
            }
        }
        Ok(match self.run(Damage::None, &[]).await? {
            None => Ok(tested),
            Some(failure) if has_loaded_tests => Err(Reason::FailsInTests(failure)),
            Some(failure) => Err(Reason::Fails(failure)),
        })
    }

    /// For a gate that fails without saying on what, each suite has to be broken alone.
    async fn run_among<'s>(&self, suites: &[&'s Suite]) -> Result<Vec<&'s Suite>> {
        let mut tested = Vec::new();
        for (probe, suite) in suites.iter().enumerate() {
            let is_trusted = probe >= MOST_PROBES && tested.len() == probe;
            if is_trusted || self.run(Damage::Tests, &self.broken_tests(&[suite])).await?.is_some() {
                tested.push(*suite);
            }
        }
        Ok(tested)
    }

    /// The files to replace, each with its new text. The gate's own scripts are spared.
    fn broken_tests(&self, suites: &[&Suite]) -> Vec<(String, String)> {
        let scripts = self.definition().scripts;
        let of_suite = |suite: &&Suite| {
            let mut paths: Vec<&String> = suite.files.iter().filter(|path| !scripts.contains(*path)).collect();
            // Where the script that the gate runs is the only test, breaking it is all that can be done.
            if paths.is_empty() {
                paths.extend(&suite.files);
            }
            replaced(paths, &self.proposal.parts[suite.part].broken(&suite.mark()))
        };
        suites.iter().flat_map(of_suite).collect()
    }

    /// The source of the parts that the `tested` suites belong to. Where no test is known, any file may be the source.
    fn broken_source(&self, tested: &[&Suite]) -> Vec<(String, String)> {
        let Definition { scripts, entries } = self.definition();
        let is_wanted = |place: &usize| tested.is_empty() || tested.iter().any(|suite| suite.part == *place);
        let parts = (0..self.proposal.parts.len()).filter(is_wanted).map(|place| &self.proposal.parts[place]);
        let of_part =
            |part: &Part| replaced(part.sources.iter().filter(|path| !scripts.contains(*path)), &part.broken(MARK));
        let code: Vec<(String, String)> = parts.flat_map(of_part).collect();
        if !code.is_empty() || !tested.is_empty() {
            return code;
        }
        let is_source = |path: &&String| {
            let defines_gate = scripts.contains(*path) || entries.iter().any(|(file, ..)| file == *path);
            !defines_gate && !path.starts_with('.') && !crate::is_setup_input(path)
        };
        replaced(self.files.paths().iter().filter(is_source), &format!("{MARK} )(\n"))
    }

    fn definition(&self) -> Definition {
        let gate = &self.candidate.gate;
        Definition::of([(gate.folder.clone(), gate.command.clone())], &|path| self.files.read(path))
    }
}

fn replaced<'a>(paths: impl IntoIterator<Item = &'a String>, text: &str) -> Vec<(String, String)> {
    paths.into_iter().take(MOST_BROKEN).map(|path| (path.clone(), text.to_owned())).collect()
}
