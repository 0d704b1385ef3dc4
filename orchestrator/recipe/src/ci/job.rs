//! Turns a job into a set-up, a gate that runs its tests, and its other checks.

use std::sync::LazyLock;

use regex::Regex;
use store::ledger::Gate;

use super::line::{Line, Purpose, administers, is_outward, lines, names_tests, needs_containers, only_prepares};
use super::{Job, Variables};
use crate::script::{Definition, in_folder};
use crate::service::compose_services;
use crate::{Files, Kind, Service};

fn words(choices: &str) -> Regex {
    Regex::new(&format!(r"(?i)(^|[^a-z])({choices})")).expect("the pattern is valid")
}

static SHIPS: LazyLock<Regex> = LazyLock::new(|| words("deploy|publish|release($|[^a-z])|upload|pages"));
/// In a step's title, "release" is more often a kind of build.
static STEP_SHIPS: LazyLock<Regex> =
    LazyLock::new(|| words("deploy|publish|upload|^release|(create|cut|draft) .*release"));
/// A job that runs the same tests in another way, or something else than tests.
static VARIANT: LazyLock<Regex> = LazyLock::new(|| {
    words(
        "min(imal|imum)?($|[^a-z])|lowest|msrv|nightly|miri|bench|fuzz|cross|wasm|musl|alpine|docs?($|[^a-z])|sanit|[amt]san|ubsan|\
        valgrind|macos|downstream|compat|examples?|mutat|codeql|perf|coverage",
    )
});
static OTHER_SUITE: LazyLock<Regex> = LazyLock::new(|| words("integration|functional|e2e|end.to.end|acceptance"));
static MAIN: LazyLock<Regex> = LazyLock::new(|| words("(ci|main|build|checks?|linux|ubuntu)($|[^a-z])"));
/// A command that starts a server which CI's machine has, or can pull.
static STARTS_SERVER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(systemctl|services?|docker) (start|run) .*|service \S+ start|(redis|valkey)-server").unwrap()
});
/// Variables that say how CI shows its log or keeps its caches, which are no part of how the project is tested.
static OF_THE_RUNNER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"COLOR|CACHE|_HOME$|^GOPATH$|^CI$|^(GIT|GITHUB|GH|DOCKER|FF|ACTIONS)_|^DEBIAN_|VERSION_CHECK|COVERALLS|CODECOV").unwrap()
});

/// What can be taken from a job.
pub struct Taken {
    pub source: String,
    /// Commands that start at the root.
    pub setup: Vec<String>,
    /// The gate that runs its tests, and the folders in which they run.
    pub test: Option<(Gate, Vec<String>)>,
    pub checks: Vec<Gate>,
    pub services: Vec<Service>,
    /// Its tests are a further suite beside the project's main one.
    pub is_other_suite: bool,
    pub is_variant: bool,
    /// All its commands and actions, which name the tools that it uses.
    pub text: String,
}

/// Whether a value of a matrix selects some of the tests.
pub fn names_suite(value: &str) -> bool {
    names_tests(value) || value == "unit" || OTHER_SUITE.is_match(value)
}

fn names(job: &Job) -> String {
    format!("{} {} {}", crate::files::split(&job.file).1, job.id, job.title)
}

/// Lower is likelier to be the project's main tests.
pub fn rank(job: &Job) -> (bool, bool, bool, bool, usize) {
    let names = names(job);
    let own = format!("{} {}", job.id, job.title);
    let is_named = names_tests(&own) || (names_tests(&names) && MAIN.is_match(&own));
    (VARIANT.is_match(&names), OTHER_SUITE.is_match(&names), !is_named, !MAIN.is_match(&names), job.id.len())
}

