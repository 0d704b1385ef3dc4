//! Specs that keep up with the code: linking sections to tasks, and verifying them.

mod drift;
mod view;

use std::path::Path;

use anyhow::Result;
use prompts::ReviewReport;
use store::backlog::outline;
use store::knowledge::{Section, SectionState};
use store::ledger::Landing;
use store::{TaskId, problem, text};

pub use drift::{Trace, file_tasks, refresh, status, uncovered};
pub use view::View;

use crate::Project;
use crate::git::Commit;

const MOST_FILES: usize = 100;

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
    let verified_as =
        view.find(&section.name).map(|found| (found.demand, digest_files(&section.files, |file| view.blob(file))));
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
        let verified_as = Some((found.demand, digest_files(&section.files, |file| repo.entry(&commit, file))));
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
