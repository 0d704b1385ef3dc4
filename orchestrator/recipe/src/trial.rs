//! What a search needs of a worktree, and what comes of a candidate that does not hold.

use anyhow::Result;
use store::ledger::Gate;

use crate::{Candidate, Recipe};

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
