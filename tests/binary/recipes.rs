//! A first night with no settings: finding the gates, proving them, and saving them.

use serde_json::json;

use crate::support::*;

/// A project whose tests are shell scripts, which a make rule runs.
fn project(script: &str) -> Rig {
    let rig = Rig::bare(script);
    rig.commit(&[("src/fine.sh", "fine=2\n"), ("tests/fine.sh", ". src/fine.sh; test $fine = 2\n")]);
    rig
}

const RUNS_TESTS: &str = "for test in tests/*.sh; do sh $$test || exit 1; done";
const SPOILS: &str = "developer:t2:*) echo fine=9 > src/fine.sh; finish ;;";

fn workflow(command: &str) -> String {
    format!("on: pull_request\njobs: {{test: {{steps: [{{run: '{command}'}}]}}}}\n")
}

#[test]
fn a_gate_that_stays_green_gives_way_to_the_next_and_the_proof_is_remembered() {
    let rig = project(SPOILS).tasks(&["", ""]);
    rig.commit(&[
        (".github/workflows/ci.yml", &workflow("sh src/fine.sh --test")),
        ("Makefile", &format!("test:\n\t{RUNS_TESTS}\n")),
    ]);
    let printed = rig.exits(1, &["run"]);
    has(
        &printed,
        "Not a gate: test (`sh src/fine.sh --test`), from .github/workflows/ci.yml, job test. It stays green",
    );
    has(&printed, "Gates: test (`make test`).");
    assert_eq!(rig.landed(), ["t1"]);
    lacks(&rig.ok(&["doctor"]), "broken");
    rig.commit(&[("Makefile", "test:\n\techo example\n")]);
    has(&rig.exits(2, &["doctor"]), "no command was found that runs them");
}

#[test]
fn a_suite_that_the_first_gate_leaves_out_gets_a_gate_too_or_is_named() {
    let rig = Rig::bare("developer:t2:*) echo FEE = 9 > fee.py; finish ;;").tasks(&["", ""]);
    rig.commit(&[
        ("fine.py", "FINE = 2\n"),
        ("fee.py", "FEE = 2\n"),
        ("src/base", ""),
        ("tests/unit/test_fine.py", "import fine; assert fine.FINE == 2\n"),
        ("tests/whole/test_fee.py", "import fee; assert fee.FEE == 2\n"),
        ("tests/manual/test_printer.py", "assert False\n"),
        (".github/workflows/ci.yml", &workflow("python3 -m tests.unit.test_fine")),
        ("Makefile", "test:\n\tpython3 -m tests.whole.test_fee\n"),
    ]);
    let printed = rig.exits(1, &["run"]);
    has(&printed, "Gates: test (`python3 -m tests.unit.test_fine`), test (`make test`).");
    has(&printed, "no gate runs the tests in tests/manual");
    assert_eq!(rig.landed(), ["t1"]);
}

#[test]
fn a_gate_that_tests_a_copy_of_the_source_is_no_gate() {
    let rig = project("").tasks(&[""]);
    rig.commit(&[("tests/fine.sh", ". build/fine.sh; test $fine = 2\n"), (".gitignore", "build\n")]);
    rig.commit(&[("Makefile", &format!("test:\n\t{RUNS_TESTS}\n"))]);
    rig.write("nightloop.toml", "setup = 'mkdir -p build; cp src/* build'\n");
    has(&rig.exits(2, &["run"]), "It stays green when the source is broken");
    assert_eq!(rig.calls("developer"), 0);
}

