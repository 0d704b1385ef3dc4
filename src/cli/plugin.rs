//! Installs the Claude Code plugin from the files inside this binary.

use std::process::Command;

use anyhow::Result;
use store::{problem, text};

#[derive(rust_embed::Embed)]
#[folder = "plugin"]
struct Plugin;

const MARKETPLACE: &str = include_str!("../../.claude-plugin/marketplace.json");
const NAME: &str = "nightloop@nightloop";

pub fn setup(undo: bool) -> Result<()> {
    let folder = orchestrator::state_home().join("marketplace");
    let settings = super::reading().ok().map(|project| project.settings()).transpose()?.unwrap_or_default();
    let claude = |arguments: &[&str]| -> Result<()> {
        let failed = |why: &str| {
            problem(
                format!("`claude plugin {}` failed: {}", arguments[0], text::line(why, 400)),
                "`nightloop doctor` checks Claude Code",
            )
        };
        let output = Command::new(&settings.agent.program)
            .arg("plugin")
            .args(arguments)
            .output()
            .map_err(|error| failed(&error.to_string()))?;
        if output.status.success() {
            Ok(())
        } else {
            Err(failed(&String::from_utf8_lossy(&[output.stderr, output.stdout].concat())))
        }
    };
    // Claude Code keeps a copy, so an upgrade removes the old one first. There may be none.
    let removed = claude(&["uninstall", NAME]).is_ok();
    let _ = claude(&["marketplace", "remove", "nightloop"]);
    orchestrator::process::remove_folder(&folder)?;
    if undo {
        say!(
            "{}",
            if removed {
                "The plugin is removed. Your projects' stores are kept."
            } else {
                "The plugin was not installed."
            }
        );
        return Ok(());
    }
    let files = Plugin::iter().filter_map(|name| Some((format!("plugin/{name}"), Plugin::get(&name)?.data)));
    for (name, content) in files.chain([(".claude-plugin/marketplace.json".into(), MARKETPLACE.as_bytes().into())]) {
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(&folder))?;
        std::fs::write(path, content)?;
    }
    claude(&["marketplace", "add", &folder.to_string_lossy()])?;
    claude(&["install", NAME])?;
    say!("The plugin is installed. In a new Claude Code conversation, try /nightloop:session-loop.");
    if !std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join("nightloop").exists())
    {
        say!(
            "It calls `nightloop`, which is not on your PATH yet: add the folder of {}.",
            orchestrator::process::program().display()
        );
    }
    Ok(())
}
