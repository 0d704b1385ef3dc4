//! The real loop on a small generated project, with a shell script in place of Claude Code.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::{Result, ensure};
use orchestrator::Project;
use orchestrator::run::{Lock, Options};

const FILES: &[(&str, &str)] = &[
    ("test.sh", "for check in tests/*.sh; do\n  sh \"$check\" || exit 1\ndone\nsleep 0.4\n"),
    ("tests/shop.sh", "test -d src\n"),
    ("src/shop.sh", "shop_name() { echo 'Corner shop'; }\n"),
    (
        "docs/shop.md",
        "# Shop\n\n## Prices\n\nPrices are whole cents.\n\n## Discounts\n\nA discount is a percentage, rounded down.\n\n## Receipts\n\nOne line for each item.\n",
    ),
];

pub fn run() -> Result<i32> {
    let folder = orchestrator::state_home().join("demo");
    let (root, agent) = (folder.join("corner-shop"), folder.join("agent.sh"));
    if let Some(old) = Project::existing(&root)?.filter(|old| old.repo.root == root) {
        let _no_other_demo = Lock::take(&old)?;
        orchestrator::process::remove_folder(&old.state)?;
    }
    orchestrator::process::remove_folder(&folder)?;
    let settings = format!(
        "[[gates]]\nname = \"test\"\ncommand = \"sh test.sh\"\n\n[agent]\nprogram = {}\n\n[notify]\ndesktop = false\n",
        serde_json::json!(agent)
    );
    let own = [
        ("nightloop.toml", &*settings),
        ("../agent.sh", include_str!("agent.sh")),
        ("../tasks.json", include_str!("tasks.json")),
    ];
    for (name, content) in FILES.iter().chain(&own) {
        let path = root.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(&root))?;
        std::fs::write(path, content)?;
    }
    std::fs::set_permissions(&agent, PermissionsExt::from_mode(0o755))?;
    for step in [
        "init -qb main",
        "config user.name Demo",
        "config user.email demo@example.com",
        "config commit.gpgsign false",
        "add -A",
        "commit -qnm Start",
    ] {
        let mut git = Command::new("git");
        orchestrator::git::LOCATION_VARIABLES.iter().fold(&mut git, |git, name| git.env_remove(name));
        ensure!(git.args(step.split(' ')).current_dir(&root).status()?.success(), "`git {step}` failed");
    }
    say!(
        "This is the real loop on a sample project. The agent is scripted: no model is called, and the costs and quota are made up.\n"
    );
    std::env::set_current_dir(&root)?;
    let project = super::writing()?;
    super::backlog::import(&project, &folder.join("tasks.json"))?;
    for (section, task) in [("prices", 1), ("discounts", 3)] {
        orchestrator::spec::link(&project, &format!("docs/shop.md#{section}"), &[store::TaskId(task)], None)?;
    }
    let code = super::run::start(project, Options::default())?;
    say!(
        "\nThe project is kept. Look around with `nightloop -C {} ui`, or `report`, `show t3`, `accept`.",
        root.display()
    );
    Ok(code)
}
