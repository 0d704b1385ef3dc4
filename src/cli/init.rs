//! `nightloop init`.

use std::rc::Rc;

use anyhow::Result;
use orchestrator::run::{self, Saved, Watcher};
use orchestrator::{block_on, settings};
use recipe::Recipe;
use serde_json::json;

use super::progress::{Notes, Progress};
use super::{Json, reading, writing};

pub fn run(dry_run: bool, json: Json) -> Result<i32> {
    let (notes, progress) = (Rc::new(Notes::default()), Rc::new(Progress::new()));
    let watcher: Rc<dyn Watcher> = if json.json { notes.clone() } else { progress.clone() };
    let result = match dry_run {
        true => block_on(run::propose(&reading()?, &*watcher)).map(|recipe| (recipe, None)),
        false => block_on(run::init(writing()?, watcher)).map(|(recipe, saved)| (recipe, Some(saved))),
    };
    progress.finish();
    if json.json {
        let problem = result.as_ref().err().map(|error| format!("{error:#}"));
        let (recipe, saved) = result.unwrap_or_default();
        let gate = |gate: &store::ledger::Gate| {
            let folder = if gate.folder.is_empty() { "." } else { &gate.folder };
            json!({"name": gate.name, "command": gate.command, "folder": folder, "source": recipe.source_of(gate)})
        };
        let gates: Vec<_> = recipe.gates.iter().map(gate).collect();
        crate::terminal::print_json(&json!({
            "setup": recipe.setup, "services": recipe.services, "gates": gates,
            "saved": saved == Some(Saved::Yes), "notes": notes.0, "problem": problem,
        }))?;
        return Ok(if problem.is_none() { 0 } else { 2 });
    }
    let (recipe, saved) = result?;
    show(&recipe);
    let file = settings::FILE;
    match saved {
        None => say!("\nNothing was run or saved. `nightloop init` tries these, and keeps the ones that hold."),
        Some(Saved::Yes) => say!("\nSaved in {file}. `nightloop run TODO.md` starts a night."),
        Some(Saved::AlreadyThere) => {
            say!("\nThe gates in {file} pass, so it is unchanged. Remove them to have them found again.")
        }
        Some(Saved::NoTests) => {
            say!("\nNothing was saved, since no tests run yet. A run finds these again, and the tests once they exist.")
        }
    }
    Ok(0)
}

fn show(recipe: &Recipe) {
    let indented = |command: &str| command.replace('\n', "\n      ");
    if !recipe.setup.is_empty() {
        say!("\nSet-up");
    }
    for step in &recipe.setup {
        say!("  {}\n      from {}", indented(step), recipe.source_of(step));
    }
    if !recipe.services.is_empty() {
        say!("\nThrowaway services");
    }
    for service in &recipe.services {
        say!("  {} on port {}", service.kind.word(), service.port());
    }
    say!("\n{}", if recipe.gates.is_empty() { "No gate was found." } else { "Gates" });
    for gate in &recipe.gates {
        let place = if gate.folder.is_empty() { String::new() } else { format!("in {}, ", gate.folder) };
        say!("  {}: {}\n      {place}from {}", gate.name, indented(&gate.command), recipe.source_of(gate));
    }
}
