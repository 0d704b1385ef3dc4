//! Shows a run: a live line for each job on a terminal, and plain lines anywhere.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::Pin;
use std::time::Duration;

use console::{style, truncate_str};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use orchestrator::run::{Notice, Watcher};
use store::ledger::{JobKind, JobRecord};
use store::{JobId, Minutes};

use crate::terminal::{self, tame, tint};

/// How long a question waits before its task is blocked and the run goes on.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Progress {
    bars: MultiProgress,
    jobs: RefCell<HashMap<JobId, ProgressBar>>,
    tally: RefCell<Option<ProgressBar>>,
    /// What the preflight is running.
    trial: RefCell<Option<ProgressBar>>,
}

/// A job's start or end, as a line.
pub fn step(job: &JobRecord, title: &str) -> String {
    let (ended, task) = (job.ended.unwrap_or(job.started), job.task.map(String::from).unwrap_or_default());
    let round = (job.round > 1).then(|| format!("round {}", job.round));
    let time = job.ended.map(|ended| Minutes::from(ended.since(job.started)).to_string());
    let facts = store::text::list(
        [round, time, (job.cost_usd.0 > 0.0).then(|| job.cost_usd.to_string())].into_iter().flatten(),
    );
    let (clock, result) = (ended.local().strftime("%H:%M:%S").to_string(), format!("{:17}", job.result));
    format!(
        "{} {task:4} {:7} {} {}  {}",
        style(clock).dim(),
        job.kind,
        tint(&result),
        truncate_str(&tame(title), 60, "…"),
        style(facts).dim()
    )
    .trim_end()
    .into()
}

impl Progress {
    pub fn new() -> Self {
        Self {
            bars: MultiProgress::with_draw_target(ProgressDrawTarget::stdout()),
            jobs: RefCell::default(),
            tally: RefCell::default(),
            trial: RefCell::default(),
        }
    }

    /// Leaves a line for the command that the preflight has finished, with the time that it took.
    fn end_trial(&self) {
        if let Some(bar) = self.trial.take() {
            bar.finish_and_clear();
            self.bars.remove(&bar);
            self.print(&format!("Tried {}  {}", bar.prefix(), style(Minutes::from(bar.elapsed())).dim()));
        }
    }

    pub fn finish(&self) {
        self.end_trial();
        self.jobs.take().into_values().chain(self.tally.take()).for_each(|bar| bar.finish_and_clear());
    }

    fn print(&self, line: &str) {
        self.bars.suspend(|| terminal::print(line));
    }

    fn bar(template: &str) -> ProgressBar {
        ProgressBar::new(0).with_style(
            ProgressStyle::with_template(template)
                .unwrap_or_else(|_| ProgressStyle::default_spinner())
                .progress_chars("━━─"),
        )
    }
}

impl Watcher for Progress {
    fn notice(&self, notice: Notice) {
        if !matches!(notice, Notice::Printed(_)) {
            self.end_trial();
        }
        match notice {
            Notice::Trying(command) if self.bars.is_hidden() => self.print(&format!("Trying {}", tame(command))),
            Notice::Trying(command) => {
                let bar =
                    Self::bar("{spinner:.cyan} {elapsed:>3} {prefix:!70} {wide_msg:.dim}").with_prefix(tame(command));
                let bar = self.bars.add(bar);
                bar.enable_steady_tick(Duration::from_millis(150));
                self.trial.replace(Some(bar));
            }
            Notice::Printed(line) => {
                if let Some(bar) = self.trial.borrow().as_ref().filter(|_| !line.trim().is_empty()) {
                    bar.set_message(store::text::line(&tame(line), 200));
                }
            }
            Notice::Info(text) => self.print(&tame(text)),
            Notice::Warning(text) => self.print(&format!("{} {}", style("warning:").yellow(), tame(text))),
            Notice::Question(id, text) => {
                self.print(&format!("{} {}\n  $ nightloop answer {id} \"…\"", style("question:").yellow(), tame(text)))
            }
            Notice::Started(job, title) if self.bars.is_hidden() => {
                if job.kind == JobKind::Develop {
                    self.print(&step(&JobRecord { result: "started".into(), ..job.clone() }, title));
                }
            }
            Notice::Started(job, title) => {
                let task = job.task.map(String::from).unwrap_or_default();
                let title = console::pad_str(&tame(title), 28, console::Alignment::Left, Some("…")).into_owned();
                let bar = Self::bar("{spinner:.cyan} {prefix} {elapsed:>3} {wide_msg:.dim}")
                    .with_prefix(format!("{task:4} {:7} round {} {title}", job.kind, job.round));
                let bar = self.bars.insert_from_back(usize::from(self.tally.borrow().is_some()), bar);
                bar.enable_steady_tick(Duration::from_millis(150));
                self.jobs.borrow_mut().insert(job.id, bar);
            }
            Notice::Doing(job, action, cost) => {
                let cost = if cost.0 > 0.0 { format!("{cost} ") } else { String::new() };
                if let Some(bar) = self.jobs.borrow().get(&job) {
                    bar.set_message(format!("{cost}{}", tame(action)));
                }
            }
            Notice::Ended(job, title) => {
                if let Some(bar) = self.jobs.borrow_mut().remove(&job.id) {
                    bar.finish_and_clear();
                    self.bars.remove(&bar);
                }
                self.print(&step(job, title));
            }
            Notice::Tally { landed, of, usage } => {
                let mut tally = self.tally.borrow_mut();
                let bar = tally.get_or_insert_with(|| {
                    self.bars.add(Self::bar("{bar:24.green/dim} {pos} of {len} landed; {wide_msg}"))
                });
                bar.set_length(of as u64);
                bar.set_position(landed as u64);
                bar.set_message(usage.to_owned());
            }
        }
    }

    fn ask(&self, question: &str) -> Pin<Box<dyn Future<Output = Option<String>> + '_>> {
        let question =
            format!("\n{question}\nYour answer (Enter or \"no\" leaves it blocked, as do two minutes of silence):");
        let answer = terminal::is_attended().then(|| tokio::task::spawn_blocking(move || terminal::prompt(&question)));
        Box::pin(async move { tokio::time::timeout(PATIENCE, answer?).await.ok()?.ok()? })
    }
}

/// Keeps what is said instead of showing it.
#[derive(Default)]
pub struct Notes(pub RefCell<Vec<String>>);

impl Watcher for Notes {
    fn notice(&self, notice: Notice) {
        if let Notice::Info(text) | Notice::Warning(text) = notice {
            self.0.borrow_mut().push(text.into());
        }
    }
}
