//! Tries candidates until every part has a gate that passes, and that has been seen to fail.

use anyhow::Result;
use store::ledger::Gate;

use crate::probe::{Probe, Suite, suites};
use crate::{Candidate, Files, Proposal, Recipe};

pub use crate::trial::{Damage, Failure, Reason, Rejected, Trial};

/// How many of CI's jobs may fail for the same part, before the manifests have their turn.
const MOST_JOBS_TRIED: usize = 2;
/// How many candidates are tried for suites that a part's gate leaves out. Each that does not help costs a full run.
const MOST_FURTHER_TRIES: usize = 3;

/// A search in progress.
pub struct Search<'a, T: Trial> {
    proposal: &'a Proposal,
    files: &'a Files<'a>,
    trial: &'a T,
    /// The parts that have a gate, or need none.
    settled: Vec<usize>,
    /// The suites that no gate runs yet.
    unrun: Vec<Suite>,
    /// The gates that have held so far.
    pub recipe: Recipe,
    /// The test commands that have not.
    pub rejected: Vec<Rejected<T::Failure>>,
}

impl<'a, T: Trial> Search<'a, T> {
    /// No gate is looked for on behalf of the parts that are `left_out`.
    pub fn new(proposal: &'a Proposal, files: &'a Files<'a>, trial: &'a T, left_out: Vec<usize>) -> Self {
        let mut unrun = suites(&proposal.parts);
        unrun.retain(|suite| !left_out.contains(&suite.part));
        Self { proposal, files, trial, settled: left_out, unrun, recipe: Recipe::default(), rejected: Vec::new() }
    }

    /// The parts with tests that no gate runs yet.
    pub fn open_parts(&self) -> Vec<usize> {
        let is_open = |place: &usize| !self.proposal.parts[*place].tests.is_empty() && !self.settled.contains(place);
        (0..self.proposal.parts.len()).filter(is_open).collect()
    }

    /// The folders whose tests no gate runs, though one runs others of the same part.
    pub fn unrun_folders(&self) -> Vec<&str> {
        self.unrun
            .iter()
            .filter(|suite| self.settled.contains(&suite.part))
            .map(|suite| suite.folder.as_str())
            .collect()
    }

    /// Tries each of `candidates` that could still add something.
    pub async fn try_tests(&mut self, candidates: &[Candidate]) -> Result<()> {
        let mut further_tries = 0;
        for candidate in candidates {
            let mut recipe = self.recipe.clone();
            recipe.add(candidate);
            let is_doomed = |old: &Rejected<T::Failure>| {
                let is_same_gate = old.candidate.gate == candidate.gate;
                old.recipe.setup == recipe.setup && (is_same_gate || old.failure().is_some_and(Failure::is_setup))
            };
            let rivals = || self.rejected.iter().filter(|old| old.candidate.aim == candidate.aim);
            let has_had_its_turn = candidate.is_from_ci && rivals().count() >= MOST_JOBS_TRIED;
            if has_had_its_turn || self.recipe.has(candidate) || self.rejected.iter().any(is_doomed) {
                continue;
            }
            if !self.proposal.is_wanted(candidate, &self.settled, &self.recipe) {
                let may_add = self.unrun.iter().any(|suite| candidate.aim.contains(&suite.part));
                if !may_add || further_tries >= MOST_FURTHER_TRIES {
                    continue;
                }
                further_tries += 1;
            }
            // After one has failed in the tests themselves, the next probably will, and one run shows that.
            let is_likely_red = rivals().any(|old| matches!(old.reason, Reason::FailsInTests(_)));
            let open: Vec<&Suite> = self.unrun.iter().filter(|suite| candidate.reach.contains(&suite.part)).collect();
            let probe =
                Probe { proposal: self.proposal, files: self.files, trial: self.trial, candidate, recipe: &recipe };
            match probe.prove(open, is_likely_red).await? {
                Ok(run) => {
                    let (parts, numbers): (Vec<usize>, Vec<usize>) = run.iter().map(|it| (it.part, it.number)).unzip();
                    self.settled.extend(parts);
                    self.unrun.retain(|suite| !numbers.contains(&suite.number));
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
