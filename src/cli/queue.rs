//! The commands that list and change tasks.

use anyhow::Result;
use clap::{Args, Subcommand};
use orchestrator::morning;
use store::queue::{Edit, Filter, Priority, Profile, Selection, Status};
use store::{Minutes, Store, TaskId, problem, text};

use super::{Json, given, reading, writing};
use crate::{show, terminal};

#[derive(Subcommand)]
pub enum Command {
    /// Add a task, and print its id; a live run picks it up
    Add {
        /// What to do, in a line
        title: String,
        #[command(flatten)]
        fields: Fields,
    },
    /// List the open tasks; with --json or --all, every task
    Tasks {
        /// Finished ones too
        #[arg(long)]
        all: bool,
        /// Only these: todo, running, done, failed, blocked, held or skipped
        #[arg(long)]
        status: Option<Status>,
        /// Only those with this label
        #[arg(long)]
        label: Option<String>,
        #[command(flatten)]
        json: Json,
    },
    /// Show a task, its rounds, and whether it can be called done
    Show {
        /// The task
        id: TaskId,
        #[command(flatten)]
        json: Json,
    },
    /// Change a task; a list that you give replaces the old one, and "" clears a field
    Edit {
        /// The task
        id: TaskId,
        /// What to do, in a line
        #[arg(long)]
        title: Option<String>,
        #[command(flatten)]
        fields: Fields,
    },
    /// Put failed, held or skipped tasks back in the queue, with all their rounds
    Retry(Ids),
    /// Drop tasks; those that wait for them go ahead without
    Skip(Ids),
    /// Mark tasks as done by hand
    Done(Ids),
    /// Remove tasks from the store for good
    Delete(Ids),
    /// Claim a task and time your own work on it; runs leave it alone meanwhile
    #[command(subcommand)]
    Timer(Timer),
}

#[derive(Subcommand)]
pub enum Timer {
    /// Claim a task, and start its clock
    Start {
        /// The task
        id: TaskId,
    },
    /// Add the time to the task, and give it back
    Stop {
        /// The task [default: every claimed one]
        id: Option<TaskId>,
    },
}

#[derive(Args)]
pub struct Ids {
    /// Tasks: t3, t1,t4, t5-t9, t5-
    #[arg(required = true)]
    ids: Vec<String>,
}

#[derive(Args)]
pub struct Fields {
    /// A prerequisite; repeat it for more
    #[arg(long, value_name = "ID")]
    after: Option<Vec<String>>,
    /// A path or glob that it will change; repeat it for more
    #[arg(long = "file", value_name = "GLOB")]
    files: Option<Vec<String>>,
    /// Something that must hold when it is done; repeat it for more
    #[arg(long = "criterion", value_name = "TEXT")]
    criteria: Option<Vec<String>>,
    /// All else that its agent should know
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    notes: Option<String>,
    /// How long a person would take: minutes, or such as 2h
    #[arg(long, value_name = "DURATION", value_parser = clearable::<Minutes>)]
    estimate: Option<Clearable<Minutes>>,
    /// urgent, high, normal, low, or 0 (urgent) to 4
    #[arg(long)]
    priority: Option<Priority>,
    /// A label; repeat it for more
    #[arg(long = "label", value_name = "LABEL")]
    labels: Option<Vec<String>>,
    /// Hold it until a date, until '$ COMMAND' succeeds, or, given words, until you retry it
    #[arg(long, value_name = "CONDITION")]
    when: Option<String>,
    /// Its earliest start
    #[arg(long, value_name = "DATE")]
    not_before: Option<String>,
    /// Its due date
    #[arg(long, value_name = "DATE")]
    due: Option<String>,
    /// The milestone that it belongs to
    #[arg(long, value_name = "NAME")]
    milestone: Option<String>,
    /// Its developer's model
    #[arg(long)]
    model: Option<String>,
    /// express, standard or full
    #[arg(long, value_parser = clearable::<Profile>)]
    profile: Option<Clearable<Profile>>,
}

/// Under its own name, because clap reads `Option<Option<T>>` as a flag whose value may be left out.
type Clearable<T> = Option<T>;

fn clearable<T: std::str::FromStr<Err = String>>(text: &str) -> Result<Clearable<T>, String> {
    Some(text).filter(|text| !text.is_empty()).map(str::parse).transpose()
}

