//! Reads the jobs that a project's CI runs on a pull request, and takes from them what can run on this machine.

mod expression;
mod github;
mod gitlab;
mod job;
mod line;
mod matrix;

use std::collections::BTreeMap;

pub(crate) use job::Taken;
pub(crate) use line::{is_outward, needs_containers};

use crate::{Files, Machine, Service};

/// Past this many jobs, the rest are not read.
const MOST_JOBS: usize = 200;

pub(crate) type Variables = BTreeMap<String, String>;

/// A job, with its expressions filled in.
#[derive(Default)]
pub(crate) struct Job {
    pub file: String,
    /// Its key and its title.
    pub id: String,
    pub title: String,
    pub steps: Vec<Step>,
    /// Each with the host names by which the job reaches it.
    pub services: Vec<(Service, Vec<String>)>,
    /// The text of the steps that are actions, which tells what they install.
    pub actions: String,
    /// It is the same job as the one before, for another suite or folder that its matrix names.
    pub is_further_cell: bool,
}

/// A step that runs a script.
pub(crate) struct Step {
    pub title: String,
    pub script: String,
    pub folder: String,
    pub env: Variables,
    /// Whether it runs depends on something that only CI knows.
    pub is_doubtful: bool,
}

/// What each job offers, the likeliest to be the project's main tests first. A file that cannot be read is noted.
pub(crate) fn read(files: &Files, machine: &Machine, notes: &mut Vec<String>) -> Vec<Taken> {
    let mut jobs = github::jobs(files, machine, notes);
    jobs.extend(gitlab::jobs(files, notes));
    jobs.truncate(MOST_JOBS);
    jobs.sort_by_cached_key(job::rank);
    jobs.iter().filter_map(|job| job::take(job, files)).collect()
}

fn unreadable(file: &str, why: &str) -> String {
    format!("{file} was not read: {}", store::text::line(why, 200))
}
