//! Cuts a step's script into commands, and tells what each is for. Names only rank and rule out: whether a command
//! really runs the tests is seen in the preflight.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::ecosystem::{TABLE, Tool};
use crate::files::resolve;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// A word, where a hyphen before it would make it a flag, and `=` a value.
fn words(choices: &str) -> Regex {
    pattern(&format!(r#"(?im)(?:^|[\s/:'"_.]|\w-)(?:{choices})(?:$|[\s:'"_.;-])"#))
}

static OUTWARD: LazyLock<Regex> = LazyLock::new(|| {
    let tools =
        r"gh|glab|aws|az|gcloud|kubectl|helm|terraform|pulumi|vercel|netlify|flyctl|heroku|wrangler|ssh|scp|rsync";
    let verbs = r"deploy\w*|publish\w*|upload\w*|semantic-release|goreleaser|codecov|coveralls|sonar\w*|chromatic|pkg-pr-new|fastlane|surge|gh-pages";
    let phrases = r"(?:git|docker|gem|nuget) push|(?:run|make|just|rake|yarn|pnpm|cargo|mix) release\b|release\.sh|release:|gradlew?\b.*(?:upload|publish|deploy|jib)";
    pattern(&format!(
        r#"(?im)(?:^|[;&|(]|npx )\s*(?:{tools})\s|(?:^|[\s/:'"_.]|\w-)(?:{verbs})(?:$|[\s:'"_.;-])|{phrases}"#
    ))
});
/// Applying migrations and linting a package only look like shipping.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| pattern(r"migrate[: ]deploy|vendor:publish|publish --dry-run"));
static CONTAINERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)(?:^|[\s@(=])(?:docker|podman)(?:-compose)?\s"));
/// Changes CI's own machine, or only talks to CI.
static FOR_THE_RUNNER: LazyLock<Regex> = LazyLock::new(|| {
    let programs = "sudo|apt|apt-get|apk|yum|dnf|pacman|brew|choco|rustup|corepack|systemctl|service|curl|wget|nvm|\
        conda|sleep|source|[.]|set|shopt|ulimit|env$|printenv|date|ls|pwd|tree|which|uname|nproc|df|pg_isready|virtualenv|exit";
    let phrases = [
        r"(?:npm|pnpm|yarn|bun) .*(?:\s-\w*g\b|--global|\bglobal\b)",
        "(?:npm|yarn|pnpm|poetry|git|composer) config",
        "(?:pipx|cargo|go|uv tool|uv python) install|(?:pnpm|yarn|bun|poetry|uv) add|go get",
        "(?:npm|pnpm|yarn|composer|.*pip3?) (?:rm|remove|uninstall) ",
        r"(?:python3? -m )?pip3? install(?: -\S+)* .?(?:uv|poetry|pdm|pipenv)\b\S*$",
        "git (?:submodule|fetch|clone|checkout|lfs)",
        r"python3? -m venv|gem (?:update|install bundler)|mix local\.|poetry (?:env|self)",
        ".*playwright install|.*pip3? (?:list|freeze)",
        r"(?:echo|printf|cat) [^>|;&]*$|\S+ (?:--version|version)$|(?:node|npm|ruby|php|python3?) -[vV]$",
    ];
    let phrases = phrases.join("|");
    pattern(&format!(r"^(?:(?:{programs})(?:\s|$)|{phrases})|\$\{{?(?:GITHUB|RUNNER|CI)_|\bsudo\s"))
});
/// Syntax that runs over several lines, so that the script cannot be cut between them.
static BLOCK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^\s*(?:if|for|while|until|case|function)\b|<<|[{(]\s*$|^\s*\w+=\S*\s*$|=\$\("));
static BASH_ONLY: LazyLock<Regex> = LazyLock::new(|| pattern(r"<\(|\[\[|\{\S*,\S*\}|&>|\$\{\w+/"));
static ADMINISTERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:sudo|apt-get|apt|apk|dnf|yum|brew) "));
static WORKSPACE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$(GITHUB_WORKSPACE\b|\{GITHUB_WORKSPACE\})"));
static PLAIN_CD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(?:cd|pushd) ["']?([\w./-]+)["']?$"#));
static PLAIN_EXPORT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^export (\w+)=("[^"`]*"|'[^'$]*'|[^\s"'`]*)$"#));
static NO_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"--no-run|-DskipTests|-x test|^(?:test|\[|cp|mv|ln|mkdir|rm|chmod|createdb|psql|mysql) ")
});
static TESTS: LazyLock<Regex> = LazyLock::new(|| {
    words(
        "(?:unit|py|c|vi|next|doc|run|gotestsum|para)?tests?|specs?|rspec|jest|mocha|ava|tap|karma|phpunit|pest|busted|\
        prove|bats|tox|nox|gotestsum|rake|verify|coverage run|llvm-cov|tarpaulin|cov|cover",
    )
});
/// Commands that run the tests without a word of their own for it.
static BUILDS_AND_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:mvnw?\b.*\b(?:install|package)|gradlew?\b.*\b(?:build|check)|make\b.*\b(?:dist)?check|node\b.* --test)(?:\s|$)",
    )
});
static CHECKS: LazyLock<[(&str, Regex); 5]> = LazyLock::new(|| {
    [
        ("pre-commit", words("pre-commit|prek")),
        ("format", words("fmt|gofmt|format|prettier|black|isort|clang-format|spotless\\w*|style")),
        ("types", words("mypy|pyright|ty|tsc|typecheck|type-check|check-types|types|typing|phpstan|psalm|dialyzer")),
        ("lint", words("\\w*lint\\w*|ruff|flake8|clippy|vet|staticcheck|rubocop|phpcs|credo|biome")),
        ("build", words("build|compile|cargo check")),
    ]
});

