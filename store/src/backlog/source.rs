//! Finds backlogs, and recognises the format of one from its path and content.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::formats::{self, File};
use super::{Backlog, outline};
use crate::{problem, text};

const MOST_BYTES: u64 = 50 * 1024 * 1024;
const MOST_TASKS: usize = 100_000;

const USUAL_PLACES: &[&str] = &[
    "TODO.md",
    "todo.md",
    "TASKS.md",
    "tasks.md",
    "tasks.json",
    "BACKLOG.md",
    "PLAN.md",
    "fix_plan.md",
    "prd.json",
    "docs/TODO.md",
    "scripts/ralph/prd.json",
    ".taskmaster/tasks/tasks.json",
    ".beads/issues.jsonl",
    "backlog/tasks",
    ".handoff",
];

pub enum Input {
    Backlog(Backlog),
    /// What `export --json` wrote.
    Export(Value),
}

/// The backlogs in the usual places, from `root`.
pub fn discover(root: &Path) -> Vec<String> {
    let features =
        ["specs", ".kiro/specs"].into_iter().filter_map(|folder| root.join(folder).read_dir().ok()).flatten();
    let features = features.filter_map(|entry| Some(entry.ok()?.path().join("tasks.md")));
    let places = USUAL_PLACES.iter().map(|place| root.join(place)).chain(features).filter(|path| path.exists());
    places.map(|path| name(&path, root)).collect()
}

fn name(path: &Path, root: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).to_string_lossy().into()
}

impl Input {
    /// Reads a file, a folder, or standard input for `-`. `root` is the checkout's.
    pub fn read(path: &Path, root: &Path) -> Result<Self> {
        if path == Path::new("-") {
            let mut input = Self::parse(&File { path: "standard input".into(), text: read(std::io::stdin(), path)? })?;
            if let Self::Backlog(backlog) = &mut input {
                (backlog.source, backlog.partial) = ("standard input".into(), true);
            }
            return Ok(input);
        }
        let path = path.canonicalize().map_err(|error| {
            let found = discover(root);
            let hint = match found.len() {
                0 => "name a backlog file or folder, or task ids such as t3".into(),
                _ => format!("these backlogs are here: {}", text::list(&found)),
            };
            problem(format!("cannot read {}: {error}", path.display()), hint)
        })?;
        let (path, mut input) = match path.is_dir() {
            true => Self::read_folder(path)?,
            false => (path.clone(), Self::parse(&File::read(&path)?)?),
        };
        if let Self::Backlog(backlog) = &mut input {
            backlog.source = name(&path, &root.canonicalize()?);
        }
        Ok(input)
    }

    /// Also returns the path that stands for the backlog, whichever of its folders was named.
    fn read_folder(folder: PathBuf) -> Result<(PathBuf, Self)> {
        let inner =
            ["tasks/tasks.json", "tasks.json", "issues.jsonl", "prd.json", "tasks.md"].map(|file| folder.join(file));
        if let Some(file) = inner.into_iter().find(|file| file.is_file()) {
            return Ok((file.clone(), Self::parse(&File::read(&file)?)?));
        }
        let is_tasks = folder.ends_with("tasks");
        let folder = folder.parent().filter(|_| is_tasks).map_or(folder.clone(), Into::into);
        let backlog = if folder.ends_with(".handoff") || folder.join("sessions").is_dir() {
            formats::handoff::read(&folder)?
        } else if folder.join("tasks").is_dir() {
            formats::backlog_md::read(&folder)?
        } else {
            let hint = "name a backlog file, a Backlog.md `backlog` folder or a `.handoff` folder";
            return Err(problem(format!("{} holds no backlog that nightloop knows", folder.display()), hint));
        };
        Ok((folder, Self::Backlog(backlog)))
    }

    pub(super) fn parse(file: &File) -> Result<Self> {
        let input = Self::recognise(file)?;
        if let Self::Backlog(backlog) = &input {
            refuse_past_limit(backlog.items.len(), &file.path)?;
        }
        Ok(input)
    }

    fn recognise(file: &File) -> Result<Self> {
        let extension = file.path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        let start = file.text.trim_start();
        let opens_json = start.starts_with('{')
            || start.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']));
        if !matches!(extension, "json" | "jsonl") && (extension == "md" || !opens_json) {
            return Self::parse_markdown(file).map(Self::Backlog);
        }
        let is_issue =
            |line| serde_json::from_str::<Value>(line).is_ok_and(|row| row.get("id").and(row.get("title")).is_some());
        if extension == "jsonl" || start.lines().next().is_some_and(is_issue) {
            refuse_past_limit(start.lines().count(), &file.path)?;
            return formats::beads::read(file).map(Self::Backlog);
        }
        let root: Value = file.json(&file.text)?;
        let is_task_master =
            |tag: &Value| tag["tasks"][0].get("id").is_some() && tag["tasks"][0].get("status").is_some();
        Ok(Self::Backlog(if root.get("nightloop_export").is_some() {
            return Ok(Self::Export(root));
        } else if root.get("userStories").is_some() {
            formats::ralph::read(file)?
        } else if root[0].get("number").is_some() {
            formats::github::read(file)?
        } else if is_task_master(&root)
            || root.as_object().is_some_and(|tags| tags.values().any(|tag| tag.get("tasks").is_some()))
        {
            formats::task_master::read(file)?
        } else {
            formats::native::read(file)?
        }))
    }

    fn parse_markdown(file: &File) -> Result<Backlog> {
        refuse_past_limit(file.text.lines().filter(|line| line.starts_with("- [")).count(), &file.path)?;
        let (boxes, parts) = (outline::checkboxes(&file.text), outline::parts(&file.text));
        let mut backlog = if formats::spec_kit::recognises(&boxes, &parts) {
            formats::spec_kit::read(file, &boxes, &parts)
        } else if formats::kiro::recognises(file, &boxes) {
            formats::kiro::read(file, &boxes)
        } else if file.text.starts_with(crate::export::HEADING) {
            return Err(problem(
                format!("{} is an export for reading", file.path.display()),
                "import what `export --json` writes",
            ));
        } else {
            formats::checklist::read(file, &boxes, &parts)
        };
        backlog.skipped.extend(outline::stray_boxes(&file.text, &boxes));
        Ok(backlog)
    }
}

impl File {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let file = std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path: path.into(), text: read(file, path)? })
    }
}

fn read(source: impl Read, path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(problem(
            format!("{} is over the limit of 50 MB", path.display()),
            "split it, or leave out finished work",
        ));
    }
    let text = text::decode(&bytes, path.display())?;
    // The same length, so that ticks still land on the right byte.
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}

fn refuse_past_limit(tasks: usize, path: &Path) -> Result<()> {
    if tasks > MOST_TASKS {
        let cause = format!("{} is over the limit of 100,000 tasks", path.display());
        return Err(problem(cause, "split it, or leave out finished work"));
    }
    Ok(())
}