pub fn take(job: &Job, files: &Files) -> Option<Taken> {
    if SHIPS.is_match(&names(job)) && !names_tests(&job.id) {
        return None;
    }
    let read = |path: &str| files.read(path);
    let stays_here = |line: &Line| {
        let behind = Definition::text_behind(&line.folder, &line.command, &read);
        // An install names packages, and one of those may well be called `coveralls`.
        let is_shipped = line.purpose != Purpose::Install && (is_outward(&line.command) || is_outward(&behind));
        let is_for_the_runner = needs_containers(&behind) || (line.purpose != Purpose::Test && administers(&behind));
        !is_shipped && !is_for_the_runner
    };
    let steps = job.steps.iter().filter(|step| !STEP_SHIPS.is_match(&step.title));
    let mut lines: Vec<Line> = steps.flat_map(lines).filter(stays_here).collect();
    let mut services: Vec<Service> = job.services.iter().map(|(service, _)| service.clone()).collect();
    if job.steps.iter().any(|step| step.script.contains("compose")) {
        services.extend(compose_services(files));
    }
    let starts = job.steps.iter().flat_map(|step| STARTS_SERVER.find_iter(&step.script));
    services.extend(starts.filter_map(|command| Kind::named_in(command.as_str())).map(Service::new));
    for line in &mut lines {
        // CI's shell is bash, and runs a script that names no interpreter itself.
        let script = crate::resolve(&line.folder, line.command.split(' ').next().unwrap_or_default());
        if script.and_then(|path| files.read(&path)).is_some_and(|text| !text.starts_with("#!")) {
            line.command.insert_str(0, "bash ");
        }
        line.env.retain(|name, value| is_portable(name, value));
        for (place, (_, hosts)) in job.services.iter().enumerate() {
            services[place].claim_variables(&mut line.env, hosts);
        }
    }
    if lines.iter().all(|line| line.purpose != Purpose::Test)
        && names_tests(&job.id)
        && !job.steps.iter().any(|step| needs_containers(&step.script))
        && let Some(last) = lines.iter_mut().rfind(|line| line.purpose == Purpose::Other)
    {
        last.purpose = Purpose::Test;
    }
    lines.retain(|line| {
        let is_tracked = |path: &str| crate::resolve(&line.folder, path).is_some_and(|path| files.has(&path));
        line.purpose != Purpose::Other || only_prepares(&line.command, is_tracked)
    });
    let until = lines.iter().rposition(|line| line.purpose == Purpose::Test).map_or(0, |last| last + 1);
    let is_for_tests = |line: &&Line| matches!(line.purpose, Purpose::Test | Purpose::Other | Purpose::Check("build"));
    let testing: Vec<&Line> = lines[..until].iter().filter(is_for_tests).collect();
    let tests = testing.iter().filter(|line| line.purpose == Purpose::Test);
    let folders: Vec<String> = tests.map(|line| tracked_folder(&line.folder, files)).collect();
    let mut checks: Vec<(&str, Vec<&Line>)> = Vec::new();
    for (place, line) in lines.iter().enumerate() {
        let Purpose::Check(name) = line.purpose else { continue };
        match checks.iter_mut().find(|(other, same)| *other == name && same[0].folder == line.folder) {
            _ if name == "build" && place < until => {}
            Some((_, same)) => same.push(line),
            None => checks.push((name, vec![line])),
        }
    }
    let installs = lines.iter().filter(|line| line.purpose == Purpose::Install);
    let scripts = job.steps.iter().map(|step| step.script.as_str());
    Some(Taken {
        source: format!("{}, job {}", job.file, job.id),
        setup: installs.map(|line| in_folder(&line.folder, &with_variables(&line.env, &line.command))).collect(),
        test: (until > 0).then(|| (gate("test", &testing, files), folders)),
        checks: checks.iter().map(|(name, lines)| gate(name, lines, files)).collect(),
        services,
        is_other_suite: job.is_further_cell || OTHER_SUITE.is_match(&names(job)),
        is_variant: VARIANT.is_match(&names(job)),
        text: scripts.chain([job.actions.as_str()]).collect::<Vec<_>>().join("\n"),
    })
}

fn is_portable(name: &str, value: &str) -> bool {
    let is_name = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    is_name && !value.is_empty() && !value.contains("$CI_") && !value.contains("${CI_") && !OF_THE_RUNNER.is_match(name)
}

/// A build folder does not exist until the job has made it, so this is the nearest one that does.
fn tracked_folder(mut folder: &str, files: &Files) -> String {
    while !folder.is_empty() && files.under(folder).is_empty() {
        folder = crate::files::split(folder).0;
    }
    folder.into()
}

/// One gate that runs `lines` in order.
fn gate(name: &str, lines: &[&Line], files: &Files) -> Gate {
    let mut folder = tracked_folder(&lines[0].folder, files);
    while !lines.iter().all(|line| crate::is_within(&line.folder, &folder)) {
        folder = crate::files::split(&folder).0.into();
    }
    let is_everywhere = |name: &String, value: &String| lines.iter().all(|line| line.env.get(name) == Some(value));
    let mut shared = lines[0].env.clone();
    shared.retain(|name, value| is_everywhere(name, value));
    let command = |line: &&Line| {
        let mut own = line.env.clone();
        own.retain(|name, _| !shared.contains_key(name));
        let command = with_variables(&own, &line.command);
        let command = in_folder(line.folder[folder.len()..].trim_start_matches('/'), &command);
        // Parentheses keep a `cd`, an `export` or an `||` from reaching the other commands.
        let is_simple = command == line.command && !command.contains("||") && !command.contains(';');
        if is_simple || lines.len() == 1 { command } else { format!("({command})") }
    };
    let mut commands: Vec<String> = lines.iter().map(command).collect();
    commands.dedup();
    Gate { name: name.into(), command: with_variables(&shared, &commands.join(" && ")), folder }
}

/// In double quotes, since a value may name another variable, as `$PATH` does.
fn with_variables(env: &Variables, command: &str) -> String {
    let assignment = |(name, value): (&String, &String)| {
        if value.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-./:,=@".contains(letter)) {
            return format!("{name}={value}");
        }
        format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('`', "\\`"))
    };
    match env.iter().map(assignment).collect::<Vec<_>>().join(" ") {
        none if none.is_empty() => command.into(),
        assignments => format!("export {assignments} && {command}"),
    }
}
