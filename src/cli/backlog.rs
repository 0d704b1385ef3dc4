//! Getting tasks in and out: from a backlog, from a goal, and the whole store.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Subcommand;
use orchestrator::plan::draft::{Draft, draft};
use orchestrator::{Project, block_on, morning};
use store::backlog::{Import, Input};
use store::problem;
use store::text::{self, count};

use super::{Json, reading, writing};
use crate::show::Page;
use crate::terminal;

const LAST_DRAFT: &str = "last draft";

#[derive(Subcommand)]
pub enum Command {
    /// Bring in a backlog or an export; again, to follow its edits
    Import {
        /// A file, a folder, or `-` for standard input
        path: PathBuf,
        /// Show what would change, and change nothing
        #[arg(long, conflicts_with = "write_back")]
        dry_run: bool,
        /// Also tick the finished tasks in the file
        #[arg(long)]
        write_back: bool,
        #[command(flatten)]
        json: Json,
    },
    /// Print the whole store as Markdown, or with --json in a form that imports again
    Export {
        #[command(flatten)]
        json: Json,
    },
    /// Have the planner propose tasks for a goal or a spec
    Draft {
        /// Words, or a Markdown file; leave it out to return to the last draft
        goal: Option<String>,
        /// Add them without asking
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        json: Json,
    },
}

pub fn import(project: &Project, path: &Path) -> Result<Import> {
    match Input::read(path, &project.repo.root)? {
        Input::Backlog(backlog) => project.store.import(backlog, &project.repo.root),
        Input::Export(export) => Ok(Import { restored: Some(project.store.restore(&export)?), ..Import::default() }),
    }
}

pub fn describe(import: &Import, in_full: bool) {
    if let Some(records) = import.restored {
        return say!("Restored {}; those that the store already had are unchanged.", count(records, "record"));
    }
    let mut counts = vec![format!("{} new", import.added.len())];
    let others =
        [(import.updated.len(), "updated"), (import.held.len(), "held"), (import.closed.len(), "finished or dropped")];
    counts.extend(others.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!("{number} {what}")));
    counts.extend(
        [(import.memories, "memory"), (import.decisions, "decision")]
            .iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, what)| count(*number, what)),
    );
    say!("{} ({}): {}.", import.source, import.format, text::list(counts));
    let lists = [
        ("new", &import.added, in_full),
        ("updated", &import.updated, in_full),
        ("closed", &import.closed, in_full),
        ("held", &import.held, true),
        ("skipped", &import.skipped, true),
    ];
    for (label, lines, _) in lists.into_iter().filter(|(.., shown)| *shown) {
        let most = if in_full { usize::MAX } else { 10 };
        lines.iter().take(most).for_each(|line| say!("  {label:8} {}", text::line(line, 240)));
        if lines.len() > most {
            say!("  {label:8} … and {} more", lines.len() - most);
        }
    }
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Import { path, dry_run, write_back, json } => {
                let project = if dry_run { reading()?.into() } else { writing()? };
                let import = if dry_run {
                    project.store.tentatively(|| import(&project, &path))
                } else {
                    import(&project, &path)
                }?;
                json.or(&import, |import| describe(import, dry_run))?;
                let mut remarks = Vec::from_iter(dry_run.then(|| "Nothing was changed.".to_owned()));
                if write_back && import.restored.is_none() {
                    remarks = morning::write_back(&project, &[import.source], |_| Ok(true));
                    remarks.extend(remarks.is_empty().then(|| "There was nothing to tick.".into()));
                }
                remarks.iter().filter(|_| !json.json).for_each(|remark| say!("{remark}"));
            }
            Self::Export { json: Json { json: true } } => terminal::print_json(&reading()?.store.export_json()?)?,
            Self::Export { .. } => say!("{}", reading()?.store.export_markdown()?),
            Self::Draft { goal, yes, json } => {
                let project = writing()?;
                let proposal = match goal {
                    Some(goal) => block_on(draft(project.clone(), &goal))?,
                    None => project
                        .store
                        .fact(LAST_DRAFT)?
                        .ok_or_else(|| problem("there is no draft", "`nightloop draft \"GOAL\"` makes one"))?,
                };
                review(&project, proposal, yes, json)?;
            }
        }
        Ok(())
    }
}

/// Shows a draft until the user adds it or leaves it. It is kept meanwhile, since it cost a model call.
fn review(project: &Project, mut draft: Draft, yes: bool, json: Json) -> Result<()> {
    loop {
        project.store.set_fact(LAST_DRAFT, &draft)?;
        json.or(&draft, |draft| page(draft).print())?;
        let choice = match () {
            () if draft.tasks.is_empty() => return Ok(()),
            () if yes => "y".into(),
            () if terminal::is_attended() && !json.json => {
                terminal::prompt("\nAdd these? [y]es, [e]dit, [n]o:").unwrap_or_default()
            }
            () => String::new(),
        };
        let reply = match choice.trim().to_lowercase().chars().next() {
            Some('y') => {
                let ids = draft.add(project)?;
                project.store.forget_fact(LAST_DRAFT)?;
                format!("Added {}.", text::list(ids))
            }
            Some('e') => {
                draft = edit(&draft)?;
                continue;
            }
            _ => {
                "Nothing was added. `nightloop draft --yes` adds these, and `nightloop draft` at a terminal edits them."
                    .into()
            }
        };
        if !json.json {
            say!("{reply}");
        }
        return Ok(());
    }
}

fn page(draft: &Draft) -> Page {
    let mut page = Page::new(format!("The planner proposes {}", count(draft.tasks.len(), "task")));
    for task in &draft.tasks {
        page.item(format!("{}: {}", task.id, task.title)).detail(&task.notes);
        for (name, values) in
            [("criteria", &task.criteria), ("files", &task.files), ("after", &task.after), ("sections", &task.sections)]
        {
            page.detail(if values.is_empty() { String::new() } else { format!("{name}: {}", values.join("; ")) });
        }
        page.detail(task.question.as_ref().map(|question| format!("question: {question}")).unwrap_or_default());
    }
    page
}

fn edit(draft: &Draft) -> Result<Draft> {
    let file = tempfile::Builder::new().suffix(".json").tempfile()?;
    std::fs::write(file.path(), serde_json::to_string_pretty(draft)?)?;
    loop {
        let editor = ["-c", "${VISUAL:-${EDITOR:-vi}} \"$0\""];
        let status = std::process::Command::new("sh")
            .args(editor)
            .arg(file.path())
            .status()
            .context("cannot start an editor")?;
        anyhow::ensure!(status.success(), "the editor failed; `nightloop draft` returns to the draft");
        match serde_json::from_str(&text::read(file.path())?) {
            Ok(edited) => return Ok(edited),
            Err(error) => {
                drop(terminal::prompt(&format!("{error}. Press Enter to mend it.")).context("the input ended")?)
            }
        }
    }
}
