//! Follows a command into the package scripts, make rules and shell scripts that it runs.

use std::collections::BTreeSet;

use crate::files::resolve;
use crate::part::is_test;

const INTERPRETERS: &[&str] =
    &["sh", "bash", "zsh", "dash", "source", ".", "python", "python3", "node", "tsx", "ts-node", "ruby", "perl"];
/// How many scripts and rules deep a command is followed.
const DEEPEST: usize = 6;
const WRAPPERS: &[&str] = &["exec", "env", "time", "uv", "poetry", "npx", "run", "then", "do", "if", "!"];

/// What some commands lead to: whole scripts, and single entries of files that hold other things too.
#[derive(Debug, Default, PartialEq)]
pub struct Definition {
    /// The paths of the scripts.
    pub scripts: BTreeSet<String>,
    /// For each entry its file, its name, and its text if it has any.
    pub entries: BTreeSet<(String, String, Option<String>)>,
}

impl Definition {
    /// Follows `commands`, each of which starts in a folder. `read` gives the text of a tracked file.
    pub fn of(commands: impl IntoIterator<Item = (String, String)>, read: &dyn Fn(&str) -> Option<String>) -> Self {
        let mut definition = Self::default();
        let mut open: Vec<(String, String)> = commands.into_iter().collect();
        while let Some((mut folder, text)) = open.pop() {
            for words in simple_commands(&text) {
                let Some((&program, arguments)) = words.split_first() else { continue };
                let is_operand = |word: &&&str| !word.starts_with('-') && !["run", "run-script"].contains(word);
                let operand = arguments.iter().find(is_operand).copied().unwrap_or_default();
                if program == "cd" {
                    folder = resolve(&folder, operand).unwrap_or(folder);
                    continue;
                }
                for (file, name) in entries_run_by(program, operand) {
                    let Some(file) = resolve(&folder, file) else { continue };
                    let text = read(&file).and_then(|text| entry(&file, &text, &name));
                    if definition.entries.insert((file, name, text.clone())) {
                        open.extend(text.map(|text| (folder.clone(), text)));
                    }
                }
                let is_interpreted = INTERPRETERS.contains(&program) && !arguments.contains(&"-m");
                let script = resolve(&folder, if is_interpreted { operand } else { program }).unwrap_or_default();
                // A test file that is run directly is where new tests go.
                let holds_tests = is_test(&script) && script.contains('.') && !script.ends_with("sh");
                if !script.is_empty() && !holds_tests && read(&script).is_some() {
                    definition.scripts.insert(script);
                }
            }
        }
        definition
    }

    /// All the shell that `command` leads to from `folder`, through scripts and the prerequisites of rules too.
    pub(crate) fn text_behind(folder: &str, command: &str, read: &dyn Fn(&str) -> Option<String>) -> String {
        let mut commands = BTreeSet::from([command.to_owned()]);
        for _ in 0..DEEPEST {
            let definition = Self::of(commands.iter().map(|command| (folder.to_owned(), command.clone())), read);
            let (known, text) = (commands.len(), definition.text(read));
            let rules = definition.entries.iter().filter(|(file, ..)| !file.ends_with(".json"));
            let heads = rules.filter_map(|(.., rule)| rule.as_ref()?.lines().next()?.split_once(':'));
            let prerequisites = heads.flat_map(|(_, names)| names.split_whitespace());
            commands.extend(prerequisites.flat_map(|name| [format!("make {name}"), format!("just {name}")]));
            commands.extend(text.lines().map(|line| line.replace("$(MAKE)", "make")));
            if commands.len() == known {
                return text;
            }
        }
        commands.into_iter().collect::<Vec<_>>().join("\n")
    }

    /// The text of its entries and of those of its scripts that are shell, without comments.
    fn text(&self, read: &dyn Fn(&str) -> Option<String>) -> String {
        let is_shell = |path: &str, text: &str| {
            path.ends_with("sh")
                || text.lines().next().is_some_and(|line| line.starts_with("#!") && line.contains("sh"))
        };
        let scripts = self.scripts.iter().filter_map(|path| read(path).filter(|text| is_shell(path, text)));
        let texts: Vec<String> = self.entries.iter().filter_map(|(.., text)| text.clone()).chain(scripts).collect();
        let lines = texts.iter().flat_map(|text| text.lines()).filter(|line| !line.trim_start().starts_with('#'));
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// The words of each command in a script, from its program on.
pub fn simple_commands(script: &str) -> impl Iterator<Item = Vec<&str>> {
    script.split([';', '&', '|', '\n', '(', ')']).map(|command| {
        let words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'', '@']));
        words.skip_while(|word| word.contains('=') || WRAPPERS.contains(word)).collect()
    })
}

fn entries_run_by(program: &str, operand: &str) -> Vec<(&'static str, String)> {
    match program {
        "npm" | "pnpm" | "yarn" | "bun" => {
            ["", "pre", "post"].map(|when| ("package.json", format!("{when}{operand}"))).into()
        }
        "composer" => vec![("composer.json", operand.into())],
        "make" => ["Makefile", "GNUmakefile"].map(|file| (file, operand.into())).into(),
        "just" => ["justfile", "Justfile"].map(|file| (file, operand.into())).into(),
        _ => Vec::new(),
    }
}

/// The script or rule called `name` in a `file` whose content is `text`.
pub fn entry(file: &str, text: &str, name: &str) -> Option<String> {
    if !file.ends_with(".json") {
        return rule(text, name);
    }
    let manifest: serde_json::Value = serde_json::from_str(text).ok()?;
    let lines: Vec<&str> =
        crate::files::items(&manifest["scripts"][name]).iter().filter_map(|line| line.as_str()).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// The lines of a rule in a Makefile or a justfile.
pub(crate) fn rule(rules: &str, target: &str) -> Option<String> {
    let opens = |line: &&str| {
        let head = line.split_once(':').filter(|(_, rest)| !rest.starts_with('='));
        head.is_some_and(|(names, _)| !line.starts_with([' ', '\t']) && names.split_whitespace().next() == Some(target))
    };
    let mut lines = rules.lines().skip_while(|line| !opens(line));
    let first = lines.next()?;
    let body = lines.take_while(|line| line.starts_with([' ', '\t']));
    Some([first].into_iter().chain(body).collect::<Vec<_>>().join("\n"))
}

/// `command` as one that starts at the root.
pub(crate) fn in_folder(folder: &str, command: &str) -> String {
    if folder.is_empty() {
        return command.into();
    }
    let folder = shlex::try_quote(folder).unwrap_or_default();
    // Without braces, what follows `||` would run even if the folder were missing.
    if command.contains("||") {
        format!("cd {folder} && {{ {command}; }}")
    } else {
        format!("cd {folder} && {command}")
    }
}
