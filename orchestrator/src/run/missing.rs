//! Finds what a failing gate needs from the user's checkout, by lending it things until it passes.

use std::collections::BTreeSet;

use anyhow::Result;
use recipe::Recipe;

use crate::gate::{BaseTrial, Red};
use crate::git::Worktree;
use crate::work::Workshop;

/// A larger ignored folder is installed or built, not kept by hand.
const MOST_FILES: usize = 200;
const MOST_BYTES: u64 = 50 << 20;
const MOST_SUSPECTS: usize = 64;
/// Runs of the gate that may be spent on narrowing the suspects down.
const MOST_RUNS: usize = 10;

#[derive(Clone, PartialEq)]
pub enum Missing {
    /// A pattern for the setting `copy`, and its files.
    Ignored(String, Vec<String>),
    Untracked(String),
    /// A folder beside the checkout.
    Sibling(String),
}

/// The fewest things with which the gate passes, or none if even all of them do not help.
pub async fn find_missing(
    trial: &BaseTrial<'_>,
    recipe: &Recipe,
    red: &Red,
    announce: impl Fn(),
) -> Result<Vec<Missing>> {
    let workshop = trial.workshop;
    let mut suspects = suspects(trial, red).await?;
    if suspects.is_empty() {
        return Ok(suspects);
    }
    announce();
    // An ignored file may hold the keys to something real, and the user has not agreed to tests having them.
    workshop.networks.is_cut_off.set(true);
    let needed = narrow(&mut suspects, async |lent: &[Missing]| passes_with(trial, recipe, lent).await).await;
    workshop.networks.is_cut_off.set(false);
    workshop.link_siblings(&[])?;
    workshop.discard(&Worktree::at(&workshop.project, 0))?;
    workshop.furnish(0, crate::work::Use::Gate, trial.base, trial.tree).await?;
    Ok(if needed? { suspects } else { Vec::new() })
}

/// Drops suspects for as long as the gate still passes. Returns whether it passes at all.
async fn narrow(suspects: &mut Vec<Missing>, passes: impl AsyncFn(&[Missing]) -> Result<bool>) -> Result<bool> {
    if !passes(suspects).await? {
        return Ok(false);
    }
    // The likeliest come first, so the shortest start that passes is looked for.
    let (mut too_few, mut enough, mut runs) = (0, suspects.len(), 1);
    while enough - too_few > 1 {
        let middle = if too_few == 0 { 1 } else { too_few.midpoint(enough) };
        *(if passes(&suspects[..middle]).await? { &mut enough } else { &mut too_few }) = middle;
        runs += 1;
    }
    suspects.truncate(enough);
    if enough > 1 && passes(&suspects[enough - 1..]).await? {
        suspects.drain(..enough - 1);
    }
    for place in (0..suspects.len() - 1).rev().take(MOST_RUNS.saturating_sub(runs)) {
        let without = [&suspects[..place], &suspects[place + 1..]].concat();
        if passes(&without).await? {
            *suspects = without;
        }
    }
    Ok(true)
}

async fn passes_with(trial: &BaseTrial<'_>, recipe: &Recipe, lent: &[Missing]) -> Result<bool> {
    let (workshop, mut files, mut siblings) = (trial.workshop, Vec::new(), Vec::new());
    for one in lent {
        match one {
            Missing::Ignored(_, all) => files.extend(all.iter().cloned()),
            Missing::Untracked(path) => files.push(path.clone()),
            Missing::Sibling(name) => siblings.push(name.clone()),
        }
    }
    workshop.link_siblings(&siblings)?;
    workshop.lent.replace(files);
    let red = trial.first_red_again(recipe).await;
    let worktree = Worktree::at(&workshop.project, 0);
    workshop.lent.take().iter().try_for_each(|name| worktree.put(name, None))?;
    Ok(red?.is_none())
}

/// What the checkout has and the worktree lacks. Those that the output names come first.
async fn suspects(trial: &BaseTrial<'_>, red: &Red) -> Result<Vec<Missing>> {
    let (workshop, project) = (trial.workshop, &trial.workshop.project);
    let (git, worktree) = (project.checkout_git(), Worktree::at(project, 0));
    let others = ["ls-files", "-z", "--others", "--exclude-standard"];
    let ignored = git.list(&[&others[..], &["--ignored", "--directory"]].concat()).await?;
    let is_lacking =
        |path: &String| worktree.path.join(path).symlink_metadata().is_err() && *path != crate::settings::FILE;
    let mut found: Vec<Missing> = siblings(trial, red).await?.into_iter().map(Missing::Sibling).collect();
    found.extend(ignored.iter().filter(|path| is_lacking(path)).filter_map(|path| ignored_files(workshop, path)));
    let backlogs = project.store.sources()?;
    let untracked = git.list(&others).await?.into_iter().filter(|path| is_lacking(path) && !backlogs.contains(path));
    found.extend(untracked.filter(|path| project.repo.root.join(path).is_file()).map(Missing::Untracked));
    found.sort_by_key(|one| {
        let (Missing::Ignored(path, _) | Missing::Untracked(path) | Missing::Sibling(path)) = one;
        let name = path.trim_end_matches("/**").rsplit('/').next().unwrap_or_default();
        (!red.output.contains(name), !name.starts_with(".env"))
    });
    found.truncate(MOST_SUSPECTS);
    Ok(found)
}

fn ignored_files(workshop: &Workshop, path: &str) -> Option<Missing> {
    let (root, mut files, mut bytes) = (&workshop.project.repo.root, Vec::new(), 0);
    for entry in walkdir::WalkDir::new(root.join(path)).into_iter().flatten().filter(|entry| entry.path().is_file()) {
        bytes += entry.metadata().ok()?.len();
        files.push(entry.path().strip_prefix(root).ok()?.to_str()?.to_owned());
        // Caches mark themselves, and compiled files come back by themselves.
        if files.len() > MOST_FILES
            || bytes > MOST_BYTES
            || entry.file_name() == "CACHEDIR.TAG"
            || path.contains("__pycache__")
        {
            return None;
        }
    }
    let pattern = if path.ends_with('/') { format!("{path}**") } else { path.into() };
    (!files.is_empty()).then_some(Missing::Ignored(pattern, files))
}

/// The folders beside the checkout that the output or a tracked file names.
async fn siblings(trial: &BaseTrial<'_>, red: &Red) -> Result<BTreeSet<String>> {
    let project = &trial.workshop.project;
    let named = project.git().attempt(&["grep", "-ohIE", r"\.\./[A-Za-z0-9_][A-Za-z0-9_.-]*", &trial.tree.0]).await?;
    let said = format!(
        "{} {} {}",
        named.unwrap_or_default(),
        red.gate.command,
        red.output.replace(&format!("{}/", project.worktrees().display()), "../")
    );
    let name =
        |rest: &str| rest.chars().take_while(|letter| letter.is_alphanumeric() || "_.-".contains(*letter)).collect();
    let root = &project.repo.root;
    let is_sibling = |name: &String| {
        let is_new = !trial.workshop.settings.siblings.contains(&format!("../{name}"));
        is_new
            && !name.is_empty()
            && !name.starts_with('.')
            && root.with_file_name(name) != *root
            && root.with_file_name(name).exists()
    };
    Ok(said.split("../").skip(1).map(name).collect::<BTreeSet<String>>().into_iter().filter(is_sibling).collect())
}
