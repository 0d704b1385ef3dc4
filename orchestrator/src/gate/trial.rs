//! Runs gates, believing only their exit codes.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::Result;
use recipe::Recipe;
use store::ledger::Gate;

use super::project_recipe::digest;
use crate::git::{Commit, Tree, Worktree};
use crate::prepare::Serving;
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
    /// The start and the end of what it printed.
    pub output: String,
    pub took: Duration,
}

impl Red {
    /// The name under which a step of the set-up runs.
    pub const SETUP: &str = "set-up";

    /// Its output, trimmed to what matters.
    pub fn log(&self, bytes: usize) -> String {
        prompts::trim_log(&self.output, bytes)
    }
}

impl std::fmt::Display for Red {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}:\n{}", self.gate, self.exit, self.log(EVIDENCE_BYTES))
    }
}

impl recipe::search::Failure for Red {
    fn output(&self) -> &str {
        &self.output
    }

    fn is_setup(&self) -> bool {
        self.gate.name == Self::SETUP
    }
}

/// Tries gates on the base, whatever has passed before, since it is the machine that is in question.
pub(crate) struct BaseTrial<'a> {
    pub workshop: &'a Workshop,
    pub base: &'a Commit,
    pub tree: &'a Tree,
    pub watch: &'a Watch,
    /// The gates that have passed on the unchanged tree, each with its set-up and the time that it took.
    green: RefCell<Vec<(Gate, Vec<String>, Duration)>>,
}

impl<'a> BaseTrial<'a> {
    pub fn new(workshop: &'a Workshop, base: &'a Commit, tree: &'a Tree, watch: &'a Watch) -> Self {
        Self { workshop, base, tree, watch, green: RefCell::default() }
    }

    /// Runs one gate on the tree as it is.
    pub async fn run(&self, recipe: &Recipe, gate: &Gate) -> Result<Option<Red>> {
        let (worktree, _serving) = match self.prepare(recipe).await? {
            Ok(prepared) => prepared,
            Err(red) => return Ok(Some(red)),
        };
        let began = Instant::now();
        let red = self.workshop.run_gate(&worktree, gate, self.watch).await?;
        if red.is_none() {
            self.green.borrow_mut().push((gate.clone(), recipe.setup.clone(), began.elapsed()));
        }
        Ok(red)
    }

    /// Runs it with each of the `broken` files replaced after the set-up. `what` names them for the user.
    pub async fn run_broken(
        &self,
        recipe: &Recipe,
        gate: &Gate,
        broken: &[(String, String)],
        what: &str,
        patience: Duration,
    ) -> Result<Option<Red>> {
        let (worktree, _serving) = match self.prepare(recipe).await? {
            Ok(prepared) => prepared,
            Err(red) => return Ok(Some(red)),
        };
        broken.iter().try_for_each(|(path, text)| worktree.overwrite(path, text.as_bytes()))?;
        let _probing = self.watch.probing(format!("with {what} broken, to see it fail"), patience);
        self.workshop.run_gate(&worktree, gate, self.watch).await
    }

    async fn prepare(&self, recipe: &Recipe) -> Result<Result<(Worktree, Serving), Red>> {
        let worktree = self.workshop.furnish(0, Use::Gate, self.base, self.tree).await?;
        Ok(self.workshop.set_up(&worktree, Use::Gate, recipe, self.watch).await?.map(|serving| (worktree, serving)))
    }

    /// How long the gate took, if it has passed and nothing that was installed since can have changed that.
    fn time_of(&self, recipe: &Recipe, gate: &Gate) -> Option<Duration> {
        let green = self.green.borrow();
        let holds = |(passed, setup, _): &&(Gate, Vec<String>, Duration)| {
            let mut later = recipe.setup.iter().filter(|step| !setup.contains(step));
            let is_kept = setup.iter().all(|step| recipe.setup.contains(step));
            passed == gate && is_kept && !later.any(|step| recipe::setup::may_disturb(step, setup))
        };
        green.iter().find(holds).map(|(.., took)| *took)
    }

