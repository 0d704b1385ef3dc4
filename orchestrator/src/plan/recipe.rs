//! Asks the planner how a project is tested, when neither its CI nor its manifests have told.

use std::rc::Rc;

use anyhow::Result;
use prompts::{Prompt, RecipeQuestion, RecipeReport};
use recipe::search::{Search, Trial};
use recipe::{Candidate, Files, Proposal};
use store::ledger::Gate;
use store::{Usd, text};

use super::planner::ask;
use crate::agent::{Account, Crew};
use crate::gate::{BaseTrial, Red};
use crate::run::{Notice, Options, Watcher};
use crate::work::{Watch, Workshop};

/// The fact that holds the last answer, with the digest of what it was about.
const ANSWER: &str = "planner's recipe";
const ALLOWANCE: Usd = Usd(1.0);
const GUIDE_BYTES: usize = 12_000;
const MOST_GATES: usize = 6;

/// The planner's candidates. There are none if it cannot be asked, or has nothing to add.
pub(crate) async fn propose_recipe<T: Trial<Failure = Red>>(
    workshop: &Rc<Workshop>,
    trial: &BaseTrial<'_>,
    proposal: &Proposal,
    files: &Files<'_>,
    search: &Search<'_, T>,
    options: &Options,
    watcher: &dyn Watcher,
) -> Result<Vec<Candidate>> {
    let (project, question) = (&workshop.project, question(proposal, files, search));
    if !workshop.settings.agent.planner || question.guides.is_empty() {
        return Ok(Vec::new());
    }
    let tried: Vec<&Gate> = search.rejected.iter().map(|rejected| &rejected.candidate.gate).collect();
    let about = text::digest(format!("{:?}", (&question.guides, &question.tests, tried)));
    let earlier =
        project.store.fact::<(String, RecipeReport)>(ANSWER)?.filter(|(digest, _)| *digest == about && !options.afresh);
    let answer = async {
        Account::check(project, &workshop.settings).await?;
        watcher.notice(Notice::Info("Asking the planner how the project's guides say that it is tested."));
        let allowance = Usd(options.budget.map_or(ALLOWANCE.0, |budget| ALLOWANCE.0.min(budget.0 / 4.0)));
        let (crew, number) = (Crew::new(workshop.clone()).await?, workshop.settings.first_agent_worktree());
        ask::<RecipeReport>(&crew, Prompt::Recipe(&question), number, trial.base, allowance, &Watch::unwatched(project))
            .await
    };
    let report = match earlier {
        Some((_, report)) => report,
        None => match answer.await {
            Ok(report) => report,
            Err(error) => {
                watcher.notice(Notice::Warning(&format!(
                    "the planner was not heard: {}",
                    text::line(&format!("{error:#}"), 300)
                )));
                return Ok(Vec::new());
            }
        },
    };
    project.store.set_fact(ANSWER, &(about, &report))?;
    let candidate = |test: &prompts::ProposedTest| {
        let gate =
            Gate { name: "test".into(), command: test.command.clone(), folder: recipe::resolve("", &test.folder)? };
        proposal.candidate("the planner", recipe::setup::complete(report.setup.clone()), gate, files)
    };
    Ok(report.tests.iter().take(MOST_GATES).filter_map(candidate).collect())
}

fn question<T: Trial<Failure = Red>>(proposal: &Proposal, files: &Files, search: &Search<T>) -> RecipeQuestion {
    let parts: Vec<_> = search.open_parts().into_iter().map(|place| &proposal.parts[place]).collect();
    let is_guide = |path: &&String| {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let is_near = ["", "docs", ".github"].contains(&folder) || parts.iter().any(|part| part.folder == folder);
        is_near
            && ["README", "CONTRIBUT", "DEVELOP", "HACKING", "TESTING", "BUILD", "AGENTS", "CLAUDE"]
                .iter()
                .any(|start| name.to_uppercase().starts_with(start))
    };
    let guides = files.paths().iter().filter(is_guide).take(4);
    let tried = search.rejected.iter().map(|rejected| match rejected.failure() {
        Some(red) => format!("{}: {} {}\n{}", rejected.candidate.gate, red.gate.name, red.exit, red.log(600)),
        None => format!("{}: stays green when the code is broken", rejected.candidate.gate),
    });
    RecipeQuestion {
        guides: guides
            .filter_map(|path| Some((path.clone(), text::clip(&files.read(path)?, GUIDE_BYTES).into())))
            .collect(),
        tests: text::within(parts.iter().map(|part| format!("{part}: {}", text::few(&part.tests, 5))), 2_000),
        tried: text::within(tried, 5_000),
    }
}
