//! Finds out why a fresh worktree fails, and what the user can do about it. Where it can, it tries the remedy first.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use recipe::search::Failure;
use recipe::{Part, Recipe};
use regex::Regex;
use store::{problem, text};

use super::choose::Refusal;
use super::missing::{Missing, find_missing};
use super::{Notice, Watcher};
use crate::gate::{BaseTrial, Red, definition};
use crate::git::Worktree;
use crate::land::Branch;
use crate::process::Exit;
use crate::process::confine::Policy;
use crate::project::home;
use crate::settings::{Confinement, FILE};
use crate::work::{Use, Workshop};

/// How shells, `env`, make and Node say that a program is not there.
static NOT_FOUND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?m)[ '‘`"]([\w.+-]+)['’`"]?: (?:(?:command )?not found|No such file or directory)|spawn (\S+) ENOENT"#,
    )
    .unwrap()
});
static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)permission denied|EACCES|operation not permitted|read-only file|AccessDenied").unwrap()
});
static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(?:^|[\s'"‘`(=])(/[^\s'"’`():,]+)"#).unwrap());
static REFUSED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)refused|connect|permission denied|ECONNRESET").unwrap());

/// About a screen of the output.
const SHOWN_BYTES: usize = 3_000;

struct Cause {
    what: String,
    hint: String,
}

/// The error with which the preflight stops.
pub async fn explain(
    trial: &BaseTrial<'_>,
    branch: &Branch,
    refusal: Refusal,
    watcher: &dyn Watcher,
) -> Result<anyhow::Error> {
    let unrun = text::list(refusal.unrun.iter().map(|part| format!("{part}, such as {}", text::few(&part.tests, 2))));
    let leave_out = format!(
        "`untested = [{}]` in {FILE}",
        text::list(refusal.unrun.iter().map(tests_folder).collect::<BTreeSet<_>>())
    );
    let Some((recipe, red)) = &refusal.red else {
        return Ok(problem(
            format!("this project has tests, but no command was found that runs them: those of {unrun}"),
            format!(
                "name the command with --test \"CMD\", or under [[gates]] in {FILE}; to go on without those tests, set {leave_out}"
            ),
        ));
    };
    let Cause { what, mut hint } = find(trial, branch, recipe, red, refusal.is_guess, watcher).await?;
    let others: BTreeSet<String> =
        refusal.others.iter().filter_map(|other| missing_program(trial.workshop, other)).collect();
    for program in others.iter().filter(|program| !what.contains(&format!("`{program}`"))) {
        hint += &format!(". Another way to run the tests needs `{program}`: {}", how_to_get(program));
    }
    let opening = match refusal.unrun.is_empty() {
        true => "a fresh worktree fails its gates".into(),
        false => format!("the tests of {} do not pass in a fresh worktree", text::list(&refusal.unrun)),
    };
    if refusal.is_partial {
        hint += &format!(". To go on without those tests, set {leave_out}");
    }
    Ok(problem(format!("{opening}. {what}\n\n{} {}:\n{}\n", red.gate, red.exit, red.log(SHOWN_BYTES)), hint))
}

/// The narrowest folder that holds all of a part's tests, as it is written in the settings.
fn tests_folder(part: &Part) -> String {
    let mut folder = Path::new(&part.tests[0]);
    while !part.tests.iter().all(|test| Path::new(test).starts_with(folder)) || folder == Path::new(&part.tests[0]) {
        folder = folder.parent().unwrap_or(Path::new(""));
    }
    format!("{:?}", Some(folder.to_string_lossy()).filter(|folder| !folder.is_empty()).unwrap_or(".".into()))
}

async fn find(
    trial: &BaseTrial<'_>,
    branch: &Branch,
    recipe: &Recipe,
    red: &Red,
    is_guess: bool,
    watcher: &dyn Watcher,
) -> Result<Cause> {
    let workshop = trial.workshop;
    if let Some(program) = missing_program(workshop, red) {
        return Ok(Cause { what: format!("`{program}` is not installed."), hint: how_to_get(&program) });
    }
    if !matches!(red.exit, Exit::Code(_)) {
        return Ok(Cause {
            what: "It watches files or waits for input, or it is slow.".into(),
            hint: format!(
                "name a command that ends with --test \"CMD\", or raise `limits.gate_timeout` and `limits.gate_idle` in {FILE}"
            ),
        });
    }
    if let Some(cause) = denied_path(workshop, red)?.or_else(|| unreachable_server(workshop, recipe, red)) {
        return Ok(cause);
    }
    if let Some(cause) = missing_download(workshop, red) {
        return Ok(cause);
    }
    let announce = || watcher.notice(Notice::Info("Looking for what your checkout has that the worktree lacks."));
    let missing = find_missing(trial, recipe, red, announce).await?;
    if !missing.is_empty() {
        return Ok(lacks(workshop, &missing));
    }
    let empty = Worktree::at(&workshop.project, 0).empty_submodules().await?;
    let fill = "`git submodule update --init --recursive` in your checkout";
    let project = &workshop.project;
    let read = |path: &str| project.repo.read_in(trial.tree, path);
    let behind = definition(recipe, &workshop.settings, &read);
    let scripts = behind
        .scripts
        .iter()
        .filter_map(|path| read(path))
        .chain(behind.entries.into_iter().filter_map(|entry| entry.2));
    let said: String = scripts.chain([red.output.clone(), red.gate.command.clone()]).collect();
    if let Some(path) = empty.iter().find(|path| said.contains(path.rsplit('/').next().unwrap_or(path))) {
        return Ok(Cause {
            what: format!("The submodule {path} is empty, as it is in your checkout."),
            hint: format!("run {fill}"),
        });
    }
    let mut cause = red_commit(workshop, branch, red, is_guess).await?;
    if !empty.is_empty() {
        cause.hint += &format!(". If the tests need the empty submodule {}, run {fill}", text::few(&empty, 3));
    }
    Ok(cause)
}

/// A program that the output says is missing, and that is indeed on no path.
fn missing_program(workshop: &Workshop, red: &Red) -> Option<String> {
    let worktree = Worktree::at(&workshop.project, 0);
    let path = workshop.worktree_variables(&worktree, &red.gate.folder).remove("PATH").map(Into::into);
    let folders: Vec<PathBuf> = std::env::split_paths(&path.or(std::env::var_os("PATH"))?).collect();
    // A missing file is reported in the same words, but not with this code. Make has a code of its own.
    let is_about_a_program =
        red.exit == Exit::Code(127) || red.output.contains("Error 127") || red.output.contains(" ENOENT");
    let named = NOT_FOUND.captures_iter(&red.output).filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str()));
    let is_missing = |name: &&str| !name.contains('/') && folders.iter().all(|folder| !folder.join(name).is_file());
    // A build tool quotes the name of a compiler that it was told to use.
    let is_quoted =
        |word: &&str| red.output.contains("not found") && red.output.lines().any(|line| line.trim() == *word);
    let passed =
        red.gate.command.split(' ').filter_map(|word| Some(word.split_once('=')?.1)).filter(|word| !word.is_empty());
    let named = named.filter(|name| is_about_a_program || recipe::how_to_get(name).is_some());
    named.filter(is_missing).last().or_else(|| passed.filter(is_quoted).find(is_missing)).map(Into::into)
}

