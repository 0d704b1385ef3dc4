//! The gates of a run, and the files that define them.

use std::collections::BTreeSet;

use store::ledger::Gate;

use super::detect::rule;
use super::honesty::is_test;
use crate::git::{Commit, Repo};
use crate::settings::Settings;

const INTERPRETERS: &[&str] =
    &["sh", "bash", "zsh", "dash", "source", ".", "python", "python3", "node", "tsx", "ts-node", "ruby", "perl"];
const WRAPPERS: &[&str] = &["exec", "env", "time", "uv", "poetry", "npx", "run", "then", "do", "if", "!"];

#[derive(Clone, Debug, Default)]
pub struct Recipe {
    pub gates: Vec<Gate>,
    /// The gates were detected, and none of them runs tests.
    pub lacks_test_command: bool,
    /// The project has no test for its test command to run.
    pub lacks_tests: bool,
}

/// What a candidate must leave as it is: whole scripts, and single entries of files that hold other things too.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Definition {
    pub scripts: BTreeSet<String>,
    /// The file, the entry's name and its text.
    pub entries: BTreeSet<(&'static str, String, Option<String>)>,
}

impl Recipe {
    /// The gates that the user named, if they did.
    pub fn given(test: Option<&str>, settings: &Settings) -> Option<Self> {
        let gates =
            test.map_or(settings.gates.clone(), |command| vec![Gate { name: "test".into(), command: command.into() }]);
        (!gates.is_empty()).then(|| Self { gates, ..Self::default() })
    }

    /// A pass holds only for the same commands in the same setting.
    pub fn digest(&self, settings: &Settings) -> String {
        let commands: Vec<_> = self.gates.iter().map(|gate| &gate.command).collect();
        store::text::digest(format!(
            "{:?}",
            (commands, &settings.setup, &settings.reset, &settings.env, &settings.copy)
        ))
    }

    /// Follows the commands through package scripts and make rules, as they stand in `commit`.
    pub(super) fn definition(&self, settings: &Settings, repo: &Repo, commit: &Commit) -> Definition {
        let mut definition = Definition::default();
        let mut open: Vec<String> = self
            .gates
            .iter()
            .map(|gate| &gate.command)
            .chain(&settings.setup)
            .chain(&settings.reset)
            .cloned()
            .collect();
        while let Some(text) = open.pop() {
            for command in text.split([';', '&', '|', '\n', '(', ')']) {
                let words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'', '@']));
                let words: Vec<&str> = words.skip_while(|word| word.contains('=') || WRAPPERS.contains(word)).collect();
                let Some((&program, arguments)) = words.split_first() else { continue };
                let operand = arguments
                    .iter()
                    .find(|word| !word.starts_with('-') && **word != "run")
                    .copied()
                    .unwrap_or_default();
                let entries: Vec<(&'static str, String)> = match program {
                    "npm" | "pnpm" | "yarn" | "bun" => {
                        ["", "pre", "post"].map(|when| ("package.json", format!("{when}{operand}"))).into()
                    }
                    "make" => ["Makefile", "GNUmakefile"].map(|file| (file, operand.into())).into(),
                    "just" => ["justfile", "Justfile"].map(|file| (file, operand.into())).into(),
                    _ => Vec::new(),
                };
                for (file, name) in entries {
                    let text = entry(repo, commit, file, &name);
                    if definition.entries.insert((file, name, text.clone())) {
                        open.extend(text);
                    }
                }
                let script =
                    if INTERPRETERS.contains(&program) && !arguments.contains(&"-m") { operand } else { program };
                let script = script.trim_start_matches("./");
                // A test file that is run directly is where new tests go.
                let holds_tests = is_test(script) && script.contains('.') && !script.ends_with("sh");
                if !script.is_empty() && !holds_tests && repo.read(commit, script).is_some() {
                    definition.scripts.insert(script.into());
                }
            }
        }
        definition
    }
}

pub(super) fn entry(repo: &Repo, commit: &Commit, file: &str, name: &str) -> Option<String> {
    let text = repo.read(commit, file)?;
    match file {
        "package.json" => {
            serde_json::from_str::<serde_json::Value>(&text).ok()?["scripts"][name].as_str().map(Into::into)
        }
        _ => rule(&text, name),
    }
}
