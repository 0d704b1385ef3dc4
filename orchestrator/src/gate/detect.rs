//! Reads a project's set-up and checks from the files at its root.

use std::path::Path;

use serde_json::Value;
use store::ledger::Gate;

/// Each lock file, and the command that brings it in line with its manifest.
const LOCKS: &[(&str, &str)] = &[
    ("Cargo.lock", "cargo update --workspace"),
    ("package-lock.json", "npm install --package-lock-only --ignore-scripts --no-audit --no-fund"),
    ("npm-shrinkwrap.json", "npm install --package-lock-only --ignore-scripts --no-audit --no-fund"),
    ("pnpm-lock.yaml", "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts"),
    ("yarn.lock", "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install"),
    ("bun.lock", "bun install --lockfile-only"),
    ("bun.lockb", "bun install"),
    ("uv.lock", "uv lock"),
    ("poetry.lock", "poetry lock"),
    ("go.sum", "go mod tidy"),
    ("Gemfile.lock", "bundle lock"),
];

pub const SETUP_INPUTS: &[&str] = &[
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "yarn.lock",
    "bun.lock",
    "bun.lockb",
    "pyproject.toml",
    "uv.lock",
    "poetry.lock",
    "requirements.txt",
    "requirements-dev.txt",
    "go.mod",
    "go.sum",
    "Cargo.toml",
    "Cargo.lock",
    "Gemfile.lock",
];

pub fn lock_command(name: &str) -> Option<&'static str> {
    LOCKS.iter().find(|(lock, _)| *lock == name).map(|(_, command)| *command)
}

#[derive(Debug, Default)]
pub struct Detected {
    pub setup: Vec<String>,
    /// Downloads that the tests would make for themselves, given a network.
    pub fetch: Vec<String>,
    pub tests: Vec<Gate>,
    /// Format, lint, type and build checks. They count only if they are green on the base.
    pub checks: Vec<Gate>,
}

struct Root<'a>(&'a Path);

impl Root<'_> {
    fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    fn read(&self, name: &str) -> String {
        store::text::read(&self.0.join(name)).unwrap_or_default()
    }

    /// Whether the root or a usual test folder holds a file whose name fits.
    fn has_test(&self, fits: impl Fn(&str) -> bool) -> bool {
        let folders = ["", "tests", "test", "src", "tests/unit"]
            .into_iter()
            .filter_map(|folder| self.0.join(folder).read_dir().ok());
        folders.flatten().flatten().any(|entry| fits(&entry.file_name().to_string_lossy()))
    }
}

fn gate(name: &str, command: impl Into<String>) -> Gate {
    Gate { name: name.into(), command: command.into() }
}

pub fn detect(root: &Path) -> Detected {
    let (root, mut found) = (Root(root), Detected::default());
    if root.has("Cargo.toml") {
        found.fetch.push("cargo fetch".into());
        found.tests.push(gate("test", "cargo test --workspace"));
        found.checks.push(gate("format", "cargo fmt --all --check"));
        found.checks.push(gate("lint", "cargo clippy --workspace --all-targets -- -D warnings"));
    }
    if root.has("go.mod") {
        found.fetch.push("go mod download".into());
        found.tests.push(gate("test", "go test ./..."));
        found.checks.extend([
            gate("format", "unformatted=$(gofmt -l .) && echo \"$unformatted\" && test -z \"$unformatted\""),
            gate("lint", "go vet ./..."),
        ]);
    }
    node(&root, &mut found);
    python(&root, &mut found);
    for (runner, files) in [("make", ["Makefile", "GNUmakefile"]), ("just", ["justfile", "Justfile"])] {
        let rules = files.map(|file| root.read(file)).concat();
        let target = |names: &[&str]| {
            names.iter().find(|name| rule(&rules, name).is_some()).map(|name| format!("{runner} {name}"))
        };
        // A project that wraps its tests knows best how they are run.
        if let Some(command) = target(if found.tests.is_empty() { &["test", "check"] } else { &["test"] }) {
            found.tests = vec![gate("test", command)];
        }
        found.checks.extend(target(&["lint"]).map(|command| gate("lint", command)));
    }
    if root.has(".pre-commit-config.yaml") {
        found.checks.push(gate("pre-commit", "pre-commit run --all-files"));
    }
    found
}

/// The lines of a rule in a Makefile or a justfile.
pub(super) fn rule(rules: &str, target: &str) -> Option<String> {
    let opens = |line: &&str| {
        let head = line.split_once(':').filter(|(_, rest)| !rest.starts_with('='));
        head.is_some_and(|(names, _)| !line.starts_with([' ', '\t']) && names.split_whitespace().next() == Some(target))
    };
    let mut lines = rules.lines().skip_while(|line| !opens(line));
    let first = lines.next()?;
    Some(
        [first]
            .into_iter()
            .chain(lines.take_while(|line| line.starts_with([' ', '\t'])))
            .collect::<Vec<_>>()
            .join("\n"),
    )
}

