//! Runs gates, believing only their exit codes.

use std::time::{Duration, Instant};

use anyhow::Result;
use store::ledger::Gate;

use super::Recipe;
use crate::git::{Commit, Tree, Worktree};
use crate::process::{Exit, Interrupted, Launch, Next, confine};
use crate::work::{Use, Watch, Workshop};

/// How much of a command's output is held to pick the evidence from, at each end.
const HELD_BYTES: usize = 256 << 10;
const EVIDENCE_BYTES: usize = 6_000;

/// Proof that a tree passed the gates in a worktree that no agent writes. Only this file makes one, and
/// the landing branch moves only for one.
pub struct Passed {
    tree: Tree,
    /// The failure that did not happen again.
    pub flaky: Option<Red>,
}

impl Passed {
    pub fn tree(&self) -> &Tree {
        &self.tree
    }
}

#[derive(Clone, Debug)]
pub struct Red {
    pub gate: Gate,
    pub exit: Exit,
    /// Its output, trimmed to what matters.
    pub log: String,
    pub took: Duration,
}

impl std::fmt::Display for Red {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} (`{}`) {}:\n{}", self.gate.name, self.gate.command, self.exit, self.log)
    }
}

impl Workshop {
    /// Judges `tree` in the gate worktree `number`, unless it has passed before. `retry` says whether a
    /// failure deserves a second run.
    pub(crate) async fn judge(
        &self,
        number: u32,
        base: &Commit,
        tree: &Tree,
        recipe: &Recipe,
        watch: &Watch,
        retry: impl Fn(&Red) -> bool,
    ) -> Result<Result<Passed, Red>> {
        let digest = recipe.digest(&self.settings);
        if self.project.store.has_passed(&tree.0, &digest)? {
            return Ok(Ok(Passed { tree: tree.clone(), flaky: None }));
        }
        let mut flaky = None;
        loop {
            let worktree = self.furnish(number, Use::Gate, base, tree).await?;
            let red = match self.set_up(&worktree, Use::Gate, watch).await? {
                None => self.first_red(&worktree, &recipe.gates, watch).await?,
                red => red,
            };
            match red {
                None => break,
                Some(red) if flaky.is_none() && retry(&red) => flaky = Some(red),
                Some(red) => return Ok(Err(red)),
            }
        }
        self.project.store.record_pass(&tree.0, &digest)?;
        Ok(Ok(Passed { tree: tree.clone(), flaky }))
    }

    /// Tries the gates on the base, whatever has passed before, since it is the machine that is in
    /// question. Of `checks`, the green ones join `recipe` and the others are returned.
    pub(crate) async fn prove(
        &self,
        worktree: &Worktree,
        tree: &Tree,
        recipe: &mut Recipe,
        checks: Vec<Gate>,
        watch: &Watch,
    ) -> Result<(Result<Passed, Red>, Vec<Red>)> {
        if let Some(red) = self.set_up(worktree, Use::Gate, watch).await? {
            return Ok((Err(red), Vec::new()));
        }
        let began = Instant::now();
        if let Some(red) = self.first_red(worktree, &recipe.gates, watch).await? {
            return Ok((Err(red), Vec::new()));
        }
        let mut dropped = Vec::new();
        for check in checks {
            match self.run(worktree, Use::Gate, &check, watch).await? {
                Some(red) => dropped.push(red),
                None => recipe.gates.push(check),
            }
        }
        self.project.store.record_gate_time(began.elapsed().into())?;
        self.project.store.record_pass(&tree.0, &recipe.digest(&self.settings))?;
        Ok((Ok(Passed { tree: tree.clone(), flaky: None }), dropped))
    }

    async fn first_red(&self, worktree: &Worktree, gates: &[Gate], watch: &Watch) -> Result<Option<Red>> {
        for gate in gates {
            if let Some(red) = self.run(worktree, Use::Gate, gate, watch).await? {
                return Ok(Some(red));
            }
        }
        Ok(None)
    }

    /// Runs one confined command in a worktree.
    pub(crate) async fn run(
        &self,
        worktree: &Worktree,
        purpose: Use,
        gate: &Gate,
        watch: &Watch,
    ) -> Result<Option<Red>> {
        watch.doing(&gate.command);
        watch.log(&format!("$ {}\n", gate.command));
        let (limits, began) = (&self.settings.limits, Instant::now());
        let mut environment = self.environment(worktree, purpose)?;
        if environment.get("CI").is_none() {
            environment.set("CI", "true");
        }
        let launch = Launch {
            command: confine::shell(&gate.command),
            folder: &worktree.path,
            environment: &environment,
            input: None,
            timeout: limits.gate_timeout.0.duration(),
            idle: limits.gate_idle.0.duration(),
            cancel: watch.cancel.clone(),
        };
        let (mut child, mut output) = (launch.spawn()?, String::new());
        let exit = loop {
            match child.next().await? {
                Next::Line(line) => {
                    watch.log(&line);
                    output += &line;
                    if output.len() > 3 * HELD_BYTES {
                        let middle = output.floor_char_boundary(HELD_BYTES)
                            ..output.floor_char_boundary(output.len() - HELD_BYTES);
                        output.replace_range(middle, "\n");
                    }
                }
                Next::Exit(exit) => break exit,
            }
        };
        match exit {
            Exit::Code(0) => Ok(None),
            // A failure on a full disk says nothing about the tree.
            _ if exit == Exit::Cancelled || self.is_disk_low() => Err(Interrupted.into()),
            _ => Ok(Some(Red {
                gate: gate.clone(),
                exit,
                log: prompts::trim_log(&output, EVIDENCE_BYTES),
                took: began.elapsed(),
            })),
        }
    }
}
