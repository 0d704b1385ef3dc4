//! Tries candidates until every part has a gate that passes, and that has been seen to fail.
//!
//! A gate is run with a part's tests broken, then with its source broken, and last on the commit as it is. That order
//! needs one full run, leaves the worktree healthy, and exposes a command that only works the first time.

use anyhow::Result;
use store::ledger::Gate;

use crate::script::Definition;
use crate::{Candidate, Files, Proposal, Recipe};

/// A gate that has noticed this many parts in a row is trusted with the rest of its workspace.
const MOST_PROBES: usize = 6;
/// Enough for any gate to trip over, and few enough to write quickly.
const MOST_BROKEN: usize = 3_000;
const MARK: &str = "nightloop_broke_this";

/// What is wrong with the files during a trial.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Damage {
    /// Nothing: it is the commit as it is.
    None,
    /// Test files are broken.
    Tests,
    /// Source files are broken.
    Source,
}

/// A failed run.
pub trait Failure {
    /// What it printed.
    fn output(&self) -> &str;
    /// Whether the set-up failed, so that the gate never started.
    fn is_setup(&self) -> bool;
}

/// A scratch worktree of the commit.
#[allow(async_fn_in_trait, reason = "a run's futures all live on one thread")]
pub trait Trial {
    /// How a run failed.
    type Failure: Failure;

    /// Prepares the worktree for `recipe`, replaces each of the `broken` files by its text, and runs `gate`.
    async fn run(
        &self,
        recipe: &Recipe,
        gate: &Gate,
        damage: Damage,
        broken: &[(String, String)],
    ) -> Result<Option<Self::Failure>>;

    /// Hears of each candidate that is given up. For a check, `kept` is the recipe without it.
    fn dropped(&self, rejected: &Rejected<Self::Failure>, kept: Option<&Recipe>) -> Result<()>;
}

/// Why a candidate is no gate.
pub enum Reason<F> {
    /// It fails on the commit as it is.
    Fails(F),
    /// The same, and it has been seen to load the tests.
    FailsInTests(F),
    /// It stays green despite this damage.
    Ignores(Damage),
}

/// A candidate that is no gate.
pub struct Rejected<F> {
    /// What was tried.
    pub candidate: Candidate,
    /// The recipe with which it was.
    pub recipe: Recipe,
    /// What happened.
    pub reason: Reason<F>,
}

impl<F> Rejected<F> {
    /// How it failed, if it did.
    pub fn failure(&self) -> Option<&F> {
        match &self.reason {
            Reason::Fails(failure) | Reason::FailsInTests(failure) => Some(failure),
            Reason::Ignores(_) => None,
        }
    }
}

/// A search in progress.
pub struct Search<'a, T: Trial> {
    proposal: &'a Proposal,
    files: &'a Files<'a>,
    trial: &'a T,
    /// The parts that need no further gate.
    settled: Vec<usize>,
    /// The gates that have held so far.
    pub recipe: Recipe,
    /// The test commands that have not.
    pub rejected: Vec<Rejected<T::Failure>>,
}

impl<'a, T: Trial> Search<'a, T> {
    /// No gate is looked for on behalf of the parts that are `left_out`.
    pub fn new(proposal: &'a Proposal, files: &'a Files<'a>, trial: &'a T, left_out: Vec<usize>) -> Self {
        Self { proposal, files, trial, settled: left_out, recipe: Recipe::default(), rejected: Vec::new() }
    }

    /// The parts with tests that no gate runs yet.
    pub fn open_parts(&self) -> Vec<usize> {
        let is_open = |place: &usize| !self.proposal.parts[*place].tests.is_empty() && !self.settled.contains(place);
        (0..self.proposal.parts.len()).filter(is_open).collect()
    }

    /// Tries each of `candidates` that could still add something.
    pub async fn try_tests(&mut self, candidates: &[Candidate]) -> Result<()> {
        for candidate in candidates {
            let mut recipe = self.recipe.clone();
            recipe.add(candidate);
            let is_doomed = |old: &Rejected<T::Failure>| {
                let is_same_gate = old.candidate.gate == candidate.gate;
                old.recipe.setup == recipe.setup && (is_same_gate || old.failure().is_some_and(Failure::is_setup))
            };
            if !self.proposal.is_wanted(candidate, &self.settled, &self.recipe) || self.rejected.iter().any(is_doomed) {
                continue;
            }
            match self.prove(candidate, &recipe).await? {
                Ok(parts) => {
                    self.settled.extend(parts);
                    self.recipe = recipe;
                }
                Err(reason) => {
                    let rejected = Rejected { candidate: candidate.clone(), recipe, reason };
                    self.trial.dropped(&rejected, None)?;
                    self.rejected.push(rejected);
                }
            }
        }
        Ok(())
    }

