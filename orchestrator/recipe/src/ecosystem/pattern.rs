//! Regexes and globs of the table. Each is compiled when it is first used, since a project needs few of them.

use std::sync::OnceLock;

use globset::{GlobBuilder, GlobMatcher};
use regex::Regex;
use serde::Deserialize;

use crate::Files;

/// A regex. An empty one matches nothing.
#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Pattern {
    source: String,
    compiled: OnceLock<Regex>,
}

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self { source, compiled: OnceLock::new() }
    }
}

impl Pattern {
    pub fn is_empty(&self) -> bool {
        self.source.is_empty()
    }

    pub fn regex(&self) -> &Regex {
        self.compiled.get_or_init(|| Regex::new(&self.source).expect("a test compiles every pattern"))
    }

    pub fn is_match(&self, text: &str) -> bool {
        !self.is_empty() && self.regex().is_match(text)
    }
}

/// A glob for paths below some folder.
#[derive(Deserialize)]
#[serde(from = "String")]
pub(crate) struct FileGlob {
    source: String,
    compiled: OnceLock<GlobMatcher>,
}

impl From<String> for FileGlob {
    fn from(source: String) -> Self {
        Self { source, compiled: OnceLock::new() }
    }
}

impl FileGlob {
    pub fn is_match(&self, path: &str) -> bool {
        if !self.source.contains(['*', '{', '[']) {
            return self.source == path;
        }
        let compile = || GlobBuilder::new(&self.source).literal_separator(true).empty_alternates(true).build();
        self.compiled.get_or_init(|| compile().expect("a test compiles every glob").compile_matcher()).is_match(path)
    }

    /// The tracked files that it matches from `folder`.
    pub fn find<'a>(&self, files: &'a Files, folder: &str) -> impl Iterator<Item = &'a String> {
        let start = if folder.is_empty() { 0 } else { folder.len() + 1 };
        let is_deep = self.source.contains('/');
        files.under(folder).iter().filter(move |path| {
            let rest = &path[start..];
            (is_deep || !rest.contains('/')) && self.is_match(rest)
        })
    }
}