/// Programs that change nothing but the worktree and its throwaway database, and the shell's own words.
const MAKES_FILES: &[&str] = &[
    "mkdir",
    "cp",
    "mv",
    "ln",
    "touch",
    "chmod",
    "cd",
    "echo",
    "printf",
    "cat",
    "sed",
    "tar",
    "unzip",
    "export",
    "test",
    "[",
    "[[",
    "else",
    "elif",
    "fi",
    "for",
    "done",
    "true",
    "exit",
    "psql",
    "createdb",
    "createuser",
    "mysql",
    "./configure",
    "autoreconf",
    "msgfmt",
    "protoc",
    "alembic",
    "flask",
    "django-admin",
    "prisma",
];

/// What a command of a job is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Install,
    Test,
    /// With the name of its kind.
    Check(&'static str),
    /// It may prepare the tests.
    Other,
}

/// A command, and where it runs.
#[derive(Clone, Debug)]
pub struct Line {
    pub command: String,
    pub folder: String,
    pub env: super::Variables,
    pub purpose: Purpose,
}

/// Whether `text` deploys, publishes or otherwise acts outside this machine.
pub fn is_outward(text: &str) -> bool {
    OUTWARD.is_match(&HARMLESS.replace_all(text, ""))
}

/// Whether `text` drives containers, which act on the user's own volumes and ports.
pub fn needs_containers(text: &str) -> bool {
    CONTAINERS.is_match(text)
}

/// Whether `text` installs system packages or acts as root.
pub fn administers(text: &str) -> bool {
    ADMINISTERS.is_match(text)
}

/// Whether a command of no known purpose may be taken as preparing the tests: all that it runs is the project's own
/// code, its build tools, or a program that only makes files. `is_tracked` says whether the project has a file.
pub fn only_prepares(command: &str, is_tracked: impl Fn(&str) -> bool) -> bool {
    let script =
        command.strip_prefix("bash -ec ").and_then(shlex::split).map_or(command.into(), |words| words.concat());
    // The rest of a script that writes a file is the file's text.
    let script = script.split("<<").next().unwrap_or_default();
    crate::script::simple_commands(script).all(|words| match words[..] {
        [] | ["git", "diff", ..] => true,
        // These fetch and run any package, or change the user's settings.
        ["bunx" | "uvx" | "pipx", ..] | [_, "dlx" | "config", ..] => false,
        [program, ref rest @ ..] => {
            let is_idle = program.contains("mvn") && rest.iter().all(|word| word.starts_with('-'));
            let runs_own_script = ["sh", "bash"].contains(&program) && rest.iter().any(|word| is_tracked(word));
            let is_known = Tool::of(program).is_some() || MAKES_FILES.contains(&program);
            !is_idle && (is_known || runs_own_script || is_tracked(program) || program.starts_with(['#', '$']))
        }
    })
}

/// Whether a title says that its step or job runs tests.
pub fn names_tests(title: &str) -> bool {
    TESTS.is_match(title)
}

