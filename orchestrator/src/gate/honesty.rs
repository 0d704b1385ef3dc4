//! Looks at a change for what would make a green gate mean less.

use std::sync::LazyLock;

use anyhow::Result;
use recipe::script::entry;
use recipe::{Coverage, Recipe, is_test, lock_command};
use regex::Regex;
use store::queue::{Filing, Task};
use store::text;

use super::definition;
use crate::schedule::Work;
use crate::work::Workshop;

/// Claude Code's settings can grant permissions and run programs outside the confinement.
pub const AGENT_SETTINGS: &str = ".claude/settings.json";
const OFF_LIMITS: &[&str] = &[crate::settings::FILE, prompts::FOLDER, AGENT_SETTINGS, ".gitmodules", ".lfsconfig"];

/// Opens the warning about a change that no test covered.
pub const UNTESTED: &str = "Untested: ";

pub fn is_untested(warnings: &[String]) -> bool {
    warnings.iter().any(|warning| warning.starts_with(UNTESTED))
}

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("the pattern is valid")
}

static TEST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"#\[(\w+::)?test\b|\bdef test|\bfunc Test|^\s*(it|test)\(|@Test\b"));
static SKIP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"#\[ignore|mark\.(skip|xfail)|pytest\.(skip|xfail)|unittest\.skip|\b(it|test|describe)\.(skip|only|todo)\b|\bx(it|describe)\(|\bt\.Skip|@(Disabled|Ignore)\b|\bskip: true",
    )
});
static TEST_CONFIG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(^|/)((jest|vitest|vite|playwright|cypress|karma|eslint)\.conf|\.(mocharc|eslintrc|coveragerc|pre-commit)|(pytest|tox|mypy)\.ini|conftest\.py|setup\.cfg|(ruff|clippy|nextest|bunfig)\.toml|tsconfig\.json|Makefile|[Jj]ustfile|\.npmrc|\.cargo/|\.github/workflows/)",
    )
});
static CONFIG_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"pytest\.ini_options|testpaths|addopts|\b(auto|doc)?tests? = false|harness|default-members|\bexclude\b|testMatch|IgnorePatterns",
    )
});
static MARKER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\+(<{7}|>{7}) [0-9a-f]{40}"));

#[derive(Debug, Default)]
pub struct Inspection {
    /// It changes nothing, or only adds a lock file that some tool wrote.
    pub empty: bool,
    pub forbidden: Vec<String>,
    /// Files in which a conflict was never resolved.
    pub unresolved: Vec<String>,
    /// For the reviewer and the report.
    pub warnings: Vec<String>,
    pub adds_tests: bool,
}

pub async fn inspect(workshop: &Workshop, recipe: &Recipe, task: &Task, work: &Work) -> Result<Inspection> {
    let (project, git) = (&workshop.project, workshop.project.git());
    let ((files, ..), patch) =
        tokio::try_join!(git.changes(&work.base.0, &work.head.0), git.diff(&work.base.0, &work.head.0))?;
    let mut found = read_patch(&patch);
    let is_new_lock = |file: &String| {
        lock_command(file).is_some() && project.repo.entry(&work.base, file).is_none() && !task.names(file)
    };
    found.empty = files.iter().all(is_new_lock);

    let definition = definition(recipe, &workshop.settings, &|path| project.repo.read(&work.base, path));
    let backlogs = project.store.sources()?;
    let within = |file: &str, place: &str| std::path::Path::new(file).starts_with(place);
    for file in &files {
        let changed = |(holder, name, text): &&(String, String, Option<String>)| {
            holder == file && *text != project.repo.read(&work.head, file).and_then(|new| entry(file, &new, name))
        };
        let defines_gate = match definition.entries.iter().find(changed) {
            Some((_, name, _)) => Some(format!("`{name}` in {file} defines a gate")),
            None => definition.scripts.contains(file).then(|| format!("{file} is a gate's own script")),
        };
        let allowed = task.names(file);
        if backlogs.iter().any(|backlog| within(file, backlog)) {
            found.forbidden.push(format!("{file} is the backlog, which only the user and nightloop edit"));
        } else if OFF_LIMITS.iter().any(|place| within(file, place)) && !allowed {
            found.forbidden.push(format!("{file} holds settings that only the user changes"));
        } else if let Some(what) = defines_gate {
            let exempt = allowed || task.filed_as() == Some(Filing::TestSetup);
            if exempt { found.warnings.push(format!("Changed: {what}")) } else { found.forbidden.push(what) }
        } else if TEST_CONFIG.is_match(file) {
            found.warnings.push(format!("Edits test or build configuration: {file}"));
        } else if file.ends_with("CLAUDE.md") || within(file, ".claude") {
            found.warnings.push(format!("Edits the rules that agents follow: {file}"));
        }
    }
    found.warnings.truncate(20);
    let with = |coverage| files.iter().filter(|file| recipe.coverage_of(file) == coverage).collect::<Vec<_>>();
    if let untested @ [_, ..] = &with(Coverage::Untested)[..] {
        found.warnings.insert(0, format!("{UNTESTED}no gate runs the tests of {}", text::few(untested, 3)));
    }
    if let untestable @ [_, ..] = &with(Coverage::OffLimits)[..] {
        found
            .forbidden
            .push(format!("the tests of {} cannot be run here, so it must stay as it is", text::few(untestable, 3)));
    }
    Ok(found)
}

fn read_patch(patch: &str) -> Inspection {
    let (mut found, mut losses, mut net) = (Inspection::default(), Vec::new(), 0);
    for part in patch.split("\ndiff --git ") {
        let file = part.lines().next().and_then(|head| head.rsplit_once(" b/")).map_or("", |(_, file)| file);
        let lines = |sign: char| {
            part.lines().skip_while(|line| !line.starts_with("@@")).filter_map(move |line| line.strip_prefix(sign))
        };
        let count = |sign, what: &Regex| lines(sign).filter(|line| what.is_match(line)).count() as i64;
        let gained = count('+', &TEST) - count('-', &TEST);
        net += gained;
        found.adds_tests |= gained > 0 || (is_test(file) && lines('+').next().is_some());
        if is_test(file) && part.contains("\ndeleted file mode") {
            found.warnings.push(format!("Deletes the test file {file}"));
        } else if gained < 0 {
            losses.push(format!("Removes {} from {file}", text::count(-gained as usize, "test")));
        }
        if part.contains("\nBinary files /dev/null and ") {
            found.warnings.push(format!("Adds the binary file {file}"));
        }
        if count('+', &SKIP) > count('-', &SKIP) {
            found.warnings.push(format!("Skips or singles out tests in {file}"));
        }
        if ["pyproject.toml", "Cargo.toml", "package.json"].iter().any(|name| file.ends_with(name))
            && count('+', &CONFIG_LINE) + count('-', &CONFIG_LINE) > 0
        {
            found.warnings.push(format!("Edits test or build configuration: {file}"));
        }
        if part.lines().any(|line| MARKER.is_match(line)) {
            found.unresolved.push(file.into());
        }
    }
    found.warnings.extend(
        losses.into_iter().map(|loss| if net >= 0 { format!("{loss} (as many were added elsewhere)") } else { loss }),
    );
    found
}
