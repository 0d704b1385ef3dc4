//! Guesses a task's files with no model: from the paths and identifiers in its text, and from what has
//! changed together with those.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use store::queue::Spec;

use crate::git::{Commit, Git};

static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[A-Za-z0-9_.][A-Za-z0-9_./-]*").unwrap());
/// A name that fits more files than this says nothing.
const MOST_NAMESAKES: usize = 2;
const MOST_IDENTIFIERS: usize = 300;
const MOST_FILES: usize = 12;
const HISTORY: &str = "-500";
/// A commit that touches more is a sweep, not a sign that files belong together.
const LARGEST_COMMIT: usize = 12;

#[derive(Default)]
pub struct Guesser {
    /// Files by their name, and by their name's letters without the extension.
    named: HashMap<String, Vec<String>>,
    /// Files by the rare identifiers in them.
    containing: HashMap<String, BTreeSet<String>>,
    companions: HashMap<String, Vec<String>>,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    WORD.find_iter(text).map(|word| word.as_str().trim_end_matches(['.', '-']).trim_start_matches("./"))
}

fn is_identifier(word: &&str) -> bool {
    let humped = word.as_bytes().windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    word.len() >= 6 && !word.contains(['/', '.']) && (humped || word.trim_matches('_').contains('_'))
}

fn letters(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}

/// The words of a task, without the headings that it shares with its neighbours.
fn own_words(spec: &Spec) -> String {
    format!("{}\n{}\n{}", spec.title, spec.criteria.join("\n"), spec.notes.split("Under: ").next().unwrap_or_default())
}

impl Guesser {
    /// Reads what it needs to know of `commit` to guess for `specs`.
    pub async fn new(git: &Git, commit: &Commit, specs: &[&Spec]) -> Result<Self> {
        let mut guesser = Self::default();
        let texts: Vec<String> = specs.iter().map(|spec| own_words(spec)).collect();
        let identifiers: BTreeSet<&str> =
            texts.iter().flat_map(|text| words(text).flat_map(|word| word.split('.'))).filter(is_identifier).collect();
        let any = identifiers.iter().copied().take(MOST_IDENTIFIERS).collect::<Vec<_>>().join("|");
        // Prose and data only mention code, and the backlog itself mentions all of it.
        let grep = ["grep", "-EwoIz", "--max-count=20", "-e", &any, &commit.0, "--", ":!*.md", ":!*.json", ":!*.jsonl"];
        let log =
            ["log", HISTORY, "--no-merges", "--no-renames", "--name-only", "-z", "--format=%x01", &commit.0, "--"];
        let search = async { if identifiers.is_empty() { Ok(None) } else { git.attempt(&grep).await } };
        let (files, found, log) = tokio::try_join!(git.files(commit), search, git.run(&log))?;

        for file in files {
            let name = file.rsplit('/').next().unwrap_or(&file).to_owned();
            let stem = letters(name.split('.').next().unwrap_or(&name));
            for key in BTreeSet::from([name, stem]) {
                guesser.named.entry(key).or_default().push(file.clone());
            }
        }
        for (file, identifier) in
            found.iter().flat_map(|found| found.lines()).filter_map(|line| line.split_once(':')?.1.split_once('\0'))
        {
            guesser.containing.entry(identifier.into()).or_default().insert(file.into());
        }
        guesser.learn_companions(&log);
        Ok(guesser)
    }

    fn learn_companions(&mut self, log: &str) {
        let mut together: HashMap<(&str, &str), u32> = HashMap::new();
        for commit in log.split('\u{1}') {
            let files: Vec<&str> = commit.split('\0').map(str::trim).filter(|file| !file.is_empty()).collect();
            for pair in
                files.iter().flat_map(|a| files.iter().map(move |b| (*a, *b))).filter(|_| files.len() <= LARGEST_COMMIT)
            {
                *together.entry(pair).or_default() += 1;
            }
        }
        for (&(file, other), &count) in &together {
            if file != other && count >= 3 && 2 * count >= together[&(file, file)] {
                self.companions.entry(file.into()).or_default().push(other.into());
            }
        }
    }

    pub fn guess(&self, spec: &Spec) -> Vec<String> {
        let text = own_words(spec);
        let mut files: BTreeSet<&str> = BTreeSet::new();
        for word in words(&text) {
            let name = word.rsplit('/').next().unwrap_or(word);
            let has_extension =
                name.rsplit_once('.').is_some_and(|(_, extension)| extension.starts_with(char::is_alphabetic));
            if has_extension || word.contains('/') {
                let is_it = |file: &&str| {
                    file.strip_suffix(word).is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
                };
                let existing: Vec<&str> = self.named(name).filter(is_it).take(MOST_NAMESAKES + 1).collect();
                let is_new_file = existing.is_empty()
                    && has_extension
                    && word.split_once('/').is_some_and(|(top, _)| !top.contains('.'));
                files.extend(if is_new_file { vec![word] } else { few(existing.into_iter()) });
            }
            for identifier in word.split('.').filter(is_identifier) {
                files.extend(few(self.named(&letters(identifier))));
                files.extend(few(self.containing.get(identifier).into_iter().flatten().map(String::as_str)));
            }
        }
        for word in
            words(&spec.title).filter(|word| word.len() >= 4 && !store::knowledge::words::terms(word).is_empty())
        {
            files.extend(few(self.named(&letters(word))));
        }
        let companions: Vec<&str> =
            files.iter().filter_map(|file| self.companions.get(*file)).flatten().map(String::as_str).collect();
        files.extend(companions);
        files.into_iter().take(MOST_FILES).map(Into::into).collect()
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.named.get(name).into_iter().flatten().map(String::as_str)
    }
}

fn few<'a>(files: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    Some(files.take(MOST_NAMESAKES + 1).collect::<Vec<_>>())
        .filter(|files| files.len() <= MOST_NAMESAKES)
        .unwrap_or_default()
}
