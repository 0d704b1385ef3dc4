//! Runs, their sessions and the quota that they saw.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{RunId, Store, TaskId, Time, Usd, problem};

/// How long passes, news and the bookkeeping of silent conversations are kept.
const KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

/// A command that a tree must pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gate {
    pub name: String,
    pub command: String,
    /// Where it runs, if not at the root.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub folder: String,
}

impl Gate {
    /// One that runs at the root.
    pub fn new(name: impl Into<String>, command: impl Into<String>) -> Self {
        Self { name: name.into(), command: command.into(), folder: String::new() }
    }
}

impl std::fmt::Display for Gate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.folder.as_str() {
            "" => write!(f, "{} (`{}`)", self.name, self.command),
            folder => write!(f, "{} (`{}` in {folder})", self.name, self.command),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub id: RunId,
    pub started: Time,
    pub ended: Option<Time>,
    pub branch: String,
    pub slots: u32,
    pub gates: Vec<Gate>,
    /// The `--test` that it was given.
    pub test: Option<String>,
    /// Whether a key pays by the token, rather than a subscription.
    pub metered: bool,
    /// While it runs, what it is waiting for; afterwards, why it ended early.
    pub remark: Option<String>,
    /// The selected tasks that did not land, each with the reason.
    pub unfinished: Vec<(TaskId, String)>,
}
json_column!(Run);

/// The handoff with which a session closes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionRecord {
    pub number: u32,
    pub tasks: Vec<TaskId>,
    pub landed: Vec<String>,
    pub decisions: Vec<String>,
    pub blockers: Vec<String>,
    pub next: Vec<String>,
}
json_column!(SessionRecord);

/// The used share of each window, from 0 to 1.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct QuotaSample {
    pub at: Time,
    pub five_hour: Option<f64>,
    pub week: Option<f64>,
}

impl Store {
    pub fn begin_run(&self, run: &mut Run) -> Result<()> {
        self.atomically(|| {
            let before = Time::now() - KEPT;
            self.execute("DELETE FROM passes WHERE at < ?", [before])?;
            self.execute("DELETE FROM news WHERE at < ?", [before])?;
            self.execute("DELETE FROM conversations WHERE seen < ? AND saved IS NULL AND name IS NULL", [before])?;
            run.id = RunId(self.insert("INSERT INTO runs (run) VALUES ('{}')", [])?);
            self.save_run(run)
        })
    }

    pub fn save_run(&self, run: &Run) -> Result<()> {
        self.execute("UPDATE runs SET run = ? WHERE id = ?", (run, run.id)).map(drop)
    }

    pub fn run(&self, id: RunId) -> Result<Run> {
        let found = self.value("SELECT run FROM runs WHERE id = ?", [id])?;
        found.ok_or_else(|| problem(format!("there is no run {id}"), "`nightloop report --list` lists them"))
    }

    /// Newest first.
    pub fn runs(&self, most: u32) -> Result<Vec<Run>> {
        self.values("SELECT run FROM runs ORDER BY id DESC LIMIT ?", [most])
    }

    pub fn last_run(&self) -> Result<Option<Run>> {
        Ok(self.runs(1)?.pop())
    }

    /// The last run, for a command that needs one.
    pub fn some_last_run(&self) -> Result<Run> {
        self.last_run()?.ok_or_else(|| problem("there has been no run yet", "`nightloop run` starts one"))
    }

    /// How many tasks a run landed, and what it cost.
    pub fn run_totals(&self, run: RunId) -> Result<(usize, Usd)> {
        let landed: Option<u32> =
            self.value("SELECT count(*) FROM landings WHERE run = ? AND +state != 'pending'", [run])?;
        let cost = self.value("SELECT total(cost) FROM jobs WHERE run = ?", [run])?;
        Ok((landed.unwrap_or_default() as usize, cost.unwrap_or_default()))
    }

    /// Writes the handoff of a session whose last task has ended.
    pub fn close_session(&self, run: RunId, number: u32, tasks: &[TaskId]) -> Result<SessionRecord> {
        let mut record = SessionRecord { number, tasks: tasks.to_vec(), ..SessionRecord::default() };
        for task in tasks.iter().filter_map(|id| self.task(*id).ok()) {
            match self.landing_of(task.id)?.filter(|landing| landing.run == run) {
                Some(landing) => {
                    record.landed.push(format!("{} {}: {}", task.id, task.spec.title, landing.summary));
                    record.decisions.extend(self.decisions_of(task.id)?.iter().map(|decision| decision.line()));
                }
                None => {
                    let reason = crate::text::line(task.reason.as_deref().unwrap_or("waits for another task"), 300);
                    record.blockers.push(format!("{} {} ({}): {reason}", task.id, task.spec.title, task.status));
                }
            }
        }
        record.next = self.ready_tasks(3)?.iter().map(|task| format!("{} {}", task.id, task.spec.title)).collect();
        self.execute("REPLACE INTO sessions VALUES (?, ?, ?)", (run, number, &record))?;
        Ok(record)
    }

    pub fn sessions(&self, run: RunId) -> Result<Vec<SessionRecord>> {
        self.values("SELECT handoff FROM sessions WHERE run = ? ORDER BY number", [run])
    }

    pub fn record_quota(&self, run: RunId, sample: QuotaSample) -> Result<()> {
        self.execute("REPLACE INTO quota VALUES (?, ?, ?, ?)", (run, sample.at, sample.five_hour, sample.week))
            .map(drop)
    }

    pub fn quota_samples(&self, run: RunId) -> Result<Vec<QuotaSample>> {
        self.rows("SELECT at, five_hour, week FROM quota WHERE run = ? ORDER BY at", [run], |row| {
            Ok(QuotaSample { at: row.get(0)?, five_hour: row.get(1)?, week: row.get(2)? })
        })
    }
}