fn how_to_get(program: &str) -> String {
    let otherwise =
        || format!("install it so that it is on your PATH, or name the command that does as `setup` in {FILE}");
    recipe::how_to_get(program).map_or_else(otherwise, Into::into)
}

/// A path that the output says was denied, and that the policy does deny.
fn denied_path(workshop: &Workshop, red: &Red) -> Result<Option<Cause>> {
    if workshop.settings.confine.mode == Confinement::Off {
        return Ok(None);
    }
    let policy: Policy = workshop.policy(&Worktree::at(&workshop.project, 0), Use::Gate)?;
    let lines = red.output.lines().filter(|line| DENIAL.is_match(line));
    let paths =
        lines.flat_map(|line| PATH.captures_iter(line).filter_map(|found| Some(Path::new(found.get(1)?.as_str()))));
    let shown =
        |path: &Path| format!("{:?}", path.strip_prefix(home()).map_or(path.into(), |rest| Path::new("~").join(rest)));
    for path in paths.filter(|path| !policy.write.iter().any(|own| path.starts_with(own))) {
        if let Some(hidden) = policy.hide.iter().find(|hidden| path.starts_with(hidden)) {
            return Ok(Some(match path.starts_with(&workshop.project.repo.root) {
                true => Cause {
                    what: format!(
                        "It reads {} from your checkout, so it would test your files and not the change.",
                        path.display()
                    ),
                    hint: format!(
                        "have it use a path inside the worktree, which is in ${}; to allow this one, add `confine.read = [{}]` to {FILE}",
                        recipe::WORKTREE,
                        shown(hidden)
                    ),
                },
                false => Cause {
                    what: format!("Confinement hides {}.", path.display()),
                    hint: format!("if the tests should have it, add `confine.read = [{}]` to {FILE}", shown(hidden)),
                },
            }));
        }
        // Making or removing a file is a write to its folder.
        let folder = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(path);
        let is_program = path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
        if !is_program && rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok() {
            let first_new = path.ancestors().find(|new| new.parent() == Some(folder)).filter(|new| *new != path);
            let hint = match first_new {
                Some(new) => {
                    format!("run `mkdir {}`, and add `confine.write = [{}]` to {FILE}", new.display(), shown(new))
                }
                None => {
                    format!("add `confine.write = [{}]` to {FILE}", shown(if path.is_file() { path } else { folder }))
                }
            };
            return Ok(Some(Cause { what: format!("Confinement refused a write to {}.", path.display()), hint }));
        }
    }
    Ok(None)
}

