//! Starting a run, and watching or steering one from another terminal.

use std::path::Path;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use orchestrator::plan::{Scope, forecast};
use orchestrator::run::{self, Lock, Options, control};
use orchestrator::{Project, block_on, morning};
use store::queue::{Profile, Selection};
use store::{Minutes, TaskId, Time, Usd};

use super::progress::{Notes, Progress};
use super::{Json, backlog, reading, writing};
use crate::show;

#[derive(Subcommand)]
pub enum Command {
    /// Work through the queue; exits 0 if all landed, 1 if not, 2 if it could not start
    Run {
        #[command(flatten)]
        what: What,
        #[command(flatten)]
        base: Base,
        /// Per cent of the week's quota to use in a day [default: 25]
        #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
        quota: Option<f64>,
        /// Go to the background after the preflight, and outlive this terminal
        #[arg(long)]
        detach: bool,
    },
    /// Show the sessions that `run` would form, why each task waits, and the forecast
    Plan {
        #[command(flatten)]
        what: What,
        #[command(flatten)]
        json: Json,
    },
    /// Check the set-up as a run would, and start nothing
    Doctor {
        #[command(flatten)]
        base: Base,
        #[command(flatten)]
        json: Json,
    },
    /// Show what the live run is doing, or how the last one ended
    Status {
        #[command(flatten)]
        json: Json,
    },
    /// Show what a task's agents and gates printed; with no task, the last run's steps
    Logs {
        /// The task
        id: Option<TaskId>,
        /// Keep printing while the run is live
        #[arg(short, long)]
        follow: bool,
        #[command(flatten)]
        json: Json,
    },
    /// Let running agents finish, and start no more
    Pause,
    /// Carry on after `pause`
    Resume,
    /// End the live run, with all work saved
    Stop,
    /// Remove worktrees, caches and old logs; never unsaved work
    Clean,
}

#[derive(Args)]
pub struct What {
    /// A backlog to import first (`-` for standard input), or tasks: t3, t1,t4, t5-t9, t5-
    #[arg(value_name = "FILE | IDS")]
    targets: Vec<String>,
    /// Agents at once [default: 3]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=32))]
    jobs: Option<u32>,
    /// Only tasks with this label, and their prerequisites
    #[arg(long)]
    label: Option<String>,
    /// express (tests only), standard (tests and review) or full (also a tester and a session review)
    #[arg(long)]
    profile: Option<Profile>,
    /// Spend at most this many dollars [default: 20 on a metered key]
    #[arg(long, value_name = "USD")]
    budget: Option<Usd>,
    /// End by this local time, such as 07:00
    #[arg(long, value_name = "TIME", value_parser = parse_until)]
    until: Option<Time>,
    /// End after this long, such as 48h
    #[arg(long = "for", value_name = "DURATION")]
    lasting: Option<Minutes>,
    /// Wait for new tasks when the queue is empty, and keep to the schedule's windows
    #[arg(long)]
    watch: bool,
}

#[derive(Args)]
pub struct Base {
    /// The one gate, in place of all detected or configured ones; it runs in the folder that you are in
    #[arg(long, value_name = "CMD", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    test: Option<String>,
    /// If the base is red or conflicts, make mending it the first task
    #[arg(long)]
    repair: bool,
}

pub fn parse_until(text: &str) -> Result<Time, String> {
    let (now, typed) = (jiff::Zoned::now(), text.replace(' ', ""));
    let clock =
        ["%H:%M", "%I:%M%p", "%I%p"].into_iter().find_map(|format| jiff::civil::Time::strptime(format, &typed).ok());
    let next = |clock| {
        let today = now.with().time(clock).build().ok()?;
        if today > now { Some(today) } else { now.tomorrow().ok()?.with().time(clock).build().ok() }
    };
    let time = clock
        .or(text.parse().ok().filter(|_| !text.contains('-')))
        .and_then(next)
        .map(|time| time.timestamp().into())
        .or(text.parse().ok());
    time.filter(|time| *time > Time::now())
        .ok_or_else(|| "give a time to come, such as 07:00 or \"2030-01-31 07:00\"".into())
}

fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.trim_end_matches('%').parse().ok().filter(|percent| (1.0..=100.0).contains(percent));
    percent.ok_or_else(|| "give a percentage from 1 to 100, such as 40".into())
}

/// A word such as `T001` counts too, so that it is refused as an id and not as a missing file.
fn names_tasks(word: &str) -> bool {
    let numbered = word.strip_prefix(['t', 'T']).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    (numbered || Selection::parse(&[word.into()]).is_ok()) && !Path::new(word).exists()
}

impl What {
    /// Imports the backlogs among the targets, and selects the tasks among them.
    fn options(&self, project: &Project, quiet: bool) -> Result<Options> {
        let (ids, files): (Vec<&String>, Vec<&String>) = self.targets.iter().partition(|word| names_tasks(word));
        for file in files {
            let import = backlog::import(project, Path::new(file))?;
            if !quiet {
                backlog::describe(&import, false);
            }
        }
        let ids = Selection::parse(&ids.into_iter().cloned().collect::<Vec<_>>())?;
        project.store.select(&ids)?;
        let scope =
            Scope { ids, label: self.label.clone(), profile: self.profile.or(Some(project.settings()?.profile)) };
        Ok(Options {
            scope,
            jobs: self.jobs,
            budget: self.budget,
            until: self.until,
            lasting: self.lasting,
            watch: self.watch,
            ..Options::default()
        })
    }
}

