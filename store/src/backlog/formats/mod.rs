//! One small reader for each format.

pub mod backlog_md;
pub mod beads;
pub mod checklist;
pub mod github;
pub mod handoff;
pub mod kiro;
pub mod native;
pub mod ralph;
pub mod shelved;
pub mod spec_kit;
pub mod task_master;

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Deserializer};

use super::item::Tick;
use super::outline::Checkbox;
use crate::problem;

pub struct File {
    pub path: PathBuf,
    pub text: String,
}

impl File {
    /// Parses `part` of the text, and names the line in the file if it is malformed.
    pub fn json<'a, T: Deserialize<'a>>(&self, part: &'a str) -> Result<T> {
        serde_json::from_str(part).map_err(|error| {
            let line = self.text[..self.offset(part)].matches('\n').count() + error.line();
            let what = error.to_string();
            let what = what.rsplit_once(" at line ").map_or(&*what, |(what, _)| what);
            problem(format!("{}, line {line}: {what}", self.path.display()), "mend that line; nothing was imported")
        })
    }

    /// The tick that puts `with` in the place of `part`, which is a slice of the text.
    fn replacing(&self, part: &str, with: &'static str) -> Tick {
        let start = self.offset(part);
        Tick::Replace { file: self.path.clone(), range: start..start + part.len(), with }
    }

    fn ticking(&self, checkbox: &Checkbox) -> Tick {
        let mark = &self.text[checkbox.mark_range.clone()];
        self.replacing(mark, if mark == "☐" { "☑" } else { "x" })
    }

    fn offset(&self, part: &str) -> usize {
        part.as_ptr() as usize - self.text.as_ptr() as usize
    }
}

/// Text that a file may write as a number, as ids often are, or as null.
#[derive(Clone, Debug, Default, PartialEq)]
struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => Ok(Self(text.trim().into())),
            serde_json::Value::Number(number) => Ok(Self(number.to_string().trim_end_matches(".0").into())),
            serde_json::Value::Null => Ok(Self::default()),
            other => Err(serde::de::Error::custom(format!(
                "expected text, found {}",
                crate::text::clip(&other.to_string(), 40)
            ))),
        }
    }
}

impl Text {
    fn given(self) -> Option<String> {
        Some(self.0).filter(|text| !text.is_empty())
    }
}

fn texts(list: Option<Vec<Text>>) -> Vec<String> {
    list.into_iter().flatten().filter_map(Text::given).collect()
}

#[cfg(test)]
mod tests;
