//! Where worktrees share the user's network, gates that need a fixed port take turns.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use store::ledger::Gate;

use super::Red;
use crate::git::Worktree;
use crate::process::Interrupted;
use crate::process::network::forward;
use crate::work::{Use, Watch, Workshop};

/// The fact that this project's gates have needed a fixed port.
const TAKES_TURNS: &str = "gates take turns";
/// An agent's own run of the tests may hold the port, so a gate is tried again after each of these many seconds.
const PAUSES: [u64; 7] = [0, 1, 2, 5, 15, 30, 60];

impl Red {
    /// The C library's words for the error, and its name.
    fn found_port_taken(&self) -> bool {
        let output = self.output.to_lowercase();
        ["address already in use", "eaddrinuse", "addrinuse", "is already in use"]
            .iter()
            .any(|words| output.contains(words))
    }
}

impl Workshop {
    pub(crate) fn takes_turns(&self) -> bool {
        matches!(self.project.store.fact(TAKES_TURNS), Ok(Some(true)))
    }

    /// The worktree's servers that can be given the port on which tests expect them, since the user has nothing there.
    pub(crate) fn forwardable(&self, worktree: &Worktree) -> BTreeMap<u16, u16> {
        let mut ports = self
            .networks
            .places
            .borrow()
            .get(&worktree.number)
            .map(|place| place.relocated.clone())
            .unwrap_or_default();
        ports.retain(|usual, _| !self.reach.listening.contains(usual));
        ports
    }

    /// Runs a gate. If it fails for want of a port, that is not the tree's fault, and it is run again alone.
    pub(super) async fn run_gate(&self, worktree: &Worktree, gate: &Gate, watch: &Watch) -> Result<Option<Red>> {
        if self.has_private_networks() {
            return self.run(worktree, Use::Gate, gate, watch).await;
        }
        if !self.takes_turns() {
            let together = self.networks.gate_turns.read().await;
            let result = self.run(worktree, Use::Gate, gate, watch).await?;
            drop(together);
            let names_port =
                |red: &Red| self.forwardable(worktree).keys().any(|port| red.output.contains(&port.to_string()));
            if !result.as_ref().is_some_and(|red| red.found_port_taken() || names_port(red)) {
                return Ok(result);
            }
            self.project.store.set_fact(TAKES_TURNS, &true)?;
        }
        let _alone = watch.cancel.run_until_cancelled(self.networks.gate_turns.write()).await.ok_or(Interrupted)?;
        let _relays: Vec<_> =
            self.forwardable(worktree).into_iter().filter_map(|(from, to)| forward(from, to).ok()).collect();
        let mut result = None;
        // Before the run begins, nothing of ours can be holding the port.
        for pause in &PAUSES[..if watch.run.is_some() { PAUSES.len() } else { 1 }] {
            watch
                .cancel
                .run_until_cancelled(tokio::time::sleep(Duration::from_secs(*pause)))
                .await
                .ok_or(Interrupted)?;
            result = self.run(worktree, Use::Gate, gate, watch).await?;
            if !result.as_ref().is_some_and(Red::found_port_taken) {
                break;
            }
        }
        Ok(result)
    }
}
