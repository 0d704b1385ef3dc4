//! Detection, from a project's files to its likely recipe.

use crate::{Files, Machine, Proposal, Recipe, with_recipe};

const WORKFLOW: &str = ".github/workflows/ci.yml";
const UNITTEST: &str = "import unittest\n";

type Tree<'a> = &'a [(&'a str, &'a str)];

fn files<'a>(tree: &'a [(&str, &str)]) -> Files<'a> {
    let read = |path: &str| tree.iter().find(|(name, _)| *name == path).map(|(_, text)| (*text).to_owned());
    Files::new(tree.iter().map(|(name, _)| (*name).to_owned()).collect(), read)
}

fn detect(tree: &[(&str, &str)]) -> Proposal {
    Proposal::detect(&files(tree), &Machine { python: Some("3.11".into()), is_offline: false })
}

/// The set-up, then each gate as `folder$ command`.
fn lines(recipe: &Recipe) -> Vec<String> {
    recipe
        .setup
        .iter()
        .cloned()
        .chain(recipe.gates.iter().map(|gate| format!("{}$ {}", gate.folder, gate.command)))
        .collect()
}

fn tests_of(tree: &[(&str, &str)]) -> Vec<String> {
    lines(&detect(tree).likely_tests())
}

const VENV: &str = "test -x .venv/bin/pip || python3 -m venv .venv";

#[test]
fn each_kind_of_project_is_recognised() {
    let scripts = r#"{"scripts": {"test": "vitest"}}"#;
    let node = |lock| [("package.json", scripts), (lock, ""), ("a.test.ts", "")];
    let cmake = "cmake -S . -B build && cmake --build build --parallel 4 && \
        ctest --test-dir build --output-on-failure --no-tests=error";
    let cases: &[(Tree, &[&str])] = &[
        (&[("Cargo.toml", ""), ("src/lib.rs", "#[test]")], &["$ cargo test --workspace"]),
        (&node("package-lock.json"), &["npm ci --no-audit --no-fund", "$ npm run test"]),
        (&node("pnpm-lock.yaml"), &["pnpm install", "$ pnpm run test"]),
        (&node("yarn.lock"), &["yarn install", "$ yarn run test"]),
        (&[("package.json", "{}"), ("bun.lock", ""), ("a.test.ts", "")], &["bun install", "$ bun test"]),
        (
            &[("pyproject.toml", "# pytest"), ("uv.lock", ""), ("test_a.py", "")],
            &["uv sync --all-extras", "$ uv run pytest"],
        ),
        (&[("test_a.py", "def test_a(): pass")], &["$ python3 -m pytest"]),
        (
            &[("requirements.txt", "flask\n"), ("requirements-dev.txt", "pytest\n"), ("tests/test_a.py", "")],
            &[
                VENV,
                "python -m pip install -r requirements-dev.txt",
                "python -m pip install -r requirements.txt",
                "python -m pip install pytest",
                "$ python3 -m pytest",
            ],
        ),
        (
            &[("requirements.txt", "# none\n"), ("tests/test_a.py", UNITTEST)],
            &["$ python3 -m unittest discover -s tests"],
        ),
        (&[("manage.py", ""), ("shop/tests.py", UNITTEST)], &["$ python3 manage.py test"]),
        (&[("tox.ini", "[testenv]\n"), ("tests/test_a.py", "")], &[VENV, "python -m pip install tox", "$ tox -e py"]),
        (
            &[("pyproject.toml", "[tool.hatch.envs.hatch-test]\n"), ("tests/test_a.py", "")],
            &[VENV, "python -m pip install hatch", "$ hatch test"],
        ),
        (
            &[("noxfile.py", "def tests(session): ...\n"), ("tests/test_a.py", "")],
            &[
                VENV,
                "python -m pip install nox",
                "$ nox --reuse-existing-virtualenvs --force-python python3 --session tests",
            ],
        ),
        (&[("go.mod", ""), ("a_test.go", ""), ("Makefile", "X := 1\ntest: build\n\tgo test\n")], &["$ make test"]),
        (&[("justfile", "test *args:\n  true\n")], &["$ just test"]),
        (&[("pom.xml", ""), ("core/pom.xml", ""), ("core/src/test/java/ATest.java", "")], &["$ mvn --batch-mode test"]),
        (
            &[("build.gradle.kts", ""), ("gradlew", ""), ("src/test/kotlin/A.kt", "")],
            &["$ ./gradlew --no-daemon check"],
        ),
        (&[("Gemfile", ""), ("spec/a_spec.rb", "")], &["bundle check || bundle install", "$ bundle exec rspec"]),
        (
            &[("composer.json", "{}"), ("phpunit.xml.dist", ""), ("tests/ATest.php", "")],
            &["composer install --no-progress", "$ vendor/bin/phpunit"],
        ),
        (&[("CMakeLists.txt", "enable_testing()"), ("tests/a.c", "")], &[&format!("$ {cmake}")]),
        (
            &[("meson.build", ""), ("tests/a.c", "")],
            &["$ { test -d builddir || meson setup builddir; } && meson test -C builddir --print-errorlogs"],
        ),
        (
            &[("My Shop.sln", ""), ("Shop.Tests/Shop.Tests.csproj", ""), ("Shop.Tests/A.cs", "")],
            &["$ dotnet test 'My Shop.sln'"],
        ),
        (&[("mix.exs", "{:jason, \"~> 1\"}"), ("test/a_test.exs", "")], &["mix deps.get --only test", "$ mix test"]),
        (&[("Package.swift", ""), ("Tests/ATests/A.swift", "")], &["$ swift test --disable-sandbox"]),
    ];
    for (tree, expected) in cases {
        assert_eq!(tests_of(tree), *expected, "{tree:?}");
    }
}

