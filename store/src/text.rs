//! Reading text, and cutting it to a budget.

use std::borrow::Cow;
use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::problem;

/// Decodes UTF-8, or whatever a byte-order mark announces.
pub fn decode(bytes: &[u8], name: impl Display) -> Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(problem(format!("{name} is not UTF-8 text"), "save it as UTF-8 and try again")),
    }
}

pub fn read(path: &Path) -> Result<String> {
    decode(&std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?, path.display())
}

/// The start of `text`, in at most `bytes`.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()))]).into()
}

/// `text` as one line of at most `bytes`.
pub fn line(text: &str, bytes: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    clip(&words.collect::<Vec<_>>().join(" "), bytes).into_owned()
}

/// The same with its middle left out, for a command whose end tells as much as its start.
pub fn ends(text: &str, bytes: usize) -> String {
    let whole = line(text, usize::MAX);
    if whole.len() <= bytes {
        return whole;
    }
    format!("{} {}", clip(&whole, bytes / 3), &whole[whole.ceil_char_boundary(whole.len() - bytes * 2 / 3 + 1)..])
}

/// The first lines that fit in `bytes` together.
pub fn within(lines: impl IntoIterator<Item = String>, mut bytes: usize) -> Vec<String> {
    let fits = |line: &String| bytes.checked_sub(line.len() + 1).map(|left| bytes = left).is_some();
    lines.into_iter().take_while(fits).collect()
}

pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The first `most` items, and how many more there are.
pub fn few<T: Display>(items: &[T], most: usize) -> String {
    match items.len().saturating_sub(most) {
        0 => list(items),
        more => format!("{} and {more} more", list(&items[..most])),
    }
}

/// `1 task`, `2 tasks`, `3 memories`.
pub fn count(number: usize, noun: &str) -> String {
    match (number, noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{number} {stem}ries"),
        (_, None) => format!("{number} {noun}s"),
    }
}

/// A short digest that is the same in every release.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))[..16].into()
}
