//! The parts of a project: each is the code of one language under one manifest, with its tests.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::Files;
use crate::ecosystem::{Language, TABLE, Tool, first_match};
use crate::files::{is_within, split};

static TEST_FOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)(^|/)([Tt]ests?|specs?|__tests__|e2e|t|unit_?tests|[\w.]+\.(Unit|Integration)?Tests?)/").unwrap()
});

/// Folders whose manifests and tests are not the project's own.
static ASIDE: LazyLock<Regex> = LazyLock::new(|| {
    let names = "examples?|samples?|demos?|docs?|website|fixtures?|testdata|templates?|vendor|third[-_]?party|external|\
        extern|deps|subprojects|node_modules|bench|benches|benchmarks?|fuzz|fuzzing|playgrounds?|contrib";
    Regex::new(&format!(r"(?i-u)(^|/)(\.[\w.-]+|_*({names})_*)/")).unwrap()
});

/// How many source files of a part are read in search of a test.
const MOST_READ: usize = 300;

/// The code of one language under one manifest.
#[derive(Clone)]
pub struct Part {
    /// From the root, which is `""`.
    pub folder: String,
    /// The folder of the workspace that it is a member of, or else its own.
    pub workspace: String,
    /// Its test files.
    pub tests: Vec<String>,
    /// Its other code, less the files that configure its tools.
    pub sources: Vec<String>,
    pub(crate) language: &'static Language,
}

impl Part {
    fn new(folder: &str, language: &'static Language) -> Self {
        Self { folder: folder.into(), workspace: folder.into(), tests: Vec::new(), sources: Vec::new(), language }
    }

    /// The name of its language.
    pub fn language(&self) -> &'static str {
        &self.language.name
    }

    /// The text of a file in its language that fails with `mark` when it is loaded or compiled.
    pub fn broken(&self, mark: &str) -> String {
        self.language.broken.replace("{mark}", mark) + "\n"
    }

    /// The tools that can build it, in the order in which to try them, each with the file that shows it.
    pub(crate) fn tools(&self, files: &Files) -> Vec<(&'static Tool, String)> {
        let mut found = Vec::new();
        for tool in tools_of(self.language) {
            if let Some(manifest) = tool.manifest_in(files, &self.workspace) {
                found.push((tool, manifest));
                if tool.last {
                    break;
                }
            }
        }
        found
    }

    /// Those of its test files that are named as tests, and so are no helpers or fixtures.
    pub(crate) fn named_tests(&self) -> impl Iterator<Item = &String> {
        self.tests.iter().filter(|path| self.language.tests.is_match(split(path).1))
    }

    /// The folder by which a command would select `test`: one below the test folder, or else one below the part.
    pub(crate) fn suite_folder<'a>(&self, test: &'a str) -> &'a str {
        let inside = if self.folder.is_empty() { 0 } else { self.folder.len() + 1 };
        let start = TEST_FOLDER.find(&test[inside..]).filter(|found| found.start() == 0).map_or(0, |found| found.end());
        let end = test[inside + start..].find('/').map_or(split(test).0.len(), |end| inside + start + end);
        &test[..end]
    }

    fn has_named_test(&self) -> bool {
        self.named_tests().next().is_some()
    }

    fn has_test_command(&self, files: &Files) -> bool {
        self.tools(files).iter().any(|(tool, _)| {
            tool.commands().any(|row| row.name == "test" && !row.lines(tool, files, &self.folder).is_empty())
        })
    }
}

impl std::fmt::Display for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = if self.folder.is_empty() { "the project" } else { &self.folder };
        if self.language.name.is_empty() { f.write_str(place) } else { write!(f, "{place} ({})", self.language.name) }
    }
}

/// Whether any code has a name that so much as suggests a test.
pub fn hints_at_tests(files: &Files) -> bool {
    let mut code = files.paths().iter().filter(|path| Language::of(path).is_some() && !is_aside(path));
    code.any(|path| ["test", "spec", "verif"].iter().any(|word| path.to_lowercase().contains(word)))
}

fn tools_of(language: &Language) -> impl Iterator<Item = &'static Tool> {
    TABLE.tool.iter().filter(|tool| tool.language.as_ref() == Some(&language.name))
}

/// Whether the file at `path` is a test, or serves one, to judge by its name and its folder.
pub fn is_test(path: &str) -> bool {
    TEST_FOLDER.is_match(path) || Language::of(path).is_some_and(|language| language.tests.is_match(split(path).1))
}

/// Whether `path` is in a folder of examples, fixtures or other people's code.
pub(crate) fn is_aside(path: &str) -> bool {
    // Below `src`, such names are packages of the project's own, as in `src/main/java/com/example`.
    let outside = path.strip_prefix("src/").map_or(path.split("/src/").next().unwrap_or(path), |_| "");
    ASIDE.is_match(if outside.len() < path.len() { &path[..=outside.len()] } else { path })
}