/// The commands of a step that make sense on this machine.
pub fn lines(step: &super::Step) -> Vec<Line> {
    let source = WORKSPACE.replace_all(&step.script, regex::NoExpand(&format!("${{{}}}", crate::WORKTREE)));
    let source = source.replace("$RUNNER_TEMP", "$TMPDIR");
    let script = source.replace("\\\n", " ").replace("&&\n", "&& ").replace("||\n", "|| ").replace("|\n", "| ");
    let all: Vec<&str> =
        script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let (mut folder, mut env, mut found) = (step.folder.clone(), step.env.clone(), Vec::new());
    if BLOCK.is_match(&script) {
        let is_for_the_runner = administers(&script) || script.contains("GITHUB_") || needs_containers(&script);
        let purpose = purpose_of_block(&all, &step.title);
        let command = format!("bash -ec {}", single_quoted(rewritten(source.trim()).as_str()));
        return if is_for_the_runner { found } else { vec![Line { command, folder, env, purpose }] };
    }
    for command in all.iter().flat_map(|line| chained(line)) {
        let from_root =
            command.replace(&format!("${{{}}}", crate::WORKTREE), ".").replace(&format!("${}", crate::WORKTREE), ".");
        if let Some(cd) = PLAIN_CD.captures(&from_root) {
            // What follows would run outside the project.
            let Some(next) = resolve(if from_root == command { &folder } else { "" }, &cd[1]) else { break };
            folder = next;
        } else if let Some(export) = PLAIN_EXPORT.captures(command) {
            env.insert(export[1].into(), export[2].trim_matches(['"', '\'']).into());
        } else if command.starts_with("cd ") || command == "popd" {
            folder = step.folder.clone();
        } else if !FOR_THE_RUNNER.is_match(command) && !needs_containers(command) {
            let mut command = rewritten(command);
            let purpose = purpose(&command);
            if BASH_ONLY.is_match(&command) {
                command = format!("bash -c {}", single_quoted(&command));
            }
            found.push(Line { purpose, command, folder: folder.clone(), env: env.clone() });
        }
    }
    // A step's title tells what a script with a bland name is for.
    if let [.., last] = &mut found[..]
        && last.purpose == Purpose::Other
    {
        last.purpose = purpose_of_title(&step.title);
    }
    // A command of no known purpose belongs to whatever else its step was for.
    if step.is_doubtful || administers(&script) {
        found.retain(|line| line.purpose != Purpose::Other);
    }
    found
}

/// The commands of `a && b`, if nothing else on the line makes it unsafe to cut there.
fn chained(line: &str) -> Vec<&str> {
    let line = line.split_once(" # ").filter(|(code, _)| shlex::split(code).is_some()).map_or(line, |(code, _)| code);
    let pieces: Vec<&str> = line.split("&&").map(str::trim).collect();
    let is_whole = |piece: &&str| shlex::split(piece).is_some() && !piece.contains(['(', '{', '[', ';']);
    if pieces.iter().all(is_whole) && !line.contains("||") { pieces } else { vec![line] }
}

fn rewritten(command: &str) -> String {
    let mut command = command.to_owned();
    for row in &TABLE.rewrite {
        while let Cow::Owned(changed) = row.from.regex().replace_all(&command, &row.to) {
            command = changed;
            if !row.repeats {
                break;
            }
        }
    }
    command
}

fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn purpose(command: &str) -> Purpose {
    // Flags and the paths after them say little, as in `cmake -B build-test` or `pytest --format=short`.
    let head = command.split(" -").next().unwrap_or(command);
    let check = |text: &str| CHECKS.iter().find(|(_, words)| words.is_match(text)).map(|(name, _)| *name);
    let runs_sessions = ["tox", "nox"].iter().any(|name| command.split(' ').any(|word| word == *name));
    let kind = if runs_sessions { check(command) } else { check(head) };
    if Tool::installing(command).is_some() {
        Purpose::Install
    } else if NO_TESTS.is_match(command) {
        Purpose::Other
    } else if BUILDS_AND_TESTS.is_match(command) {
        Purpose::Test
    } else if let Some(name) = kind.filter(|name| *name != "build" || !TESTS.is_match(head)) {
        Purpose::Check(name)
    } else if TESTS.is_match(head) || (TESTS.is_match(command) && !command.starts_with("cmake -")) {
        Purpose::Test
    } else {
        check(command).map_or(Purpose::Other, Purpose::Check)
    }
}

fn purpose_of_title(title: &str) -> Purpose {
    if title.to_lowercase().starts_with("install") {
        return Purpose::Install;
    }
    let prepares =
        ["install", "set up", "setup", "prepare", "generate", "create", "migrat", "config", "report", "wait"];
    if prepares.iter().any(|word| title.to_lowercase().contains(word)) {
        return Purpose::Other;
    }
    let check = CHECKS.iter().find(|(_, words)| words.is_match(title)).map(|(name, _)| Purpose::Check(name));
    if names_tests(title) { Purpose::Test } else { check.unwrap_or(Purpose::Other) }
}

fn purpose_of_block(lines: &[&str], title: &str) -> Purpose {
    let commands =
        lines.iter().flat_map(|line| line.split(';')).map(|command| command.trim().trim_start_matches("then "));
    let purposes: Vec<Purpose> = commands.filter(|command| !command.starts_with("echo")).map(purpose).collect();
    let installs = purposes.contains(&Purpose::Install);
    match purpose_of_title(title) {
        Purpose::Other if installs => Purpose::Install,
        Purpose::Install => Purpose::Install,
        _ if purposes.contains(&Purpose::Test) => Purpose::Test,
        other => other,
    }
}