/// A file that the output names in nightloop's caches, and that is not there, such as a test runner's browser.
fn missing_download(workshop: &Workshop, red: &Red) -> Option<Cause> {
    let (caches, mut paths) = (workshop.cache_folder(Use::Gate), PATH.captures_iter(&red.output));
    let path = paths
        .find_map(|found| Some(PathBuf::from(&found[1])).filter(|path| path.starts_with(&caches) && !path.exists()))?;
    Some(Cause {
        what: format!(
            "A tool lacks {}, which it downloads apart from the project's dependencies.",
            path.strip_prefix(&caches).ok()?.display()
        ),
        hint: format!(
            "add the command that downloads it to `setup` in {FILE}; `nightloop init --dry-run` shows the other steps"
        ),
    })
    .filter(|_| !red.is_setup())
}

/// The numbers on the lines that complain of a connection.
fn refused_ports(red: &Red) -> BTreeSet<u16> {
    let complaints = red.output.lines().filter(|line| REFUSED.is_match(line));
    let numbers = complaints.flat_map(|line| line.split(|letter: char| !letter.is_ascii_digit()));
    numbers.filter_map(|number| number.parse().ok()).filter(|port| *port > 1023).collect()
}

/// A kind of server that the tests looked for on its usual port, and that the recipe lacks.
pub fn wanted_service(workshop: &Workshop, recipe: &Recipe, red: &Red) -> Option<recipe::Kind> {
    let (ports, served) = (refused_ports(red), workshop.services_for(recipe));
    recipe::Kind::ALL.into_iter().find(|kind| {
        let is_served = served.iter().any(|service| service.port() == kind.usual_port());
        ports.contains(&kind.usual_port()) && !is_served && !workshop.reach.named.contains(kind)
    })
}