fn node(root: &Root, found: &mut Detected) {
    let Ok(package) = serde_json::from_str::<Value>(&root.read("package.json")) else { return };
    let uses = |name: &str, locks: &[&str]| {
        locks.iter().any(|lock| root.has(lock))
            || package["packageManager"].as_str().is_some_and(|named| named.starts_with(name))
    };
    let (manager, install) = match () {
        () if uses("pnpm", &["pnpm-lock.yaml"]) => ("pnpm", "pnpm install"),
        () if uses("yarn", &["yarn.lock"]) => ("yarn", "yarn install"),
        () if uses("bun", &["bun.lock", "bun.lockb"]) => ("bun", "bun install"),
        () if root.has("package-lock.json") || root.has("npm-shrinkwrap.json") => {
            ("npm", "npm ci --no-audit --no-fund")
        }
        () => ("npm", "npm install --no-package-lock --no-audit --no-fund"),
    };
    if ["dependencies", "devDependencies", "workspaces"].iter().any(|field| package.get(field).is_some())
        || root.has("pnpm-workspace.yaml")
    {
        found.setup.push(install.into());
    }
    let is_real =
        |name: &&&str| package["scripts"][**name].as_str().is_some_and(|script| !script.contains("no test specified"));
    let script = |names: &[&str]| names.iter().find(is_real).map(|name| format!("{manager} run {name}"));
    let built_in = (manager == "bun" && root.has_test(|name| name.contains(".test."))).then(|| "bun test".into());
    found.tests.extend(script(&["test"]).or(built_in).map(|command| gate("test", command)));
    for (name, scripts) in [
        ("format", &["format:check", "fmt:check", "check-format", "prettier:check"][..]),
        ("lint", &["lint"]),
        ("types", &["typecheck", "type-check", "check-types", "tsc"]),
        ("build", &["build"]),
    ] {
        found.checks.extend(script(scripts).map(|command| gate(name, command)));
    }
}

fn python(root: &Root, found: &mut Detected) {
    let config = ["pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "requirements.txt", "requirements-dev.txt"]
        .map(|file| root.read(file))
        .concat();
    let (install, run) = match () {
        () if root.has("uv.lock") || config.contains("[tool.uv") || config.contains("uv_build") => {
            (Some("uv sync --all-extras"), "uv run ")
        }
        () if root.has("poetry.lock") => (Some("poetry install --no-interaction"), "poetry run "),
        // The user's own install may be an editable one, which points at their checkout and not at the worktree.
        () if root.has("src") => (None, "PYTHONPATH=src python3 -m "),
        () => (None, "python3 -m "),
    };
    found.setup.extend(install.map(Into::into));
    let has_tests = root.has_test(|name| {
        (name.starts_with("test_") && name.ends_with(".py")) || name.ends_with("_test.py") || name == "conftest.py"
    });
    if has_tests || config.contains("[tool.pytest") || config.contains("[pytest]") {
        let run = if run == "uv run " && !config.contains("pytest") { "uv run --with pytest " } else { run };
        found.tests.push(gate("test", format!("{run}pytest")));
    }
    let tools = [
        ("format", "ruff", "format --check"),
        ("lint", "ruff", "check"),
        ("format", "black", "--check ."),
        ("types", "mypy", "."),
        ("types", "pyright", ""),
    ];
    for (name, tool, arguments) in tools {
        if config.contains(tool) || root.has(&format!("{tool}.toml")) || root.has(&format!("{tool}.ini")) {
            found.checks.push(gate(name, format!("{run}{tool} {arguments}").trim()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_project_is_recognised() {
        let scripts = r#"{"devDependencies": {}, "scripts": {"test": "vitest", "lint": "eslint ."}}"#;
        for (files, expected) in [
            (&[("Cargo.toml", "")][..], "cargo test --workspace; cargo fmt"),
            (
                &[("package.json", scripts), ("package-lock.json", "")],
                "npm ci --no-audit --no-fund; npm run test; npm run lint",
            ),
            (&[("package.json", scripts), ("pnpm-lock.yaml", "")], "pnpm install; pnpm run test"),
            (&[("package.json", scripts), ("yarn.lock", "")], "yarn install; yarn run test"),
            (&[("package.json", "{}"), ("bun.lock", ""), ("a.test.ts", "")], "bun test"),
            (
                &[("pyproject.toml", "pytest mypy"), ("uv.lock", ""), ("test_a.py", "")],
                "uv sync --all-extras; uv run pytest; uv run mypy .",
            ),
            (&[("test_a.py", "")], "python3 -m pytest"),
            (&[("go.mod", ""), ("Makefile", "X := 1\ntest: build\n\tgo test\n")], "make test"),
            (&[("justfile", "test *args:\n  true\n")], "just test"),
        ] {
            let root = tempfile::tempdir().unwrap();
            files.iter().for_each(|(name, text)| std::fs::write(root.path().join(name), text).unwrap());
            let found = detect(root.path());
            let gates = found.tests.into_iter().chain(found.checks).map(|gate| gate.command);
            let commands = found.setup.into_iter().chain(gates).collect::<Vec<_>>().join("; ");
            assert!(commands.starts_with(expected), "{commands}");
        }
    }
}