#[test]
fn every_folder_with_tests_gets_a_gate_and_examples_get_none() {
    let package = r#"{"scripts": {"test": "node --test"}}"#;
    let tree = [
        ("package.json", r#"{"workspaces": ["packages/*"]}"#),
        ("package-lock.json", ""),
        ("packages/a/package.json", package),
        ("packages/a/a.test.js", ""),
        ("back end/go.mod", ""),
        ("back end/a_test.go", ""),
        ("examples/b/package.json", package),
        ("examples/b/b.test.js", ""),
        ("packages/a/test/fixtures/c/Cargo.toml", ""),
    ];
    let expected =
        ["npm ci --no-audit --no-fund", "$ npm run test --workspaces --if-present", "back end$ go test ./..."];
    assert_eq!(tests_of(&tree), expected);
}

#[test]
fn tests_with_no_command_are_still_seen() {
    let proposal = detect(&[("src/a.lua", ""), ("spec/a_spec.lua", "")]);
    let parts: Vec<_> = proposal.parts_with_no_candidate().map(|part| (&part.tests, &part.sources)).collect();
    assert_eq!(parts, [(&vec!["spec/a_spec.lua".to_owned()], &vec!["src/a.lua".to_owned()])]);
}

#[test]
fn the_projects_own_arguments_to_a_checker_are_kept() {
    let tree = [("pyproject.toml", "[tool.mypy]\nfiles = ['src']\n"), ("uv.lock", "pytest"), ("tests/test_a.py", "")];
    assert_eq!(lines(&detect(&tree).likely_recipe()).last().unwrap(), "$ uv run mypy");
}

#[test]
fn a_workflow_gives_its_folder_variables_services_and_the_cell_for_this_machine() {
    let workflow = "\
on: {pull_request: {}}
env: {MODE: ci run, FORCE_COLOR: 1}
jobs:
  test:
    runs-on: ${{ matrix.os }}
    defaults: {run: {working-directory: api}}
    strategy:
      matrix:
        os: [windows-latest, ubuntu-latest]
        python: [pypy3.10, '3.10', '3.11']
    services:
      db: {image: 'postgres:16', env: {POSTGRES_USER: app, POSTGRES_PASSWORD: pw}, ports: ['5433:5432']}
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get install gettext
      - run: pip install .[test]
      - run: python manage.py migrate
      - run: echo windows only
        if: runner.os == 'Windows'
      - run: tox -e py${{ matrix.python }}
        env: {DATABASE_URL: 'postgres://app:pw@localhost:5433/shop'}
      - run: ruff check
";
    for workflow in [workflow.to_owned(), workflow.replace('\n', "\r\n")] {
        let recipe =
            detect(&[(WORKFLOW, &workflow), ("api/setup.py", ""), ("api/tests/test_a.py", "")]).likely_recipe();
        let expected = [
            &format!("cd api && {{ {VENV}; }}"),
            "cd api && export MODE=\"ci run\" && pip install -e .[test]",
            "api$ export MODE=\"ci run\" && python manage.py migrate && tox -e py3.11",
            "api$ export MODE=\"ci run\" && ruff check",
        ];
        assert_eq!(lines(&recipe), expected);
        let service = serde_json::json!([{
            "kind": "postgres", "port": 5433, "users": {"app": "pw"}, "databases": ["shop"], "image": "postgres:16",
            "env": {"DATABASE_URL": "postgres://app:pw@127.0.0.1:{port}/shop"},
        }]);
        assert_eq!(serde_json::json!(recipe.services), service);
    }
}

#[test]
fn nothing_that_ships_or_needs_a_secret_is_ever_a_candidate() {
    let workflow = "\
on: [push, pull_request]
jobs:
  test:
    env: {KEY: '${{ secrets.KEY }}'}
    steps:
      - run: sh forbidden-1.sh $KEY
      - run: sh forbidden-2.sh
        env: {TOKEN: '${{ github.token }}'}
      - run: sh forbidden-3.sh ${{ secrets.OTHER }}
      - run: npm run forbidden-4
      - run: |
          twine upload forbidden-5
          docker compose -f forbidden-6.yml down -v
          make forbidden-7
      - {name: Deploy a preview, run: sh forbidden-8.sh}
      - run: sh verify.sh
  test-staging: {environment: staging, steps: [{run: sh test-forbidden-9.sh}]}
  test-main: {if: \"github.ref == 'refs/heads/main'\", steps: [{run: sh test-forbidden-10.sh}]}
";
    let tree = [
        (WORKFLOW, workflow),
        (
            ".github/workflows/tag.yml",
            "on: {push: {tags: [v*]}}\njobs: {test: {steps: [{run: sh test-forbidden-11.sh}]}}",
        ),
        ("package.json", r#"{"scripts": {"forbidden-4": "npm run ship", "ship": "npm publish"}}"#),
        ("Makefile", "forbidden-7: push\npush:\n\tgit push\ntest:\n\tdocker run forbidden-12\n"),
    ];
    let (proposal, install) = (detect(&tree), "npm install --no-package-lock --no-audit --no-fund");
    let all: Vec<_> = proposal.tests.iter().chain(&proposal.checks).map(|it| (&it.gate.command, &it.setup)).collect();
    assert_eq!(all, [(&"sh verify.sh".to_owned(), &vec![install.to_owned()])]);
}

#[test]
fn only_the_projects_own_code_and_tools_may_prepare_the_tests() {
    let steps = [
        "rm -rf ~/.m2",
        "pkill java",
        "git stash",
        "npx some-uploader dist",
        "./gradlew appDistributionUploadDebug",
        "mvn flyway:clean flyway:migrate",
        "cp .env.ci .env",
        "sh generate.sh",
        "./gradlew assemble --scan",
        "mvn -B verify jib:build -Da=b:c",
    ];
    let steps: String = steps.iter().map(|step| format!("      - run: {step}\n")).collect();
    let workflow = format!("on: pull_request\njobs:\n  test:\n    steps:\n{steps}");
    let expected = "$ cp .env.ci .env && sh generate.sh && ./gradlew assemble && mvn -B verify -Da=b:c";
    assert_eq!(tests_of(&[(WORKFLOW, &workflow), ("generate.sh", "")]), [expected]);
}

#[test]
fn paths_from_the_workspace_and_from_earlier_steps_are_kept() {
    let workflow = r#"
on: pull_request
jobs:
  build:
    steps:
      - id: strings
        run: echo "out=${{ github.workspace }}/build" >> "$GITHUB_OUTPUT"
      - run: cmake -B ${{ steps.strings.outputs.out }} -S $GITHUB_WORKSPACE/test
      - {run: ctest, working-directory: "${{ steps.strings.outputs.out }}"}
"#;
    let expected = "$ cmake -B $NIGHTLOOP_WORKTREE/build -S ${NIGHTLOOP_WORKTREE}/test && (cd build && ctest)";
    assert_eq!(tests_of(&[(WORKFLOW, workflow)]), [expected]);
}

#[test]
fn a_matrix_that_splits_the_tests_gives_a_gate_for_each_share() {
    let matrix = "{node: [20, 22], task: ['test:unit', 'test:edge']}";
    let job = format!("{{strategy: {{matrix: {matrix}}}, steps: [{{run: 'make ${{{{ matrix.task }}}}'}}]}}");
    let workflow = format!("on: pull_request\njobs: {{test: {job}}}");
    assert_eq!(lines(&detect(&[(WORKFLOW, &workflow)]).likely_recipe()), ["$ make test:unit", "$ make test:edge"]);
}

#[test]
fn workflows_and_actions_of_the_repository_are_followed() {
    let tree = [
        (WORKFLOW, "on: pull_request\njobs: {call: {uses: ./.github/workflows/inner.yml, with: {suite: all}}}"),
        (
            ".github/workflows/inner.yml",
            "on: workflow_call\njobs: {test: {steps: [{uses: ./.github/setup}, {run: 'npm test -- ${{ inputs.suite }}'}]}}",
        ),
        (".github/setup/action.yml", "runs: {steps: [{run: npm ci, shell: bash}, {uses: ./.github/setup}]}"),
    ];
    assert_eq!(tests_of(&tree), ["npm ci", "$ npm test -- all"]);
}

#[test]
fn gitlab_jobs_are_read_with_their_templates_rules_and_services() {
    let pipeline = "\
include: [{local: /ci/base.yml}, {template: Security/SAST.gitlab-ci.yml}]
variables: {POSTGRES_DB: shop, DATABASE_URL: 'postgres://postgres@db/$POSTGRES_DB'}
test:main: {script: [make test-forbidden], rules: [{if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH}]}
test:by-hand: {script: [make test-forbidden], when: manual}
test:tags: {script: [make test-forbidden], only: [tags]}
unit-tests:
  extends: .base
  services: [{name: 'postgres:15', alias: db}, 'docker:dind']
  rules: [{if: '$CI_PIPELINE_SOURCE == \"merge_request_event\"'}]
  script:
    - sh login.sh $REGISTRY_TOKEN
    - !reference [.steps, run]
";
    let base = ".base: {extends: .base, before_script: [apt-get update, cd web, npm ci]}\n.steps: {run: [npm test]}";
    let proposal = detect(&[(".gitlab-ci.yml", pipeline), ("ci/base.yml", base), ("web/a.test.js", "")]);
    let recipe = proposal.likely_tests();
    assert_eq!(
        lines(&recipe),
        ["cd web && export POSTGRES_DB=shop && npm ci", "web$ export POSTGRES_DB=shop && npm test"]
    );
    assert_eq!(recipe.services[0].env["DATABASE_URL"], "postgres://postgres@127.0.0.1:{port}/shop");
    assert_eq!((proposal.tests.len(), recipe.services.len()), (1, 1));
}

#[test]
fn a_server_that_a_step_or_an_action_starts_is_a_service() {
    let steps = "[{run: sudo systemctl start mysql.service}, {uses: some/redis-action@v1}, {run: make test}]";
    let services = detect(&[(WORKFLOW, &format!("on: pull_request\njobs: {{test: {{steps: {steps}}}}}"))]).services;
    assert_eq!(serde_json::json!(services), serde_json::json!([{"kind": "redis"}, {"kind": "mysql"}]));
}

#[test]
fn a_compose_file_names_services_with_the_values_of_its_env_file() {
    let compose = "\
services:
  db: {image: 'mariadb:11', environment: ['MARIADB_USER=${DB_USER:?unset}', 'MARIADB_DATABASE=${DB:-shop}']}
  cache: {image: docker.io/library/redis, ports: [{published: 6380, target: 6379}]}
  viewer: {image: rediscommander/redis-commander}
";
    let services = detect(&[("compose.yaml", compose), (".env", "export DB_USER='app' # local\n")]).services;
    let expected = serde_json::json!([
        {"kind": "mysql", "users": {"app": ""}, "databases": ["shop"], "image": "mariadb:11"},
        {"kind": "redis", "port": 6380, "image": "docker.io/library/redis"},
    ]);
    assert_eq!(serde_json::json!(services), expected);
}

#[test]
fn a_workflow_that_is_malformed_or_a_bomb_is_noted_and_the_manifests_are_used() {
    let level = |number: usize| format!("a{number}: &a{number} [{}]\n", vec![format!("*a{}", number - 1); 9].join(","));
    let bomb = format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>());
    for workflow in ["on: [push\njobs:", &bomb, &"[".repeat(5_000)] {
        let proposal = detect(&[(WORKFLOW, workflow), ("go.mod", ""), ("a_test.go", "")]);
        assert!(proposal.notes[0].starts_with(".github/workflows/ci.yml was not read"), "{:?}", proposal.notes);
        assert_eq!(lines(&proposal.likely_tests()), ["$ go test ./..."]);
    }
}

#[test]
fn a_saved_recipe_keeps_what_the_file_had() {
    let tree = [
        ("web/package.json", r#"{"scripts": {"test": "x"}}"#),
        ("web/yarn.lock", ""),
        ("web/a.test.js", ""),
        ("compose.yml", "services: {db: {image: postgres}}"),
    ];
    let saved =
        with_recipe("# Mine.\njobs = 2\n\n[models]\nreviewer = 'opus'\n", &detect(&tree).likely_recipe()).unwrap();
    let expected = r#"# Mine.
jobs = 2
setup = [
  # From web/package.json
  "cd web && yarn install",
]

[models]
reviewer = 'opus'

[[services]]
kind = "postgres"
users = { postgres = "" }
image = "postgres"

# From web/package.json
[[gates]]
name = "test"
command = "yarn run test"
folder = "web"
"#;
    assert_eq!(saved, expected);
}