fn unreachable_server(workshop: &Workshop, recipe: &Recipe, red: &Red) -> Option<Cause> {
    let ports = refused_ports(red);
    if let Some((service, why)) = workshop.missing_services(recipe).into_iter().find(|_| REFUSED.is_match(&red.output))
    {
        let what = format!("The project uses {}, but {why}.", service.kind.word());
        return Some(Cause { what, hint: format!("install it with {}", crate::prepare::how_to_get(service.kind)) });
    }
    let served: Vec<u16> = workshop.services_for(recipe).iter().map(recipe::Service::port).collect();
    if let Some(kind) = wanted_service(workshop, recipe, red) {
        return Some(Cause {
            what: format!(
                "The tests look for {} on port {}, and they never get yours.",
                kind.word(),
                kind.usual_port()
            ),
            hint: format!(
                "for a throwaway one, add `services = [{{ kind = \"{}\" }}]` to {FILE}, with the `users` and `databases` that the tests expect",
                kind.word()
            ),
        });
    }
    let is_shut = |port: &&u16| workshop.reach.listening.contains(port) && workshop.reach.closed.contains(port);
    let port = ports.iter().filter(is_shut).find(|port| !workshop.has_private_networks() || !served.contains(port))?;
    workshop.guards_ports().then(|| Cause {
        what: format!(
            "The tests connect to port {port}, where a server of yours listens, and confinement keeps them from it."
        ),
        hint: format!("if they may change or empty what it holds, add `confine.ports = [{port}]` to {FILE}"),
    })
}

fn lacks(workshop: &Workshop, missing: &[Missing]) -> Cause {
    let (mut files, mut siblings, mut new) = (Vec::new(), Vec::new(), Vec::new());
    for one in missing {
        match one {
            Missing::Ignored(pattern, _) => files.push(pattern.clone()),
            Missing::Sibling(name) => siblings.push(format!("../{name}")),
            Missing::Untracked(path) => new.push(path.clone()),
        }
    }
    let (mut what, mut hint) = (Vec::new(), Vec::new());
    let settings = &workshop.settings;
    if !files.is_empty() {
        what.push(format!("the ignored {}", text::few(&files, 5)));
        hint.push(format!("set `copy = {:?}` in {FILE}", [&settings.copy[..], &files].concat()));
    }
    if !siblings.is_empty() {
        what.push(format!("the sibling folder {}", text::list(&siblings)));
        hint.push(format!("set `siblings = {:?}` in {FILE}", [&settings.siblings[..], &siblings].concat()));
    }
    if !new.is_empty() {
        what.push(format!("{}, which is not committed", text::few(&new, 5)));
        hint.push(format!("commit {}", text::few(&new, 5)));
    }
    Cause { what: format!("It needs {}.", what.join(", and ")), hint: hint.join(", and ") }
}

async fn red_commit(workshop: &Workshop, branch: &Branch, red: &Red, is_guess: bool) -> Result<Cause> {
    let repair = "add --repair to make mending it the first task, or name a narrower command with --test \"CMD\"";
    let (what, hint) = if red.is_setup() {
        (
            "The set-up fails.".into(),
            format!("mend that, or name the command that prepares a checkout as `setup` in {FILE}"),
        )
    } else if ["No module named", "Cannot find module", "Cannot find package", "LoadError"]
        .iter()
        .any(|words| red.output.contains(words))
    {
        let hint = format!(
            "declare it in the project's manifest, or name the command that installs it as `setup` in {FILE}; or {repair}"
        );
        ("A module is missing that neither the commit nor the set-up provides.".into(), hint)
    } else if is_guess {
        let hint = format!(
            "name the right command with --test \"CMD\", or under [[gates]] in {FILE}; or, if it is right, add --repair"
        );
        (
            "It was not seen to reach the tests, so either it is the wrong command or your last commit is red.".into(),
            hint,
        )
    } else if branch.base.as_ref() != Some(&branch.tip) {
        (
            format!("The work on {} does not go together with your commits, or with this machine.", branch.name()),
            repair.into(),
        )
    } else if !workshop.project.checkout_git().run(&["status", "--porcelain", "--untracked-files=no"]).await?.is_empty()
    {
        (
            "Your last commit is red, and agents do not see your edits since.".into(),
            format!("commit what makes it pass; or {repair}"),
        )
    } else {
        ("Your last commit is red on this machine.".into(), format!("mend that; or {repair}"))
    };
    Ok(Cause { what, hint })
}
