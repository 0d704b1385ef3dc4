//! What a row asks of a folder's files.

use serde::Deserialize;

use super::{FileGlob, Pattern, TABLE};
use crate::Files;
use crate::script::rule;

/// How many files one condition reads, so that a glob over a large tree stays quick.
const MOST_READ: usize = 200;

#[derive(Deserialize)]
#[serde(from = "String")]
pub(crate) enum Condition {
    File(FileGlob),
    Text(FileGlob, Pattern),
    /// The keys of a table, and the names to look for in it.
    Key(FileGlob, Vec<String>, Vec<String>),
    /// A list under `[conditions]`.
    Shared(String),
}

/// The file that met a condition, and the word that stands for `{match}`.
pub(crate) struct Match {
    pub file: String,
    pub word: String,
}

impl From<String> for Condition {
    fn from(text: String) -> Self {
        if let Some((glob, regex)) = text.split_once(" ~ ") {
            return Self::Text(glob.to_owned().into(), regex.to_owned().into());
        }
        if let Some((glob, path)) = text.split_once(": ") {
            let mut table: Vec<String> = path.split('.').map(Into::into).collect();
            let names = table.pop().unwrap_or_default().split('|').map(Into::into).collect();
            return Self::Key(glob.to_owned().into(), table, names);
        }
        match text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some(name) if !name.contains(',') => Self::Shared(name.into()),
            _ => Self::File(text.into()),
        }
    }
}

impl Condition {
    pub fn matches<'a>(&'a self, files: &'a Files, folder: &'a str) -> Box<dyn Iterator<Item = Match> + 'a> {
        let glob = match self {
            Self::File(glob) | Self::Text(glob, _) | Self::Key(glob, ..) => glob,
            Self::Shared(name) => {
                return Box::new(TABLE.conditions[name].iter().flat_map(move |one| one.matches(files, folder)));
            }
        };
        Box::new(glob.find(files, folder).take(MOST_READ).filter_map(move |file| {
            let name = file[folder.len()..].trim_start_matches('/');
            let word = match self {
                Self::Text(_, pattern) => {
                    let text = files.read(file)?;
                    pattern.regex().captures(&text)?.get(1).map_or(name, |group| group.as_str()).to_owned()
                }
                Self::Key(_, table, names) => names.iter().find(|name| has_key(files, file, table, name))?.clone(),
                _ => name.to_owned(),
            };
            Some(Match { file: file.clone(), word })
        }))
    }

    #[cfg(test)]
    pub fn pattern(&self) -> Option<&Pattern> {
        if let Self::Text(_, pattern) = self { Some(pattern) } else { None }
    }
}

fn has_key(files: &Files, file: &str, table: &[String], name: &str) -> bool {
    if file.ends_with(".json") || file.ends_with(".toml") {
        let document = files.document(file);
        return !table.iter().fold(&*document, |value, key| &value[key])[name].is_null();
    }
    files.read(file).is_some_and(|rules| rule(&rules, name).is_some())
}

pub(crate) fn first_match(conditions: &[Condition], files: &Files, folder: &str) -> Option<Match> {
    conditions.iter().find_map(|condition| condition.matches(files, folder).next())
}