    /// Runs the gates of `recipe` in order as a night would, unless each has already passed with its set-up.
    pub async fn first_red(&self, recipe: &Recipe) -> Result<Option<Red>> {
        if recipe.gates.iter().all(|gate| self.time_of(recipe, gate).is_some()) {
            return Ok(None);
        }
        let (worktree, _serving) = match self.prepare(recipe).await? {
            Ok(prepared) => prepared,
            Err(red) => return Ok(Some(red)),
        };
        for gate in &recipe.gates {
            let began = Instant::now();
            if let Some(red) = self.workshop.run_gate(&worktree, gate, self.watch).await? {
                return Ok(Some(red));
            }
            self.green.borrow_mut().push((gate.clone(), recipe.setup.clone(), began.elapsed()));
        }
        Ok(None)
    }

    /// The same, whatever has passed.
    pub async fn first_red_again(&self, recipe: &Recipe) -> Result<Option<Red>> {
        self.green.borrow_mut().clear();
        self.first_red(recipe).await
    }

    /// The proof that the tree passes `recipe`. Its set-up is then kept for the other worktrees.
    pub async fn conclude(&self, recipe: &Recipe) -> Result<Result<Passed, Red>> {
        let workshop = self.workshop;
        if let Some(red) = self.first_red(recipe).await? {
            return Ok(Err(red));
        }
        let took: Duration = recipe.gates.iter().filter_map(|gate| self.time_of(recipe, gate)).sum();
        let worktree = Worktree::at(&workshop.project, 0);
        if let Some(red) = workshop.install(&worktree, Use::Gate, recipe, self.watch).await? {
            return Ok(Err(red));
        }
        workshop.keep_as_template(&worktree).await?;
        workshop.project.store.record_gate_time(took.into())?;
        workshop.project.store.record_pass(&self.tree.0, &digest(recipe, &workshop.settings))?;
        Ok(Ok(Passed { tree: self.tree.clone(), flaky: None }))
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
        let digest = digest(recipe, &self.settings);
        if self.project.store.has_passed(&tree.0, &digest)? {
            return Ok(Ok(Passed { tree: tree.clone(), flaky: None }));
        }
        let mut flaky = None;
        loop {
            let worktree = self.furnish(number, Use::Gate, base, tree).await?;
            let red = match self.set_up(&worktree, Use::Gate, recipe, watch).await? {
                Ok(_serving) => self.first_red(&worktree, &recipe.gates, watch).await?,
                Err(red) => Some(red),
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

    async fn first_red(&self, worktree: &Worktree, gates: &[Gate], watch: &Watch) -> Result<Option<Red>> {
        for gate in gates {
            if let Some(red) = self.run_gate(worktree, gate, watch).await? {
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
        let (limits, began) = (&self.settings.limits, Instant::now());
        let (line, shown) = match gate.folder.as_str() {
            "" => (gate.command.clone(), gate.command.clone()),
            folder => {
                let enter = format!("cd ./{}", shlex::try_quote(folder)?);
                (format!("{enter} || exit 1\n{}", gate.command), format!("{} (in {folder})", gate.command))
            }
        };
        watch.doing(&store::text::ends(&shown, 160));
        watch.log(&format!("$ {shown}\n"));
        let folder = recipe::resolve(&gate.folder, &recipe::setup::parse(&gate.command).0).unwrap_or_default();
        let mut environment = self.environment(worktree, purpose, &folder)?;
        if environment.get("CI").is_none() {
            environment.set("CI", "true");
        }
        let launch = Launch {
            command: confine::shell(&line),
            folder: &worktree.path,
            environment: &environment,
            input: None,
            timeout: limits.gate_timeout.0.duration(),
            idle: limits.gate_idle.0.duration().min(watch.patience()),
            cancel: watch.cancel.clone(),
        };
        let (mut child, mut output) = (launch.spawn()?, String::new());
        let exit = loop {
            match child.next().await? {
                Next::Line(line) => {
                    watch.printed(&line);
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
            _ => Ok(Some(Red { gate: gate.clone(), exit, output, took: began.elapsed() })),
        }
    }
}