    /// The parts that `candidate` has been seen to test.
    async fn prove(&self, candidate: &Candidate, recipe: &Recipe) -> Result<Result<Vec<usize>, Reason<T::Failure>>> {
        let gate = &candidate.gate;
        let open: Vec<usize> = self.open_parts().into_iter().filter(|place| candidate.reach.contains(place)).collect();
        let (mut tested, mut unknown, mut has_loaded_tests) = (Vec::new(), open.clone(), false);
        for probe in 0.. {
            if unknown.is_empty() {
                break;
            }
            let broken = self.broken(gate, &unknown, Damage::Tests);
            let Some(failure) = self.trial.run(recipe, gate, Damage::Tests, &broken).await? else { break };
            if failure.is_setup() {
                return Ok(Err(Reason::Fails(failure)));
            }
            let mut seen: Vec<usize> =
                unknown.iter().copied().filter(|it| failure.output().contains(&mark(*it))).collect();
            has_loaded_tests |= !seen.is_empty();
            if unknown.len() == 1 {
                seen = unknown.clone();
            } else if seen.is_empty() {
                // It may fail whatever the files hold, which is better found out before any more probes.
                if let Some(failure) = self.trial.run(recipe, gate, Damage::None, &[]).await? {
                    return Ok(Err(Reason::Fails(failure)));
                }
                seen = self.tested_among(&unknown, gate, recipe).await?;
                unknown.clear();
            } else if probe + 1 >= MOST_PROBES {
                seen.extend(unknown.iter().filter(|place| candidate.aim.contains(place)));
                unknown.clear();
            }
            unknown.retain(|place| !seen.contains(place));
            tested.extend(seen);
        }
        if tested.is_empty() && !open.is_empty() {
            return Ok(Err(Reason::Ignores(Damage::Tests)));
        }
        let broken = if open.is_empty() { self.all_broken(gate) } else { self.broken(gate, &tested, Damage::Source) };
        if !broken.is_empty() {
            match self.trial.run(recipe, gate, Damage::Source, &broken).await? {
                None => return Ok(Err(Reason::Ignores(Damage::Source))),
                Some(failure) if failure.is_setup() => return Ok(Err(Reason::Fails(failure))),
                Some(_) => {}
            }
        }
        Ok(match self.trial.run(recipe, gate, Damage::None, &[]).await? {
            None => Ok(tested),
            Some(failure) if has_loaded_tests => Err(Reason::FailsInTests(failure)),
            Some(failure) => Err(Reason::Fails(failure)),
        })
    }

    /// For a gate that fails without saying on what, each part has to be broken alone.
    async fn tested_among(&self, parts: &[usize], gate: &Gate, recipe: &Recipe) -> Result<Vec<usize>> {
        let mut tested = Vec::new();
        for (probe, place) in parts.iter().enumerate() {
            let is_trusted = probe >= MOST_PROBES && tested.len() == probe;
            let broken = self.broken(gate, &[*place], Damage::Tests);
            if is_trusted || self.trial.run(recipe, gate, Damage::Tests, &broken).await?.is_some() {
                tested.push(*place);
            }
        }
        Ok(tested)
    }

    /// The files of `parts` to break, each with its new text. The gate's own scripts are spared.
    fn broken(&self, gate: &Gate, parts: &[usize], damage: Damage) -> Vec<(String, String)> {
        let scripts = self.definition(gate).scripts;
        let of_part = |place: &usize| {
            let part = &self.proposal.parts[*place];
            let all = if damage == Damage::Tests { &part.tests } else { &part.sources };
            let mut paths: Vec<&String> = all.iter().filter(|path| !scripts.contains(*path)).collect();
            // Where the script that the gate runs is the only test, breaking it is all that can be done.
            if paths.is_empty() && damage == Damage::Tests {
                paths.extend(all);
            }
            let text = part.broken(&mark(*place));
            paths.into_iter().take(MOST_BROKEN).map(move |path| (path.clone(), text.clone()))
        };
        parts.iter().flat_map(of_part).collect()
    }

    /// The same where no test file is known, and so nothing tells which files are the source.
    fn all_broken(&self, gate: &Gate) -> Vec<(String, String)> {
        let code = self.broken(gate, &(0..self.proposal.parts.len()).collect::<Vec<_>>(), Damage::Source);
        if !code.is_empty() {
            return code;
        }
        let Definition { scripts, entries } = self.definition(gate);
        let is_source = |path: &&String| {
            let defines_gate = scripts.contains(*path) || entries.iter().any(|(file, ..)| file == *path);
            !defines_gate && !path.starts_with('.') && !crate::is_setup_input(path)
        };
        self.files
            .paths()
            .iter()
            .filter(is_source)
            .take(MOST_BROKEN)
            .map(|path| (path.clone(), format!("{MARK} )(\n")))
            .collect()
    }

    fn definition(&self, gate: &Gate) -> Definition {
        Definition::of([(gate.folder.clone(), gate.command.clone())], &|path| self.files.read(path))
    }

    /// Keeps the checks that pass on the commit as it is, one of each kind for each part.
    pub async fn try_checks(&mut self) -> Result<()> {
        let mut kept = Vec::new();
        // Each set-up that was tried in vain, with its gate unless it failed by itself.
        let mut failed: Vec<(Vec<String>, Option<&Gate>)> = Vec::new();
        for check in &self.proposal.checks {
            let mut recipe = self.recipe.clone();
            recipe.add_check(check);
            let is_doomed =
                failed.iter().any(|(setup, gate)| *setup == recipe.setup && gate.is_none_or(|it| *it == check.gate));
            if self.recipe.has(check) {
                kept.push(check);
            } else if !check.is_among(&kept) && !is_doomed {
                match self.trial.run(&recipe, &check.gate, Damage::None, &[]).await? {
                    None => {
                        kept.push(check);
                        self.recipe = recipe;
                    }
                    Some(failure) => {
                        failed.push((recipe.setup.clone(), (!failure.is_setup()).then_some(&check.gate)));
                        let rejected = Rejected { candidate: check.clone(), recipe, reason: Reason::Fails(failure) };
                        self.trial.dropped(&rejected, Some(&self.recipe))?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn mark(part: usize) -> String {
    format!("{MARK}_{part}_")
}
