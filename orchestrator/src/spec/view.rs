//! The project as it will be once the user has accepted the night's work: each file is their own if
//! they have changed it, and otherwise the landing branch's.

use std::cell::RefCell;
use std::collections::HashMap;

use store::backlog::outline::{self, Part};
use store::text;

use crate::Project;
use crate::git::Commit;

#[derive(Clone, PartialEq)]
pub(super) struct Found {
    /// Its heading and text.
    pub whole: String,
    /// Of the text alone, by which it is known under a new heading.
    pub digest: String,
    /// Of what it demands: the text, and the figures in its heading, or the heading if there is no text.
    pub demand: String,
}

impl Found {
    pub fn from(part: &Part) -> Self {
        let body = text::line(part.body, usize::MAX);
        let unnumbered = part.heading.trim_start_matches(|c: char| !c.is_alphabetic());
        let demanded: String = unnumbered.chars().filter(|c| c.is_numeric() || body.is_empty()).collect();
        Self {
            whole: part.whole.trim().replace('\r', ""),
            digest: text::digest(&body),
            demand: text::digest(format!("{demanded}\n{body}")),
        }
    }
}

type Sections = HashMap<String, Found>;

pub(super) fn sections(markdown: &str) -> Sections {
    outline::parts(markdown).iter().map(|part| (part.anchor.clone(), Found::from(part))).collect()
}

pub struct View<'a> {
    project: &'a Project,
    head: Option<Commit>,
    /// The landing branch, and where it left the user's.
    night: Option<(Commit, Commit)>,
    files: RefCell<HashMap<String, Sections>>,
    blobs: RefCell<HashMap<String, Option<String>>>,
}

impl<'a> View<'a> {
    pub fn of(project: &'a Project) -> Self {
        let (repo, head) = (&project.repo, project.repo.resolve("HEAD"));
        let night =
            repo.tips().into_iter().next().and_then(|tip| Some((tip.clone(), repo.merge_base(&tip, head.as_ref()?)?)));
        Self { project, head, night, files: RefCell::default(), blobs: RefCell::default() }
    }

    pub fn text(&self, section: &str) -> Option<String> {
        self.find(section).map(|found| found.whole)
    }

    pub(super) fn find(&self, section: &str) -> Option<Found> {
        let (file, anchor) = section.rsplit_once('#')?;
        self.with_sections(file, |sections| sections.get(anchor).cloned())
    }

    pub(super) fn with_sections<T>(&self, file: &str, look: impl FnOnce(&Sections) -> T) -> T {
        look(self.files.borrow_mut().entry(file.into()).or_insert_with(|| self.merged(file)))
    }

    fn merged(&self, file: &str) -> Sections {
        let repo = &self.project.repo;
        let mut ours = sections(&text::read(&repo.root.join(file)).unwrap_or_default());
        let Some((night, fork)) =
            self.night.as_ref().filter(|(night, fork)| repo.entry(night, file) != repo.entry(fork, file))
        else {
            return ours;
        };
        let [mut theirs, base] = [night, fork].map(|commit| sections(&repo.read(commit, file).unwrap_or_default()));
        let anchors: std::collections::HashSet<String> = base.keys().chain(theirs.keys()).cloned().collect();
        for anchor in anchors {
            if ours.get(&anchor) == base.get(&anchor) {
                ours.remove(&anchor);
                ours.extend(theirs.remove_entry(&anchor));
            }
        }
        ours
    }

    /// What identifies a file's content.
    pub(super) fn blob(&self, file: &str) -> Option<String> {
        let repo = &self.project.repo;
        let read = || {
            let ours = match repo.is_edited(file) {
                true => std::fs::read(repo.root.join(file)).ok().map(text::digest),
                false => self.head.as_ref().and_then(|head| repo.entry(head, file)),
            };
            self.night
                .as_ref()
                .filter(|(_, fork)| repo.entry(fork, file) == ours)
                .map_or(ours, |(night, _)| repo.entry(night, file))
        };
        self.blobs.borrow_mut().entry(file.into()).or_insert_with(read).clone()
    }
}