/// The parts of a project, outermost first.
pub(crate) fn parts(files: &Files) -> Vec<Part> {
    let code: Vec<(&String, &'static Language)> = files
        .paths()
        .iter()
        .filter_map(|path| Some((path, Language::of(path)?)))
        .filter(|(path, _)| !is_aside(path))
        .collect();
    let mut parts = with_manifests(files);
    let mut loose = Vec::new();
    for &(path, language) in &code {
        if !assign(&mut parts, path, language) {
            loose.push((path, language));
        }
    }
    for part in parts.iter_mut().filter(|part| part.tests.is_empty() && !part.language.inline.is_empty()) {
        let has_test = |path: &&String| files.read(path).is_some_and(|text| part.language.inline.is_match(&text));
        part.tests.extend(part.sources.iter().take(MOST_READ).find(has_test).cloned());
    }
    drop_fixtures(&mut parts, files);
    let loose = without_manifests(&parts, &loose);
    parts.extend(loose);
    parts
}

/// Gives a file to the innermost part of its language. Returns whether there is one.
fn assign(parts: &mut [Part], path: &str, language: &Language) -> bool {
    let owns = |part: &&mut Part| std::ptr::eq(part.language, language) && is_within(path, &part.folder);
    let Some(part) = parts.iter_mut().rev().find(owns) else { return false };
    let name = split(path).1;
    if is_test(&path[part.folder.len()..]) {
        part.tests.push(path.into());
    } else if !name.starts_with('.') && !language.config.is_match(name) {
        part.sources.push(path.into());
    }
    true
}

fn with_manifests(files: &Files) -> Vec<Part> {
    let mut folders = BTreeMap::new();
    // Code is rarely a manifest, and leaving the rest of it out spares a large tree most of the globs.
    let may_be_manifest = |path: &&String| Language::of(path).is_none_or(|row| row.config.is_match(split(path).1));
    for path in files.paths().iter().filter(may_be_manifest) {
        let (folder, name) = split(path);
        let (parent, last) = split(folder);
        let with_folder = format!("{last}/{name}");
        for tool in &TABLE.tool {
            let home = if tool.manifests.iter().any(|glob| glob.is_match(&with_folder)) && !last.is_empty() {
                parent
            } else if tool.manifests.iter().any(|glob| glob.is_match(name)) {
                folder
            } else {
                continue;
            };
            if let Some(language) = tool.language.as_deref().and_then(Language::named) {
                folders.insert((home, &language.name), language);
            }
        }
    }
    let mut parts: Vec<Part> = Vec::new();
    for ((folder, _), language) in folders {
        let inside = format!("{folder}/");
        let outer = parts.iter().find(|part| std::ptr::eq(part.language, language) && is_within(folder, &part.folder));
        let is_for_tests = TEST_FOLDER.is_match(&inside) && (outer.is_some() || !language.nested);
        if is_aside(&inside) || is_for_tests || (language.nested && outer.is_some()) {
            continue;
        }
        let mut part = Part::new(folder, language);
        if let Some(root) = parts.iter().rev().find(|root| is_member(&part, root, files)) {
            part.workspace = root.workspace.clone();
        }
        parts.push(part);
    }
    parts
}

fn is_member(part: &Part, root: &Part, files: &Files) -> bool {
    let has_own_lock = |tool: &Tool| tool.locks.keys().any(|lock| files.has(&format!("{}/{lock}", part.folder)));
    let is_workspace = |(tool, _): &(&Tool, String)| first_match(&tool.workspace, files, &root.folder).is_some();
    std::ptr::eq(part.language, root.language)
        && is_within(&part.folder, &root.folder)
        && !tools_of(part.language).any(has_own_lock)
        && root.tools(files).iter().any(is_workspace)
}

/// Files in a test folder that no command runs and that are not named as tests, such as the scripts of a page
/// beside Python tests, belong to the other part's tests.
fn drop_fixtures(parts: &mut [Part], files: &Files) {
    let is_sure: Vec<bool> = parts
        .iter()
        .map(|part| !part.tests.is_empty() && (part.has_named_test() || part.has_test_command(files)))
        .collect();
    if is_sure.contains(&true) {
        for (part, _) in parts.iter_mut().zip(is_sure).filter(|(_, is_sure)| !is_sure) {
            part.tests.clear();
        }
    }
}

/// Tests that no manifest accounts for still have to be run, so each language with some makes a part.
fn without_manifests(parts: &[Part], loose: &[(&String, &'static Language)]) -> Vec<Part> {
    let is_accounted_for =
        |path: &str| parts.iter().any(|part| !part.tests.is_empty() && is_within(path, &part.folder));
    let mut found: Vec<Part> = Vec::new();
    for &(path, language) in loose.iter().filter(|(path, _)| is_test(path) && !is_accounted_for(path)) {
        let home = TEST_FOLDER.find(path).map_or(split(path).0, |folder| &path[..folder.start()]);
        match found.iter_mut().find(|part| std::ptr::eq(part.language, language)) {
            Some(part) => {
                while !is_within(home, &part.folder) {
                    *part = Part::new(split(&part.folder).0, language);
                }
            }
            None => found.push(Part::new(home, language)),
        }
    }
    for &(path, language) in loose {
        assign(&mut found, path, language);
    }
    // One test folder often holds helpers in other languages, and its main language is the one with most files.
    found.sort_by_key(|part| std::cmp::Reverse((part.has_named_test(), part.tests.len())));
    let mut kept: Vec<Part> = Vec::new();
    for part in found {
        if !kept.iter().any(|other| is_within(&part.folder, &other.folder)) {
            kept.push(part);
        }
    }
    kept
}

/// The name of the language that the file at `path` is written in.
pub fn language_of(path: &str) -> Option<&'static str> {
    Language::of(path).map(|language| language.name.as_str())
}
