//! Makes a candidate of a change. It is tested on the newest tip in a gate's worktree, so that a clash
//! shows before a review is paid for, and the pass also counts for landing if the tip stays.

use std::time::Duration;

use anyhow::Result;
use prompts::Evidence;
use store::queue::{Filing, Spec};
use store::text;

use super::{Site, Use, Watch};
use crate::gate::{Passed, Recipe, Red, detect, inspect};
use crate::git::{Commit, Tree};
use crate::schedule::{Job, Outcome, Subject};

/// A gate this quick is cheaper to run again than a round of rework is.
const QUICK: Duration = Duration::from_secs(120);
const NO_TEST_COMMAND: &str = "No test command was found. Nightloop looks for Cargo.toml, go.mod, a `test` script in package.json, \
    pytest files, or a `test` rule in a Makefile or justfile.";

impl Site {
    pub(super) async fn test(&self, job: &Job, subject: &Subject, tip: &Commit, watch: &Watch) -> Result<Outcome> {
        let (workshop, work) = (&self.workshop, subject.work()?);
        let (project, task) = (&workshop.project, workshop.project.store.task(subject.task)?);
        let send_back = |evidence| Ok(Outcome::SentBack(task.id, evidence));
        let (stack, recipe) = (workshop.stack(tip, job.worktree, Use::Gate, watch), self.recipe.borrow().clone());
        let (mut inspection, footing) =
            tokio::try_join!(inspect(workshop, &recipe, &task, work), stack.footing(&subject.under))?;
        let Some(footing) = footing else { return Ok(Outcome::CannotStack) };
        if !inspection.forbidden.is_empty() {
            return send_back(Evidence::Forbidden(inspection.forbidden.join("\n")));
        }
        let merge = stack.apply(&footing, work).await?;
        if task.filed_as() == Some(Filing::Repair) {
            // Its markers came with the base, so they are not in its own diff.
            let marked = project
                .git()
                .attempt(&["grep", "-lE", "^(<{7}|>{7}) [0-9a-f]{40}", &merge.tree.0])
                .await?
                .unwrap_or_default();
            inspection.unresolved.extend(marked.lines().filter_map(|line| Some(line.split_once(':')?.1.into())));
        }
        let conflicts = [merge.conflicts, inspection.unresolved].concat();
        if !conflicts.is_empty() {
            return send_back(Evidence::Conflict(format!("Conflicts in {}", text::few(&conflicts, 20))));
        }
        if inspection.empty || merge.tree == footing {
            return send_back(Evidence::Empty(
                if inspection.empty { "" } else { "Other work has made the same change." }.into(),
            ));
        }
        let recipe = self.recipe_for(job.worktree, tip, &merge.tree).await?;
        if recipe.lacks_test_command && task.filed_as() == Some(Filing::TestSetup) {
            return send_back(Evidence::Red(NO_TEST_COMMAND.into()));
        }
        // The developer has run its own tree, but nobody has run a merged one.
        let merged = merge.tree != project.repo.tree(&work.head)?;
        let has_flaked = |red: &Red| {
            project.store.fact::<bool>(&format!("flaky {}", red.gate.command)).is_ok_and(|known| known.is_some())
        };
        match workshop
            .judge(job.worktree, tip, &merge.tree, &recipe, watch, |red| {
                (merged && red.took < QUICK) || has_flaked(red)
            })
            .await?
        {
            Ok(passed) => self.file_flake(&passed)?,
            Err(red) => return send_back(Evidence::Red(red.to_string())),
        }
        if recipe.lacks_test_command || (recipe.lacks_tests && !inspection.adds_tests) {
            let why = if recipe.lacks_test_command {
                "there is no test command, so no test ran"
            } else {
                "the project has no tests yet"
            };
            inspection.warnings.insert(0, format!("Untested: {why}"));
        } else if inspection.adds_tests {
            self.recipe.borrow_mut().lacks_tests = false;
        }
        Ok(Outcome::Green { warnings: inspection.warnings })
    }

    /// The run's gates. While they include no tests, those that `tree` brings are added.
    pub(crate) async fn recipe_for(&self, worktree: u32, tip: &Commit, tree: &Tree) -> Result<Recipe> {
        let mut recipe = self.recipe.borrow().clone();
        if recipe.lacks_test_command {
            let tests = detect(&self.workshop.furnish(worktree, Use::Gate, tip, tree).await?.path).tests;
            recipe.lacks_test_command = tests.is_empty();
            recipe.gates.splice(0..0, tests);
        }
        Ok(recipe)
    }

    pub(crate) fn file_flake(&self, passed: &Passed) -> Result<()> {
        let (Some(red), store) = (&passed.flaky, &self.workshop.project.store) else { return Ok(()) };
        let notes =
            format!("It failed and then passed on the same tree. Find the flaky test and make it reliable.\n\n{red}");
        store.set_fact(&format!("flaky {}", red.gate.command), &true)?;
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
