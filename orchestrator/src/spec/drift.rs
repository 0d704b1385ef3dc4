//! Notices sections that have fallen behind the code, follows those that moved, and reports coverage.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use store::backlog::outline;
use store::knowledge::{Section, SectionState};
use store::queue::{Filed, Filing, Spec, Status};
use store::{TaskId, text};

use super::{View, digest_files};
use crate::Project;

/// A section with what it is tied to, in both directions.
#[derive(Serialize)]
pub struct Trace {
    #[serde(flatten)]
    pub section: Section,
    pub tasks: Vec<Linked>,
}

#[derive(Serialize)]
pub struct Linked {
    pub id: TaskId,
    pub title: String,
    pub status: Status,
    pub commit: Option<String>,
}

/// Brings every section's state in line with the files, following new headings and moved files.
pub fn refresh(project: &Project) -> Result<Vec<Section>> {
    let (store, view) = (&project.store, View::of(project));
    follow_moves(project, &view)?;
    for old in store.sections()? {
        let mut section = old.clone();
        let found = view.find(&section.name);
        let drift = match (&found, &section.verified_as) {
            (None, _) => Some("its heading is gone; link it again under its new name, or unlink it"),
            (Some(found), Some((text, _))) if found.demand != *text => Some("its text has changed"),
            (_, Some((_, files))) if digest_files(&section.files, |file| view.blob(file)) != *files => {
                Some("the files that carry it have changed")
            }
            _ => None,
        };
        if section.state != SectionState::NeedsFix || found.is_none() {
            let settled = if section.verified_as.is_some() { SectionState::Verified } else { SectionState::Unverified };
            (section.state, section.reason) = (drift.map_or(settled, |_| SectionState::Stale), drift.map(Into::into));
        }
        section.last_seen = found.map_or(section.last_seen, |found| found.digest);
        if section != old {
            store.save_section(&section)?;
        }
    }
    store.sections()
}

fn follow_moves(project: &Project, view: &View) -> Result<()> {
    let (store, sections) = (&project.store, project.store.sections()?);
    let (mut markdown, mut moves) = (None, BTreeMap::new());
    for old in &sections {
        let new = match view.find(&old.name) {
            None => moved_to(view, old, markdown.get_or_insert_with(|| markdown_files(project))),
            // Repeated headings are numbered, so a new one above takes over the anchor of those below.
            Some(found) if found.digest != old.last_seen => moved_to(view, old, &[old.file_and_anchor().0.into()])
                .filter(|new| unnumbered(new) == unnumbered(&old.name)),
            Some(_) => None,
        };
        moves.extend(new.filter(|new| *new != old.name).map(|new| (new, &*old.name)));
    }
    // A section cannot take the name of one that stays.
    while let Some(stays) =
        sections.iter().find(|one| moves.contains_key(&one.name) && !moves.values().any(|old| *old == one.name))
    {
        moves.remove(&stays.name);
    }
    if moves.is_empty() {
        return Ok(());
    }
    // In two steps, since one may move to the name that another leaves.
    store.atomically(|| {
        moves.iter().try_for_each(|(new, old)| store.rename_section(old, &format!("\n{new}")))?;
        moves.keys().try_for_each(|new| store.rename_section(&format!("\n{new}"), new))
    })
}

fn unnumbered(name: &str) -> &str {
    name.rsplit_once('-').filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(name, |(rest, _)| rest)
}

fn markdown_files(project: &Project) -> Vec<String> {
    let listed = project
        .checkout_git()
        .command(&["ls-files", "-z", "--cached", "--others", "--exclude-standard", "*.md"])
        .into_std()
        .output();
    String::from_utf8_lossy(&listed.map(|output| output.stdout).unwrap_or_default())
        .split_terminator('\0')
        .map(Into::into)
        .collect()
}

/// The one section with the same text, or else the same anchor in the one file of the same name.
fn moved_to(view: &View, old: &Section, files: &[String]) -> Option<String> {
    let (old_file, old_anchor) = old.file_and_anchor();
    let only = |fits: &dyn Fn(&str, &str, &str) -> bool| {
        let named = |file: &String| {
            view.with_sections(file, |sections| {
                let fitting = sections.iter().filter(|(anchor, found)| fits(file, anchor, &found.digest));
                fitting.map(|(anchor, _)| format!("{file}#{anchor}")).collect::<Vec<_>>()
            })
        };
        <[String; 1]>::try_from(files.iter().flat_map(named).collect::<Vec<_>>()).ok().map(|[name]| name)
    };
    only(&|file, _, digest| file == old_file && digest == old.last_seen)
        .or_else(|| only(&|_, _, digest| digest == old.last_seen))
        .or_else(|| {
            only(&|file, anchor, _| {
                anchor == old_anchor && Path::new(file).file_name() == Path::new(old_file).file_name()
            })
        })
}

pub fn status(project: &Project) -> Result<Vec<Trace>> {
    let store = &project.store;
    let linked = |id: TaskId| {
        let task = store.task(id)?;
        Ok(Linked {
            id,
            title: task.spec.title,
            status: task.status,
            commit: store.landing_of(id)?.map(|landing| landing.commit),
        })
    };
    let trace = |section: Section| {
        Ok(Trace { tasks: store.tasks_of(&section.name)?.into_iter().map(linked).collect::<Result<_>>()?, section })
    };
    refresh(project)?.into_iter().map(trace).collect()
}

/// The sections of the linked files that have no link on them, above them or under them.
pub fn uncovered(project: &Project, traces: &[Trace]) -> Vec<String> {
    let names: std::collections::HashSet<&str> = traces.iter().map(|trace| &*trace.section.name).collect();
    let mut uncovered = Vec::new();
    for file in traces.iter().map(|trace| trace.section.file_and_anchor().0).collect::<std::collections::BTreeSet<_>>()
    {
        let markdown = text::read(&project.repo.root.join(file)).unwrap_or_default();
        let (parts, name) = (outline::parts(&markdown), |part: &outline::Part| format!("{file}#{}", part.anchor));
        let holds = |outer: &outline::Part, inner: &outline::Part| {
            (outer.range.start..outer.range.start + outer.whole.len()).contains(&inner.range.start)
        };
        let linked: Vec<_> = parts.iter().filter(|part| names.contains(&*name(part))).collect();
        uncovered.extend(
            parts.iter().filter(|part| !linked.iter().any(|other| holds(part, other) || holds(other, part))).map(name),
        );
    }
    uncovered
}

/// Files a task for each section that has drifted and has no open one.
pub fn file_tasks(project: &Project) -> Result<Vec<TaskId>> {
    let (store, mut filed) = (&project.store, Vec::new());
    for Trace { section, tasks } in status(project)? {
        if !section.has_drifted() || tasks.iter().any(|task| !task.status.is_closed()) {
            continue;
        }
        let since =
            section.commit.as_ref().map(|commit| format!(" It was last verified at {commit}.")).unwrap_or_default();
        let notes = format!(
            "The section needs a look: {}.{since} Compare it with the code. If the spec was changed, change the code to match. If behaviour \
             was changed on purpose, update the spec; if by mistake, mend the code. If they still agree, add a test that holds them together.",
            section.reason.as_deref().unwrap_or("it may be out of date")
        );
        let spec = Spec {
            notes,
            files: section.files.clone(),
            ..Spec::titled(format!("Bring {} and the code back in line", section.name))
        };
        store.atomically(|| {
            if let Filed::New(id) = store.file_task(Filing::Drift, Default::default(), None, spec)? {
                store.link(&section.name, id)?;
                filed.push(id);
            }
            Ok(())
        })?;
    }
    Ok(filed)
}