impl Command {
    pub fn run(self) -> Result<i32> {
        match self {
            Self::Run { what, base: Base { test, repair }, quota, detach } => {
                let project = writing()?;
                if std::env::var_os(control::DETACHED).is_some() {
                    control::leave_terminal()?;
                } else if detach {
                    return leave_running(&project, what.targets.iter().any(|target| target == "-"));
                }
                let test = test.map(|command| project.repo.typed_gate(command));
                return start(project.clone(), Options { test, repair, quota, ..what.options(&project, false)? });
            }
            Self::Plan { what, json } => {
                let project = reading()?;
                let plan = || block_on(forecast(&project, &what.options(&project, json.json)?));
                let imports = !what.targets.iter().all(|word| names_tasks(word));
                let forecast = if imports { project.store.tentatively(plan) } else { plan() }?;
                json.or(&forecast, |forecast| show::plan(forecast, 200).print())?;
            }
            Self::Doctor { base: Base { test, repair }, json } => {
                let test = test.map(|command| reading().map(|project| project.repo.typed_gate(command))).transpose()?;
                return doctor(&Options { test, repair, ..Options::default() }, json);
            }
            Self::Status { json } => json.or(&morning::status(&reading()?)?, |status| show::status(status).print())?,
            Self::Logs { id, follow, json } => logs(&reading()?, id, follow, json)?,
            Self::Pause => say!("{}", block_on(control::pause(&reading()?, true))?),
            Self::Resume => say!("{}", block_on(control::pause(&reading()?, false))?),
            Self::Stop => say!("{}", block_on(control::stop(writing()?))?),
            Self::Clean => say!("{}", block_on(run::clean(writing()?))?),
        }
        Ok(0)
    }
}

/// Runs in this terminal, and sums up.
pub(super) fn start(project: Rc<Project>, options: Options) -> Result<i32> {
    let progress = Rc::new(Progress::new());
    let summary = block_on(run::run(project.clone(), options, progress.clone()));
    progress.finish();
    let summary = summary?;
    if let Some(run) = summary.run {
        say!("");
        match morning::report(&project, Some(run.id)) {
            // On a full disk the store may not have heard how the run ended.
            Ok(report) => show::report(&morning::Report { run, live: false, ..report }, true).print(),
            Err(error) => crate::terminal::fail(&error.context(run.remark.unwrap_or_default())),
        }
    }
    Ok(i32::from(!summary.complete))
}

fn doctor(options: &Options, json: Json) -> Result<i32> {
    if !json.json {
        let progress = Rc::new(Progress::new());
        let checked = block_on(run::doctor(writing()?, options, progress.clone()));
        progress.finish();
        checked?;
        say!("All is well: a run can start.");
        return Ok(0);
    }
    let notes = Rc::new(Notes::default());
    let problem = block_on(run::doctor(writing()?, options, notes.clone())).err().map(|error| format!("{error:#}"));
    crate::terminal::print_json(&serde_json::json!({"ok": problem.is_none(), "notes": notes.0, "problem": problem}))?;
    Ok(if problem.is_none() { 0 } else { 2 })
}

fn leave_running(project: &Project, reads_input: bool) -> Result<i32> {
    let input = if reads_input { Stdio::inherit() } else { Stdio::null() };
    let ended =
        control::detach(project, &std::env::args_os().skip(1).collect::<Vec<_>>(), input, &mut std::io::stdout())?;
    if ended != Some(2) && crate::terminal::is_attended() {
        block_on(run::ask_questions(project, &Scope::default(), &Progress::new()))?;
        if !Lock::is_held(project) {
            say!(
                "The run has already ended. `nightloop report` shows how; `nightloop run` takes up what you have answered."
            );
            return Ok(ended.unwrap_or(0));
        }
    }
    if ended.is_none() {
        say!(
            "The run goes on in the background. Watch it with `nightloop status`, `nightloop logs -f` or `nightloop ui`; `nightloop stop` ends it."
        );
    }
    Ok(ended.unwrap_or(0))
}

fn logs(project: &Project, task: Option<TaskId>, follow: bool, json: Json) -> Result<()> {
    let store = &project.store;
    let jobs = || match task {
        Some(id) => store.task(id).and_then(|_| store.jobs_of(id)),
        None => store.jobs_in(store.some_last_run()?.id),
    };
    if json.json {
        let with_log = |job: store::ledger::JobRecord| serde_json::json!({"log": task.map(|_| morning::log_of(project, job.id, 0).0), "job": job});
        return crate::terminal::print_json(&jobs()?.into_iter().map(with_log).collect::<Vec<_>>());
    }
    // For each job, how much of its log has been shown, and whether its end has.
    let mut shown = std::collections::HashMap::new();
    loop {
        let live = follow && Lock::is_held(project);
        for job in jobs()? {
            let (offset, over) = shown.entry(job.id).or_insert_with(|| {
                if task.is_some() {
                    say!("--- {}, round {}, {}", job.kind, job.round, job.started);
                }
                (0, false)
            });
            if task.is_some() && !*over {
                let (text, end) = morning::log_of(project, job.id, std::mem::replace(offset, 0));
                *offset = end;
                text.lines().for_each(|line| say!("{line}"));
            }
            if job.ended.is_some() && !std::mem::replace(over, true) {
                let title = job.task.map(|id| store.task(id)).transpose()?.map(|task| task.spec.title);
                crate::terminal::print(&super::progress::step(&job, &title.unwrap_or_default()));
            }
        }
        if !live || task.is_some_and(|id| store.task(id).is_ok_and(|task| !task.status.is_runnable())) {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(250));
    }
}