impl Fields {
    fn edit(self, store: &Store, title: Option<String>) -> Result<Edit> {
        let Self { notes, priority, when, not_before, due, milestone, model, profile, .. } = self;
        let after = self.after.map(|ids| store.select(&Selection::parse(&ids)?)).transpose()?;
        let (files, criteria, labels) = (given(self.files), given(self.criteria), given(self.labels));
        Ok(Edit {
            title,
            notes,
            after,
            files,
            criteria,
            labels,
            priority,
            estimate_minutes: self.estimate,
            model,
            profile,
            when,
            not_before,
            due,
            milestone,
        })
    }
}

impl Ids {
    /// Changes all of them or none.
    fn each(&self, verb: &str, change: impl Fn(&Store, TaskId) -> Result<()>) -> Result<Vec<TaskId>> {
        let project = writing()?;
        let ids = project.store.select(&Selection::parse(&self.ids)?)?;
        project.store.atomically(|| ids.iter().try_for_each(|id| change(&project.store, *id)))?;
        say!("{verb} {}.", text::few(&ids, 20));
        Ok(ids)
    }
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Add { title, fields } => {
                let store = &writing()?.store;
                say!("{}", store.add_task(fields.edit(store, Some(title))?)?);
            }
            Self::Edit { id, title, fields } => {
                let store = &writing()?.store;
                store.edit_task(id, fields.edit(store, title)?)?;
                say!("{id} {}", show::task_line(&store.task(id)?));
            }
            Self::Tasks { all, status, label, json } => {
                let mut tasks = reading()?.store.task_page(&Filter { status, label, offset: 0 }, u32::MAX)?;
                let total = tasks.len();
                tasks.retain(|task| all || json.json || status.is_some() || !task.status.is_closed());
                json.or(&tasks, |tasks| {
                    terminal::table(
                        tasks.iter().map(|task| [task.id.to_string(), task.status.to_string(), show::task_line(task)]),
                        Some(1),
                    );
                    match total - tasks.len() {
                        0 if total == 0 => {
                            say!("No tasks. `nightloop add TITLE` or `nightloop import FILE` adds some.")
                        }
                        0 => {}
                        closed => say!("{closed} done or skipped; --all lists them."),
                    }
                })?;
            }
            Self::Show { id, json } => json.or(&morning::story(&reading()?, id)?, |story| show::task(story).print())?,
            Self::Retry(ids) => {
                let project = writing()?;
                let ids = project.store.select(&Selection::parse(&ids.ids)?)?;
                say!("Queued {}.", text::few(&morning::retry(&project, &ids)?, 20));
            }
            Self::Skip(ids) => {
                for id in
                    ids.each("Skipped", |store, id| store.close_task(id, Status::Skipped, None))?.into_iter().take(10)
                {
                    let later = reading()?.store.dependents(id)?;
                    if !later.is_empty() {
                        say!("{} no longer wait for {id}; skip them too if they need it.", text::few(&later, 10));
                    }
                }
            }
            Self::Done(ids) => drop(ids.each("Done:", |store, id| store.close_task(id, Status::Done, None))?),
            Self::Delete(ids) => drop(ids.each("Deleted", Store::delete_task)?),
            Self::Timer(Timer::Start { id }) => {
                writing()?.store.start_timer(id)?;
                say!("Timing {id}. Runs leave it alone until `nightloop timer stop`.");
            }
            Self::Timer(Timer::Stop { id }) => {
                let store = &writing()?.store;
                let claimed: Vec<_> =
                    store.claimed_tasks()?.into_iter().filter(|task| id.is_none_or(|id| id == task.id)).collect();
                if claimed.is_empty() {
                    return Err(problem("no such timer is running", "`nightloop timer start ID` starts one"));
                }
                for task in claimed {
                    let spent = store.stop_timer(task.id)?.unwrap_or_default();
                    let estimate = task
                        .estimate()
                        .map(|estimate| format!(", against an estimate of {estimate}"))
                        .unwrap_or_default();
                    say!("{}: {spent}; {} in all{estimate}.", task.id, store.task(task.id)?.actual_minutes);
                }
            }
        }
        Ok(())
    }
}
