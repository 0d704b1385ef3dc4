//! The rows of `ecosystems.toml`, whose comments say what each field means.

mod condition;
mod pattern;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

pub(crate) use condition::{Condition, first_match};
pub(crate) use pattern::{FileGlob, Pattern};

use crate::Files;
use crate::files::split;

pub(crate) static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("../../ecosystems.toml")).expect("a test reads every row"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Table {
    pub language: Vec<Language>,
    pub tool: Vec<Tool>,
    pub command: Vec<Command>,
    pub prerequisite: Vec<Prerequisite>,
    pub rewrite: Vec<Rewrite>,
    pub conditions: BTreeMap<String, Vec<Condition>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Language {
    pub name: String,
    pub extensions: Vec<String>,
    pub tests: Pattern,
    pub inline: Pattern,
    pub config: Pattern,
    pub broken: String,
    pub nested: bool,
    pub env: BTreeMap<String, String>,
    pub carry: Option<Carry>,
}

/// Files of the user's that a tool must still find once its home folder is one of nightloop's.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Carry {
    /// The tool's usual home folder.
    pub from: String,
    /// The variable with which the user may have moved it.
    pub variable: String,
    /// The folder in the cache that takes its place.
    pub to: String,
    /// What to link from the one to the other.
    pub files: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tool {
    pub name: String,
    pub language: Option<String>,
    pub manifests: Vec<FileGlob>,
    pub when: Vec<Condition>,
    pub last: bool,
    pub programs: Vec<String>,
    pub get: String,
    pub actions: Vec<String>,
    pub workspace: Vec<Condition>,
    pub locks: BTreeMap<String, String>,
    pub installs: Pattern,
    pub portable: bool,
    pub inputs: Vec<FileGlob>,
    pub setup: Vec<Command>,
    pub fetch: Option<String>,
    pub words: BTreeMap<String, String>,
    pub all_members: Option<String>,
    pub commands: Vec<Command>,
    pub env: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Command {
    pub language: String,
    pub name: String,
    pub when: Vec<Condition>,
    pub unless: Vec<Condition>,
    pub each: bool,
    pub run: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Prerequisite {
    pub before: Pattern,
    pub run: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rewrite {
    pub from: Pattern,
    pub to: String,
    /// It is applied for as long as it matches.
    #[serde(default)]
    pub repeats: bool,
}

impl Language {
    /// The language that a file is written in.
    pub fn of(path: &str) -> Option<&'static Self> {
        let (_, extension) = split(path).1.rsplit_once('.')?;
        TABLE.language.iter().find(|language| language.extensions.iter().any(|known| known == extension))
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        TABLE.language.iter().find(|language| language.name == name)
    }
}

impl Tool {
    /// The tool that `program` belongs to.
    pub fn of(program: &str) -> Option<&'static Self> {
        let program = program.trim_start_matches("./");
        TABLE.tool.iter().find(|tool| tool.programs.iter().any(|known| known.trim_start_matches("./") == program))
    }

    /// The tool whose dependencies `command` installs.
    pub fn installing(command: &str) -> Option<&'static Self> {
        TABLE.tool.iter().find(|tool| tool.installs.is_match(command))
    }

    /// The manifest that makes `folder` one of this tool's, or the folder itself for a tool that needs none.
    pub fn manifest_in(&self, files: &Files, folder: &str) -> Option<String> {
        let manifest = match &self.manifests[..] {
            [] => folder.to_owned(),
            globs => globs.iter().find_map(|glob| glob.find(files, folder).next())?.clone(),
        };
        if self.when.is_empty() { Some(manifest) } else { Some(first_match(&self.when, files, folder)?.file) }
    }

    /// Its own commands, then those that it shares with other tools of its language.
    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        let is_shared =
            |command: &&Command| !self.words.is_empty() && self.language.as_ref() == Some(&command.language);
        self.commands.iter().chain(TABLE.command.iter().filter(is_shared))
    }
}

impl Command {
    /// The command line for each time that this row applies to `folder`, with the file that made it apply.
    pub fn lines(&self, tool: &Tool, files: &Files, folder: &str) -> Vec<(String, Option<String>)> {
        if first_match(&self.unless, files, folder).is_some() {
            return Vec::new();
        }
        let run =
            tool.words.iter().fold(self.run.clone(), |run, (name, word)| run.replace(&format!("{{{name}}}"), word));
        if self.when.is_empty() {
            return vec![(run, None)];
        }
        let matches = self.when.iter().flat_map(|condition| condition.matches(files, folder));
        let line = |found: condition::Match| {
            let word = shlex::try_quote(&found.word).ok()?;
            Some((run.replace("{match}", &word), Some(found.file)))
        };
        matches.take(if self.each { usize::MAX } else { 1 }).filter_map(line).collect()
    }
}

/// The command that brings the lock file `name` in line with its manifest.
pub fn lock_command(name: &str) -> Option<&'static str> {
    TABLE.tool.iter().find_map(|tool| tool.locks.get(name)).map(String::as_str)
}

