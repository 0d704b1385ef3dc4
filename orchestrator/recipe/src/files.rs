//! The tracked files of one commit, which is all that detection looks at.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

/// A larger manifest, workflow or lock file is not read.
const LARGEST_FILE: usize = 8 << 20;

type Reader<'a> = Box<dyn Fn(&str) -> Option<String> + 'a>;

/// The paths of a commit, and a way to read them.
pub struct Files<'a> {
    paths: Vec<String>,
    reader: Reader<'a>,
    documents: RefCell<HashMap<String, Rc<Value>>>,
}

impl<'a> Files<'a> {
    /// `paths` are relative to the root. `reader` gives `None` for a file that is not text.
    pub fn new(mut paths: Vec<String>, reader: impl Fn(&str) -> Option<String> + 'a) -> Self {
        paths.sort_unstable();
        Self { paths, reader: Box::new(reader), documents: RefCell::default() }
    }

    /// Every path, in order.
    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    /// Whether a file is tracked at `path`.
    pub fn has(&self, path: &str) -> bool {
        self.paths.binary_search_by(|other| other.as_str().cmp(path)).is_ok()
    }

    /// The paths below `folder`, where the root is `""`.
    pub fn under(&self, folder: &str) -> &[String] {
        if folder.is_empty() {
            return &self.paths;
        }
        let prefix = format!("{folder}/");
        let rest = &self.paths[self.paths.partition_point(|path| *path < prefix)..];
        &rest[..rest.partition_point(|path| path.starts_with(&prefix))]
    }

    /// A file's text, with Unix line ends.
    pub fn read(&self, path: &str) -> Option<String> {
        let text = self.has(path).then(|| (self.reader)(path))??;
        (text.len() <= LARGEST_FILE).then(|| text.replace("\r\n", "\n"))
    }

    /// A JSON or TOML file as data, or null if it is missing or malformed.
    pub(crate) fn document(&self, path: &str) -> Rc<Value> {
        let parse = || {
            let text = self.read(path)?;
            if path.ends_with(".toml") { toml::from_str(&text).ok() } else { serde_json::from_str(&text).ok() }
        };
        self.documents.borrow_mut().entry(path.into()).or_insert_with(|| Rc::new(parse().unwrap_or_default())).clone()
    }

    /// A YAML file as data, with its anchors and merge keys resolved.
    pub(crate) fn yaml(&self, path: &str) -> Result<Value, String> {
        let text = self.read(path).ok_or("it is not text, or is over 8 MB")?;
        // GitLab puts a header with the file's inputs in a document of its own.
        let mut last = serde_norway::Value::Null;
        for document in serde_norway::Deserializer::from_str(&text) {
            last = serde::Deserialize::deserialize(document).map_err(|error| error.to_string())?;
        }
        // One pass leaves the merge keys that a merged mapping itself had.
        (0..3).try_for_each(|_| last.apply_merge()).map_err(|error| error.to_string())?;
        serde_json::to_value(last).map_err(|error| error.to_string())
    }
}

/// `path` as seen from the root, for one that was written in `folder`. `None` if it leads outside.
pub fn resolve(folder: &str, path: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in folder.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()?),
            name => names.push(name),
        }
    }
    (!path.starts_with('/')).then(|| names.join("/"))
}

/// Whether `path` is `folder` or lies below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The folder and the name of a path.
pub(crate) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// A scalar as its text, and anything else as nothing.
pub(crate) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The items of a list, or a single value as a list of one.
pub(crate) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// The entries of a mapping, and none of anything else.
pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
