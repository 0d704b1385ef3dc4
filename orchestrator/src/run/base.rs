//! Tries the base in a confined worktree, with the gates that the user named or those that are found.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use recipe::Recipe;
use store::ledger::Gate;
use store::{problem, text};

use super::cause::explain;
use super::choose::{Chooser, Refusal};
use super::{Notice, Options, Watcher};
use crate::gate::{BaseTrial, Passed, Red, given_gates};
use crate::git::Worktree;
use crate::land::Branch;
use crate::process::{Exit, capture, confine};
use crate::settings::{self, Confinement, NetworkMode};
use crate::work::{Signal, Use, Watch, Workshop};

async fn check_confinement(workshop: &Workshop, worktree: &Worktree, watcher: &dyn Watcher) -> Result<()> {
    let mode = workshop.settings.confine.mode;
    if mode == Confinement::Off {
        watcher.notice(Notice::Warning("confinement is off: agents and tests can write anything that you can"));
    }
    if mode == Confinement::Strict && workshop.settings.confine.hosts.is_empty() {
        watcher.notice(Notice::Warning(
            "agents can add no dependency until `confine.hosts` names your package registries",
        ));
    }
    let wants_private = workshop.guards_ports() && workshop.settings.confine.network == NetworkMode::Private;
    if wants_private && !workshop.has_private_networks() {
        watcher.notice(Notice::Info(
            "This machine allows no private networks, so your servers' ports are closed instead.",
        ));
    }
    let probe = if mode == Confinement::Strict && cfg!(target_os = "linux") {
        "command -v bwrap && command -v socat"
    } else {
        "true"
    };
    let environment = workshop.environment(worktree, Use::Gate, "")?;
    match capture(confine::shell(probe), &worktree.path, &environment, Duration::from_secs(60)).await? {
        (Exit::Code(0), _) => Ok(()),
        (_, printed) if !printed.contains("error") => Err(problem(
            "strict confinement needs bubblewrap and socat",
            "install them, or set `confine.mode = \"on\"`",
        )),
        (_, printed) => Err(problem(
            format!("commands cannot be confined here ({})", text::line(&printed, 200)),
            format!(
                "use Linux 5.19 or later with Landlock on; or, to run agents unconfined, set `confine.mode = \"off\"` in {}",
                settings::FILE
            ),
        )),
    }
}

/// Returns the recipe, and the proof that the tip is green or else what a repair has to mend.
pub async fn check_base(
    workshop: &Rc<Workshop>,
    branch: &Branch,
    options: &Options,
    watcher: &Rc<dyn Watcher>,
) -> Result<(Recipe, Result<Passed, String>)> {
    let (project, listener, echo) = (&workshop.project, watcher.clone(), watcher.clone());
    let tree = project.repo.tree(&branch.tip)?;
    if project.repo.signs() {
        workshop.commit(&tree, &[], "Can this be signed?").await?;
    }
    let worktree = workshop.furnish(0, Use::Gate, &branch.tip, &tree).await?;
    check_confinement(workshop, &worktree, &**watcher).await?;
    let watch = Watch::new(project, None, None, move |signal| {
        if let Signal::Doing(command) = signal {
            listener.notice(Notice::Trying(&command));
        }
    })
    .echoing(move |line| echo.notice(Notice::Printed(line)));
    let trial = BaseTrial::new(workshop, &branch.tip, &tree, &watch);
    let chooser = Chooser { workshop, trial: &trial, options, watcher: &**watcher };
    let given = given_gates(options.test.as_ref(), &workshop.settings);
    if !branch.conflicts.is_empty() {
        let files = text::few(&branch.conflicts, 10);
        let cause = format!("{} conflicts with your new commits on {}, in {files}", branch.name(), branch.base_name);
        if !options.repair {
            return Err(problem(cause, branch.remedies()));
        }
        let recipe = match given {
            Some(gates) => workshop.recipe_around(gates, &tree).await?,
            None => chooser.untried().await?,
        };
        let notes =
            format!("{cause}. Those files have conflict markers. Resolve them, keeping the intent of both sides.");
        return Ok((recipe, Err(notes)));
    }
    let chosen = match given {
        Some(gates) => try_given(&trial, gates).await?,
        None => chooser.choose().await?,
    };
    let concluded = match chosen {
        Ok(recipe) => match trial.conclude(&recipe).await? {
            Ok(passed) => Ok((recipe, passed)),
            Err(red) => Err(Refusal::red(recipe, red)),
        },
        Err(refusal) => Err(refusal),
    };
    match concluded {
        Ok((recipe, passed)) => {
            announce(workshop, &recipe, &**watcher);
            Ok((recipe, Ok(passed)))
        }
        Err(Refusal { red: Some((recipe, red)), .. }) if options.repair => {
            announce(workshop, &recipe, &**watcher);
            Ok((recipe, Err(format!("A fresh checkout fails. Find the cause and mend it.\n\n{red}"))))
        }
        Err(refusal) => Err(explain(&trial, branch, refusal, &**watcher).await?),
    }
}

async fn try_given(trial: &BaseTrial<'_>, gates: Vec<Gate>) -> Result<Result<Recipe, Refusal>> {
    let workshop = trial.workshop;
    let recipe = workshop.recipe_around(gates, trial.tree).await?;
    workshop.refuse_unguarded_databases(&recipe)?;
    let Some(red) = trial.first_red(&recipe).await? else { return Ok(Ok(recipe)) };
    // The user's command may count on what their own Python has installed, which a new virtualenv would hide.
    let mut plain = recipe.clone();
    if workshop.settings.setup.is_none() {
        plain.setup.retain(|step| !recipe::setup::uses_own_virtualenv(step));
    }
    if plain != recipe && trial.first_red(&plain).await?.is_none() {
        return Ok(Ok(plain));
    }
    Ok(Err(Refusal::red(recipe, red)))
}

fn announce(workshop: &Workshop, recipe: &Recipe, watcher: &dyn Watcher) {
    let say = |text: String| watcher.notice(Notice::Info(&text));
    let missing = workshop.missing_services(recipe);
    for (service, why) in &missing {
        say(format!("The tests ran without {}: {why}.", service.kind.word()));
    }
    let services =
        workshop.services_for(recipe).into_iter().filter(|service| missing.iter().all(|(other, _)| other != service));
    let services: Vec<&str> = services.map(|service| service.kind.word()).collect();
    if !services.is_empty() {
        say(format!("Each worktree gets a throwaway {}.", services.join(" and ")));
    }
    if !recipe.gates.is_empty() {
        say(format!("Gates: {}.", text::list(recipe.gates.iter().map(|gate| text::ends(&gate.to_string(), 160)))));
    }
    if recipe.lacks_test_command {
        say("No tests were found, so the first task sets some up.".into());
    }
}

impl Refusal {
    fn red(recipe: Recipe, red: Red) -> Self {
        Self { red: Some((recipe, red)), ..Self::default() }
    }
}
