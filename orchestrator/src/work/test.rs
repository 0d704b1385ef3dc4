//! Makes a candidate of a change. It is tested on the newest tip in a gate's worktree, so that a clash
//! shows before a review is paid for, and the pass also counts for landing if the tip stays.

use std::time::Duration;

use anyhow::Result;
use prompts::Evidence;
use recipe::{Proposal, Recipe};
use store::queue::{Filing, Spec};

use super::{Site, Stack, Use, Watch};
use crate::gate::{Inspection, Passed, Red, UNTESTED, files_of, inspect, with_settings};
use crate::git::{Commit, Merge, Tree};
use crate::schedule::{Job, Outcome, Subject};

const NO_TEST_COMMAND: &str = "No test command was found. Nightloop looks for the language's usual manifest beside the \
    tests, a `test` script in package.json, or a `test` rule in a Makefile or justfile.";

/// A change that is worth a run of the gates.
struct Screened {
    /// The tip, with the change and what is under it.
    tree: Tree,
    inspection: Inspection,
    sets_up_tests: bool,
}

impl Site {
    pub(super) async fn test(&self, job: &Job, group: &[Subject], tip: &Commit, watch: &Watch) -> Result<Outcome> {
        let (workshop, project) = (&self.workshop, &self.workshop.project);
        let stack = workshop.stack(tip, job.worktree, Use::Gate, watch);
        let mut changes = Vec::new();
        for subject in group {
            match self.screen(&stack, subject).await? {
                Ok(change) => changes.push(change),
                Err(outcome) => return Ok(outcome),
            }
        }
        let fail = |log: String| match group {
            [only] => Ok(Outcome::SentBack(only.task, Evidence::Red(log))),
            _ => Ok(Outcome::RedBatch(log)),
        };
        let Some(tree) = together(&stack, group, &changes[0].tree).await? else {
            return fail("The changes conflict with each other.".into());
        };
        let recipe = self.recipe_for(&tree).await?;
        if recipe.lacks_test_command && changes.iter().any(|change| change.sets_up_tests) {
            return fail(NO_TEST_COMMAND.into());
        }
        // The developer has run its own tree, but nobody has run a merged one. A red group is run again anyway.
        let merged = tree != project.repo.tree(&group[0].work()?.head)?;
        let has_flaked = |red: &Red| matches!(project.store.fact(&flaky(red)), Ok(Some(true)));
        let retry = |red: &Red| group.len() == 1 && ((merged && self.is_quick(red)) || has_flaked(red));
        match workshop.judge(job.worktree, tip, &tree, &recipe, watch, retry).await? {
            Ok(passed) => self.file_flake(&passed)?,
            Err(red) => return fail(red.to_string()),
        }
        Ok(Outcome::Green(changes.into_iter().map(|change| self.warnings(&recipe, change.inspection)).collect()))
    }

    /// Whether a second run costs less than a round of rework would, at about a quarter of a task's time here.
    fn is_quick(&self, red: &Red) -> bool {
        let pace = self.workshop.project.store.pace().unwrap_or_default();
        red.took < (pace.unestimated.duration() / 4).max(Duration::from_secs(1))
    }

    /// Looks for the faults that show without running anything.
    async fn screen(&self, stack: &Stack<'_>, subject: &Subject) -> Result<Result<Screened, Outcome>> {
        let (project, work) = (&self.workshop.project, subject.work()?);
        let (task, recipe) = (project.store.task(subject.task)?, self.recipe.borrow().clone());
        let send_back = |evidence| Ok(Err(Outcome::SentBack(task.id, evidence)));
        let (inspection, footing) =
            tokio::try_join!(inspect(&self.workshop, &recipe, &task, work), stack.footing(&subject.under))?;
        let Some(footing) = footing else { return Ok(Err(Outcome::CannotStack(task.id))) };
        if !inspection.forbidden.is_empty() {
            return send_back(Evidence::Forbidden(inspection.forbidden.join("\n")));
        }
        let Merge { tree, mut conflicts } = stack.apply(&footing, work).await?;
        conflicts.extend(inspection.unresolved.iter().cloned());
        if task.filed_as() == Some(Filing::Repair) {
            // Its markers came with the base, so they are not in its own diff.
            let marked = project.git().attempt(&["grep", "-lE", "^(<{7}|>{7}) [0-9a-f]{40}", &tree.0]).await?;
            let marked = marked.iter().flat_map(|found| found.lines());
            conflicts.extend(marked.filter_map(|line| Some(line.split_once(':')?.1.into())));
        }
        if !conflicts.is_empty() {
            return send_back(Evidence::conflicts(&conflicts));
        }
        if inspection.empty {
            return send_back(Evidence::Empty(String::new()));
        }
        if tree == footing {
            return send_back(Evidence::already_made());
        }
        Ok(Ok(Screened { tree, inspection, sets_up_tests: task.filed_as() == Some(Filing::TestSetup) }))
    }

    fn warnings(&self, recipe: &Recipe, Inspection { mut warnings, adds_tests, .. }: Inspection) -> Vec<String> {
        if recipe.lacks_test_command {
            warnings.insert(0, format!("{UNTESTED}there is no test command, so no test ran"));
        } else if adds_tests {
            self.recipe.borrow_mut().lacks_tests = false;
        } else if recipe.lacks_tests {
            warnings.insert(0, format!("{UNTESTED}the project has no tests yet"));
        }
        warnings
    }

    /// The run's gates. While they include no tests, those that `tree` brings are added.
    pub(crate) async fn recipe_for(&self, tree: &Tree) -> Result<Recipe> {
        let recipe = self.recipe.borrow().clone();
        if !recipe.lacks_test_command {
            return Ok(recipe);
        }
        let (files, machine) = (files_of(&self.workshop.project, tree).await?, self.workshop.machine());
        let mut proposal = Proposal::detect(&files, &machine);
        // The preflight has seen what the base's commands do, so they count only once there are tests for them to run.
        if !proposal.has_tests() {
            proposal.tests.clear();
        }
        let mut tests = proposal.likely_tests();
        if tests.gates.is_empty() {
            return Ok(recipe);
        }
        tests.setup = recipe::setup::complete([tests.setup, recipe.setup].concat());
        tests.gates.extend(recipe.gates);
        Ok(with_settings(Recipe { lacks_tests: recipe.lacks_tests, ..tests }, &self.workshop.settings))
    }

    pub(crate) fn file_flake(&self, passed: &Passed) -> Result<()> {
        let (Some(red), store) = (&passed.flaky, &self.workshop.project.store) else { return Ok(()) };
        let notes =
            format!("It failed and then passed on the same tree. Find the flaky test and make it reliable.\n\n{red}");
        store.set_fact(&flaky(red), &true)?;
        store
            .file_task(
                Filing::Flaky,
                self.run,
                None,
                Spec { notes, ..Spec::titled(format!("Mend the flaky {} gate", red.gate.name)) },
            )
            .map(drop)
    }
}

/// The tree of a whole group, if its changes merge. `first` is that of its first member.
async fn together(stack: &Stack<'_>, group: &[Subject], first: &Tree) -> Result<Option<Tree>> {
    let mut others = Vec::new();
    for subject in &group[1..] {
        for work in subject.under.iter().chain([subject.work()?]) {
            if !group[0].under.contains(work) && !others.contains(work) {
                others.push(work.clone());
            }
        }
    }
    stack.pile(first.clone(), &others).await
}

/// The fact that a gate has been flaky.
fn flaky(red: &Red) -> String {
    format!("flaky {}", red.gate.command)
}
