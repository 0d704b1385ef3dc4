//! Specs that keep up with the code: linking sections to tasks, verifying them, and noticing drift.

mod view;

use std::path::Path;

use anyhow::Result;
use prompts::ReviewReport;
use serde::Serialize;
use store::backlog::outline;
use store::knowledge::{Section, SectionState};
use store::ledger::Landing;
use store::queue::{Filed, Filing, Spec, Status};
use store::{TaskId, problem, text};

pub use view::View;

use crate::Project;
use crate::git::Commit;

const MOST_FILES: usize = 100;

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

/// A path as it was typed, from the repository's root.
pub(crate) fn path_in(project: &Project, typed: &str) -> Result<String> {
    let here = Path::new(typed).canonicalize().ok();
    match here.as_ref().and_then(|path| path.strip_prefix(&project.repo.root).ok()) {
        Some(path) => Ok(path.to_string_lossy().into()),
        None => store::glob::tidy(typed),
    }
}

/// Reads `FILE#anchor` or `FILE#The heading`.
pub fn name(project: &Project, typed: &str) -> Result<String> {
    let (file, anchor) = typed.split_once('#').ok_or_else(|| {
        problem(format!("`{typed}` names no section"), "write FILE#SECTION, such as docs/shop.md#refunds")
    })?;
    Ok(format!("{}#{}", path_in(project, file)?, outline::anchor(anchor.trim_start_matches('#'))))
}

fn known_or_new(project: &Project, view: &View, typed: &str) -> Result<Section> {
    let name = name(project, typed)?;
    let Some(found) = view.find(&name) else {
        let file = name.split('#').next().unwrap_or_default();
        let mut anchors = view.with_sections(file, |sections| sections.keys().cloned().collect::<Vec<_>>());
        anchors.sort();
        let hint = if anchors.is_empty() {
            "name a Markdown file of this repository".into()
        } else {
            format!("it has: {}", text::few(&anchors, 30))
        };
        return Err(problem(format!("there is no section {name}"), hint));
    };
    Ok(Section {
        last_seen: found.digest,
        ..project.store.section(&name)?.unwrap_or(Section { name, ..Section::default() })
    })
}

pub fn link(project: &Project, typed: &str, tasks: &[TaskId], parent: Option<&str>) -> Result<String> {
    let (store, view) = (&project.store, View::of(project));
    store.atomically(|| {
        let mut section = known_or_new(project, &view, typed)?;
        if let Some(parent) = parent.map(|parent| known_or_new(project, &view, parent)).transpose()? {
            let mut above =
                std::iter::successors(Some(parent.clone()), |above| store.section(above.parent.as_ref()?).ok()?);
            if above.any(|above| above.name == section.name) {
                return Err(problem(
                    format!("{} is already under {}", parent.name, section.name),
                    "a section cannot be its own ancestor",
                ));
            }
            store.save_section(&parent)?;
            section.parent = Some(parent.name);
        }
        store.save_section(&section)?;
        tasks.iter().try_for_each(|task| store.link(&section.name, *task))?;
        Ok(section.name)
    })
}

fn digest_files(files: &[String], blob: impl Fn(&str) -> Option<String>) -> String {
    text::digest(format!("{:?}", files.iter().map(|file| blob(file)).collect::<Vec<_>>()))
}

/// A person's word that the section is true of the code as it stands, in `files` or else where it was.
pub async fn verify(project: &Project, typed: &str, files: &[String]) -> Result<String> {
    let view = View::of(project);
    let mut section = known_or_new(project, &view, typed)?;
    if !files.is_empty() {
        section.files = files.iter().map(|file| path_in(project, file)).collect::<Result<_>>()?;
    } else if let Some(commit) = &section.commit {
        let renames = project
            .checkout_git()
            .list(&["diff", "-M", "-z", "--name-status", "--diff-filter=R", commit, "--"])
            .await?;
        for rename in renames.chunks_exact(3) {
            section.files.iter_mut().filter(|file| **file == rename[1]).for_each(|file| file.clone_from(&rename[2]));
        }
    }
    section.files.retain(|file| view.blob(file).is_some());
    if section.files.is_empty() {
        return Err(problem(
            format!("no file is known to carry {}", section.name),
            "name those that do with --file, so that a change to them is noticed",
        ));
    }
    let verified_as = Some((section.last_seen.clone(), digest_files(&section.files, |file| view.blob(file))));
    let commit = project.repo.tips().first().map(|tip| tip.0.clone());
    project.store.save_section(&Section {
        state: SectionState::Verified,
        reason: None,
        commit,
        verified_as,
        ..section.clone()
    })?;
    Ok(section.name)
}

/// An approval verifies the linked sections that it names as holding, or all of them if it names none.
pub(crate) fn verify_landing(project: &Project, landing: &Landing, review: &ReviewReport) -> Result<()> {
    let (repo, commit) = (&project.repo, Commit(landing.commit.clone()));
    for mut section in project.store.sections_of(landing.task)? {
        if !review.sections.is_empty()
            && !review.sections.iter().any(|verdict| verdict.holds && verdict.section == section.name)
        {
            continue;
        }
        let (file, anchor) = section.file_and_anchor();
        let found = match landing.files.iter().any(|changed| changed == file) {
            true => view::sections(&repo.read(&commit, file).unwrap_or_default()).remove(anchor),
            false => View::of(project).find(&section.name),
        };
        let Some(found) = found else { continue };
        let carriers = crate::plan::footprint(
            section.files.iter().chain(&landing.files).map(|path| store::glob::Glob::path(path)),
        );
        let carriers: std::collections::BTreeSet<&str> =
            carriers.iter().map(|path| path.text()).filter(|path| *path != file).collect();
        section.files = carriers.into_iter().take(MOST_FILES).map(Into::into).collect();
        let verified_as = Some((found.digest.clone(), digest_files(&section.files, |file| repo.entry(&commit, file))));
        let commit = Some(commit.0.clone());
        project.store.save_section(&Section {
            state: SectionState::Verified,
            reason: None,
            commit,
            verified_as,
            last_seen: found.digest,
            ..section
        })?;
    }
    Ok(())
}

/// Brings every section's state in line with the files, following new headings and moved files.
pub fn refresh(project: &Project) -> Result<Vec<Section>> {
    let (store, view) = (&project.store, View::of(project));
    let mut markdown = None;
    for name in store.sections()?.into_iter().map(|section| section.name) {
        let Some(old) = store.section(&name)? else { continue };
        let mut section = old.clone();
        if view.find(&name).is_none()
            && let Some(new) = moved_to(&view, &old, markdown.get_or_insert_with(|| markdown_files(project)))
            && store.section(&new)?.is_none()
        {
            store.atomically(|| store.rename_section(&name, &new))?;
            section.name = new;
        }
        let found = view.find(&section.name);
        let drift = match (&found, &section.verified_as) {
            (None, _) => Some("its heading is gone; link it again under its new name, or unlink it"),
            (Some(found), Some((text, _))) if found.digest != *text => Some("its text has changed"),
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
        if !matches!(section.state, SectionState::Stale | SectionState::NeedsFix)
            || tasks.iter().any(|task| !task.status.is_closed())
        {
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