#[test]
fn init_shows_tries_and_saves_a_recipe_that_a_run_then_uses() {
    let rig = project(SPOILS).tasks(&["", ""]);
    rig.commit(&[
        ("web/package.json", r#"{"scripts": {"test": "x"}}"#),
        ("web/a.test.js", "ok\n"),
        ("Makefile", &format!("test:\n\t{RUNS_TESTS}\n")),
    ]);
    let gates = json!([
        {"name": "test", "command": "make test", "folder": ".", "source": "Makefile"},
        {"name": "test", "command": "npm run test", "folder": "web", "source": "web/package.json"},
    ]);
    assert_eq!(rig.json(&["init", "--dry-run"])["gates"], gates);
    assert_eq!(rig.git("status --porcelain"), "");

    rig.program("npm", "[ $1 = install ] || grep -x ok a.test.js");
    rig.write("nightloop.toml", "jobs = 2 # Mine.\n");
    has(&rig.ok(&["init"]), "test: npm run test\n      in web, from web/package.json");
    has(&rig.read("nightloop.toml"), "jobs = 2 # Mine.\n");
    has(&rig.ok(&["init"]), "so it is unchanged");
    has(&rig.exits(1, &["run"]), "Gates: test (`make test`), test (`npm run test` in web).");
    has(&rig.call("developer-t1-1"), "`npm run test` in web");
    assert_eq!(rig.landed(), ["t1"]);
}

#[test]
fn tests_that_cannot_be_run_stop_the_run_until_the_user_goes_without() {
    let rig = project("developer:t2:*) echo change >> app/a.swift; finish ;;").tasks(&["", ""]);
    rig.commit(&[
        ("Makefile", &format!("test:\n\t{RUNS_TESTS}\n")),
        ("app/Package.swift", ""),
        ("app/a.swift", ""),
        ("app/Tests/a.swift", ""),
    ]);
    rig.program("swift", "no-such-compiler");
    let refusal = rig.exits(2, &["run"]);
    has(&refusal, "the tests of app (Swift) do not pass in a fresh worktree. `no-such-compiler` is not installed");
    has(&refusal, "set `untested = [\"app/Tests\"]`");
    rig.write("nightloop.toml", "untested = ['app/Tests']\n");
    rig.ok(&["run"]);
    let warnings = |task: &str| {
        let report = rig.json(&["report"]);
        report["landed"].as_array().unwrap().iter().find(|it| it["task"] == task).unwrap()["warnings"].clone()
    };
    assert_eq!(
        (warnings("t1"), warnings("t2")),
        (json!([]), json!(["Untested: no gate runs the tests of app/a.swift"]))
    );
}

#[test]
fn a_lock_file_that_has_fallen_behind_does_not_stop_the_run() {
    let rig = Rig::bare("");
    rig.program("npm", "case $1 in ci) exit 1 ;; run) grep -x ok a.test.js ;; esac");
    rig.commit(&[("package.json", r#"{"scripts": {"test": "x"}}"#), ("package-lock.json", ""), ("a.test.js", "ok\n")]);
    assert_eq!(rig.json(&["init"])["setup"], json!(["npm install --no-save --no-audit --no-fund"]));
}

#[test]
fn a_missing_toolchain_is_named_with_how_to_get_it() {
    let rig = Rig::bare("");
    rig.commit(&[("Package.swift", ""), ("Tests/a.swift", "")]);
    rig.program("swift", "echo 'sh: 1: dotnet: not found'; exit 127");
    has(&rig.exits(2, &["doctor"]), "`dotnet` is not installed.");
    has(&rig.exits(2, &["init", "--json"]), "install the .NET SDK");
    rig.program("build", "printf 'The compiler\\n  gcc-1\\nwas not found\\n'; exit 1");
    has(&rig.exits(2, &["doctor", "--test", "build -DCC=gcc-1"]), "`gcc-1` is not installed.");
    assert_eq!(rig.git("status --porcelain"), "");
}

#[test]
fn the_planner_proposes_a_recipe_from_the_guides_and_it_is_tried_like_any_other() {
    let answer = json!({"tests": [{"command": "npm publish"}, {"command": "true"}, {"command": "sh tests/fine.sh"}]});
    let rig = project(&format!("planner:*) report '{answer}'; exit ;; {SPOILS}")).tasks(&["", ""]);
    rig.commit(&[("README.md", "Try it with the script in the tests folder.\n")]);
    let printed = rig.exits(1, &["run"]);
    has(&rig.call("planner-all-1"), "Try it with the script");
    has(&printed, "Not a gate: test (`true`), from the planner");
    lacks(&printed, "publish");
    assert_eq!(rig.landed(), ["t1"]);
    rig.ok(&["doctor"]);
    assert_eq!(rig.calls("planner"), 1);
}

#[test]
fn a_run_from_one_package_needs_only_its_tests_and_leaves_the_others_alone() {
    let mut rig = Rig::bare(
        "developer:t1:*) echo new > web/new.js; finish ;; developer:t2:*) echo change >> app/a.swift; finish ;;",
    )
    .tasks(&["", ""]);
    rig.program("npm", "[ $1 = install ] || grep -x ok a.test.js");
    rig.program("swift", "exit 1");
    rig.commit(&[("web/package.json", r#"{"scripts": {"test": "x"}}"#), ("web/a.test.js", "ok\n")]);
    rig.commit(&[("app/Package.swift", ""), ("app/a.swift", ""), ("app/Tests/a.swift", "")]);
    rig.repo.push("web");
    has(&rig.exits(1, &["run"]), "no gate runs the tests of app (Swift), so no change to it will land");
    assert_eq!(rig.landed(), ["t1"]);
    has(&rig.ok(&["doctor", "--test", "test -e a.test.js"]), "(`test -e a.test.js` in web)");
}
