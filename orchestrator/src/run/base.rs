//! Tries the base in a confined worktree, chooses the gates, and names the likely cause if it is red.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use store::{problem, text};

use super::{Notice, Options, Watcher};
use crate::gate::{Passed, Recipe, Red, detect};
use crate::git::Worktree;
use crate::land::Branch;
use crate::process::{Exit, capture, confine};
use crate::settings::{self, Confinement};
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
    let probe = if mode == Confinement::Strict && cfg!(target_os = "linux") {
        "command -v bwrap && command -v socat"
    } else {
        "true"
    };
    let environment = workshop.environment(worktree, Use::Gate)?;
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

/// Returns the gates, and the proof that the tip is green or else what a repair has to mend.
pub async fn check_base(
    workshop: &Workshop,
    branch: &Branch,
    options: &Options,
    watcher: &Rc<dyn Watcher>,
) -> Result<(Recipe, Result<Passed, String>)> {
    let (project, say, listener) =
        (&workshop.project, |text: &str| watcher.notice(Notice::Info(text)), watcher.clone());
    let (tree, name) = (project.repo.tree(&branch.tip)?, branch.name());
    if project.repo.signs() {
        workshop.commit(&tree, &[], "Can this be signed?").await?;
    }
    let worktree = workshop.furnish(0, Use::Gate, &branch.tip, &tree).await?;
    check_confinement(workshop, &worktree, &**watcher).await?;
    let (mut recipe, checks) = match Recipe::given(options.test.as_deref(), &workshop.settings) {
        Some(recipe) => (recipe, Vec::new()),
        None => {
            let found = detect(&worktree.path);
            let lacks_tests = !crate::gate::has_tests(&project.git(), &branch.tip).await?;
            (Recipe { lacks_test_command: found.tests.is_empty(), lacks_tests, gates: found.tests }, found.checks)
        }
    };
    if !branch.conflicts.is_empty() {
        let cause = format!(
            "{name} conflicts with your new commits on {}, in {}",
            branch.base_name,
            text::few(&branch.conflicts, 10)
        );
        return match options.repair {
            true => Ok((
                recipe,
                Err(format!(
                    "{cause}. Those files have conflict markers. Resolve them, keeping the intent of both sides."
                )),
            )),
            false => Err(problem(cause, branch.remedies())),
        };
    }
    let watch = Watch::new(project, None, None, move |signal| {
        if let Signal::Doing(command) = signal {
            listener.notice(Notice::Info(&format!("Trying in a fresh worktree: {command}")));
        }
    });
    let (base, dropped) = workshop.prove(&worktree, &tree, &mut recipe, checks, &watch).await?;
    for Red { gate, .. } in dropped {
        say(&format!("Not a gate, as it already fails: {}", gate.command));
    }
    match &recipe.gates[..] {
        [] => say("No tests were found, so the first task sets some up."),
        gates => say(&format!(
            "Gates: {}.",
            text::list(gates.iter().map(|gate| format!("{} (`{}`)", gate.name, gate.command)))
        )),
    }
    match base {
        Ok(passed) => Ok((recipe, Ok(passed))),
        Err(red) if options.repair => {
            Ok((recipe, Err(format!("A fresh checkout fails. Find the cause and mend it.\n\n{red}"))))
        }
        Err(red) => Err(problem(
            format!("a fresh worktree fails its gates. {}\n\n{red}\n", likely_cause(workshop, branch, &red).await?),
            "mend that; or name a narrower command with --test \"CMD\"; or add --repair to make mending it the first task",
        )),
    }
}

async fn likely_cause(workshop: &Workshop, branch: &Branch, red: &Red) -> Result<String> {
    let (git, file) = (workshop.project.checkout_git(), settings::FILE);
    let ignored = git.list(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]).await?;
    let is_needed = |path: &&String| {
        let name = path.rsplit('/').next().unwrap_or_default();
        !name.is_empty() && !workshop.copies.contains(path) && (name.starts_with(".env") || red.log.contains(name))
    };
    let needed: Vec<_> = ignored.iter().filter(is_needed).take(5).map(|path| format!("{path:?}")).collect();
    let is_denial = |line: &&str| {
        ["Permission denied", "permission denied", "EACCES", "Operation not permitted", "Read-only file"]
            .iter()
            .any(|words| line.contains(words))
    };
    let denied = red.log.lines().find(is_denial).filter(|_| workshop.settings.confine.mode != Confinement::Off);
    Ok(if let Some(line) = denied {
        format!(
            "Likely cause: confinement denied a path ({}). Allow it in {file} with `confine.write = [\"PATH\"]`, or `confine.read`.",
            text::line(line, 200)
        )
    } else if !needed.is_empty() {
        format!(
            "Likely cause: ignored files of your checkout are not copied. Add `copy = [{}]` to {file}.",
            text::list(needed)
        )
    } else if red.exit == Exit::Code(127) || red.log.contains("No module named") {
        format!(
            "Likely cause: a program or a dependency is missing. Install it, or name the command that does as `setup` in {file}."
        )
    } else if !matches!(red.exit, Exit::Code(_)) {
        format!(
            "Likely cause: it watches files or waits for input. If it is just slow, raise `limits.gate_timeout` and `limits.gate_idle` in {file}."
        )
    } else if branch.base.as_ref() != Some(&branch.tip) {
        format!(
            "Likely cause: the work on {} does not go together with your commits, or with this machine.",
            branch.name()
        )
    } else if !git.run(&["status", "--porcelain"]).await?.is_empty() {
        "Likely cause: it fails on your last commit. If it passes in your checkout, it needs changes that are not committed.".into()
    } else {
        "Likely cause: it fails on your last commit too.".into()
    })
}