/// How to install `program`, if it belongs to a known toolchain.
pub fn how_to_get(program: &str) -> Option<&'static str> {
    Tool::of(program).map(|tool| tool.get.as_str())
}

/// The variables that send tools' writes away from the user's own folders. `has` says whether the project's root
/// has a file.
pub fn tool_variables(has: impl Fn(&str) -> bool) -> impl Iterator<Item = (&'static String, &'static String)> {
    let tools = TABLE.tool.iter().filter(move |tool| !tool.env.is_empty() && tool.locks.keys().any(|lock| has(lock)));
    TABLE.language.iter().flat_map(|language| &language.env).chain(tools.flat_map(|tool| &tool.env))
}

/// The user's files that those variables would otherwise hide.
pub fn carried_files() -> impl Iterator<Item = &'static Carry> {
    TABLE.language.iter().filter_map(|language| language.carry.as_ref())
}

/// Whether a change to the file at `path` can change what a set-up installs.
pub fn is_setup_input(path: &str) -> bool {
    let (folder, name) = split(path);
    // Some manifests are known by the folder that they are in.
    let with_folder = format!("{}/{name}", split(folder).1);
    let fits = |glob: &FileGlob| glob.is_match(name) || glob.is_match(&with_folder);
    let mut tools = TABLE.tool.iter().filter(|tool| !tool.installs.is_empty());
    tools.any(|tool| tool.locks.contains_key(name) || tool.manifests.iter().chain(&tool.inputs).any(fits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_can_be_read() {
        let files = Files::new(vec!["a".into()], |_| Some(String::new()));
        let mut patterns: Vec<&Pattern> = TABLE.rewrite.iter().map(|rewrite| &rewrite.from).collect();
        let mut conditions: Vec<&Condition> = TABLE.conditions.values().flatten().collect();
        patterns.extend(TABLE.prerequisite.iter().map(|step| &step.before));
        patterns.extend(TABLE.language.iter().flat_map(|row| [&row.tests, &row.inline, &row.config]));
        for tool in &TABLE.tool {
            assert!(tool.language.as_ref().is_none_or(|name| Language::named(name).is_some()), "{}", tool.name);
            assert!(!tool.programs.is_empty() && !tool.get.is_empty(), "{}", tool.name);
            assert!(tool.manifests.iter().chain(&tool.inputs).all(|glob| !glob.is_match("a")), "{}", tool.name);
            patterns.push(&tool.installs);
            let commands = tool.commands().chain(&tool.setup);
            conditions.extend(commands.flat_map(|row| row.when.iter().chain(&row.unless)));
            conditions.extend(tool.when.iter().chain(&tool.workspace));
        }
        patterns.extend(conditions.iter().filter_map(|condition| condition.pattern()));
        assert!(patterns.iter().all(|pattern| !pattern.is_match("")));
        assert!(conditions.iter().all(|condition| condition.matches(&files, "").next().is_none()));
    }

    #[test]
    fn manifests_and_lock_files_are_inputs_of_the_set_up_in_any_folder() {
        for path in ["package.json", "web/pnpm-lock.yaml", "api/requirements/dev.txt", "requirements-dev.txt"] {
            assert!(is_setup_input(path), "{path}");
        }
        assert!(!is_setup_input("src/main.py") && !is_setup_input("docs/notes.txt"));
    }
}
