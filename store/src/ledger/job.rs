//! Each piece of work that a run started: the timeline, the costs and the pace are all read from here.

use anyhow::Result;
use rusqlite::{Params, Row};
use serde::{Serialize, de::DeserializeOwned};

use crate::{JobId, Minutes, RunId, Store, TaskId, Time, Usd};

const GATE_TIME: &str = "gate time";

word_enum!(JobKind {
    Plan = "plan",
    Develop = "develop",
    Test = "test",
    /// The tester agent tries to break the change.
    Probe = "probe",
    Review = "review",
    Land = "land",
    /// The review of a whole session.
    Audit = "audit",
});

impl JobKind {
    pub fn needs_model(self) -> bool {
        !matches!(self, Self::Test | Self::Land)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct JobRecord {
    pub id: JobId,
    pub run: RunId,
    pub task: Option<TaskId>,
    pub kind: JobKind,
    pub round: u32,
    /// Its agent slot or gate place, from 0.
    pub lane: u32,
    pub started: Time,
    pub ended: Option<Time>,
    pub cost_usd: Usd,
    /// A word or two: while it runs the current action, afterwards how it ended.
    pub result: String,
    /// The summary, the findings or the test output.
    pub detail: String,
}

/// What this project's finished tasks say about the next ones.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Pace {
    /// A developer agent's time for each minute of a person's estimate.
    pub factor: f64,
    /// The same for a task with no estimate.
    pub unestimated: Minutes,
    pub review: Minutes,
    pub gate: Minutes,
    /// The most gates that ran at once.
    pub gate_places: u32,
    pub develop_cost: Usd,
    pub review_cost: Usd,
    /// How many landed tasks the figures come from; with none, they are guesses.
    pub measured: usize,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            factor: 0.2,
            unestimated: Minutes(10.0),
            review: Minutes(2.0),
            gate: Minutes(1.0),
            gate_places: 1,
            develop_cost: Usd(1.0),
            review_cost: Usd(0.25),
            measured: 0,
        }
    }
}

impl Pace {
    pub fn agent_time(&self, estimate: Option<Minutes>) -> Minutes {
        estimate.map_or(self.unestimated, |minutes| Minutes(minutes.0 * self.factor))
    }
}

fn job(row: &Row) -> rusqlite::Result<JobRecord> {
    let (id, run, task, kind, round, lane, started, ended, cost_usd, result, detail) = row.try_into()?;
    Ok(JobRecord { id, run, task, kind, round, lane, started, ended, cost_usd, result, detail })
}

impl Store {
    fn jobs_where(&self, clause: &str, params: impl Params) -> Result<Vec<JobRecord>> {
        let select = "SELECT id, run, task, kind, round, lane, started, ended, cost, result, detail FROM jobs";
        self.rows(&format!("{select} WHERE {clause} ORDER BY id"), params, job)
    }

    pub fn job(&self, id: JobId) -> Result<JobRecord> {
        self.jobs_where("id = ?", [id])?.pop().ok_or_else(|| anyhow::anyhow!("there is no job {id}"))
    }

    pub fn jobs_in(&self, run: RunId) -> Result<Vec<JobRecord>> {
        self.jobs_where("run = ?", [run])
    }

    pub fn jobs_of(&self, task: TaskId) -> Result<Vec<JobRecord>> {
        self.jobs_where("task = ?", [task])
    }

    pub fn open_jobs(&self) -> Result<Vec<JobRecord>> {
        self.jobs_where("ended IS NULL", [])
    }

    pub fn begin_job(&self, run: RunId, task: Option<TaskId>, kind: JobKind, round: u32, lane: u32) -> Result<JobId> {
        let sql = "INSERT INTO jobs (run, task, kind, round, lane, started) VALUES (?, ?, ?, ?, ?, ?)";
        self.insert(sql, (run, task, kind, round, lane, Time::now())).map(JobId)
    }

    pub fn update_job(&self, id: JobId, action: &str, cost: Usd) -> Result<()> {
        self.execute("UPDATE jobs SET result = ?, cost = ? WHERE id = ?", (action, cost, id)).map(drop)
    }

    /// Keeps an agent's answer from the moment it arrives, so that a crash cannot make anyone pay for it twice.
    pub fn keep_outcome(&self, id: JobId, outcome: &impl Serialize) -> Result<()> {
        self.execute("UPDATE jobs SET outcome = ? WHERE id = ?", (serde_json::to_string(outcome)?, id)).map(drop)
    }

    pub fn kept_outcome<T: DeserializeOwned>(&self, id: JobId) -> Result<Option<T>> {
        let json: Option<String> = self.value("SELECT outcome FROM jobs WHERE id = ? AND outcome IS NOT NULL", [id])?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    pub fn end_job(&self, id: JobId, ended: Time, result: &str, detail: &str) -> Result<()> {
        let sql = "UPDATE jobs SET ended = ?, result = ?, detail = ?, outcome = NULL WHERE id = ?";
        self.execute(sql, (ended, result, detail, id)).map(drop)
    }

    /// How long the gates took on the base, which stands for their time until a task has landed.
    pub fn record_gate_time(&self, took: Minutes) -> Result<()> {
        self.set_fact(GATE_TIME, &took)
    }

    /// Learns from the last fifty tasks that landed. Medians keep one runaway from skewing the rest.
    pub fn pace(&self) -> Result<Pace> {
        let tasks: Vec<(Option<f64>, f64, f64, f64, f64, f64, u32)> = self.rows(
            "SELECT coalesce(spec ->> 'estimate_minutes', guess ->> 'estimate_minutes'),
                total((ended - started) * (kind = 'develop')) / 6e4, total((ended - started) * (kind = 'review')) / 6e4,
                coalesce(max((ended - started) * (kind = 'test')), 0) / 6e4,
                total(cost * (kind = 'develop')), total(cost * (kind != 'develop')), max(lane * (kind = 'test'))
             FROM jobs JOIN tasks ON tasks.id = task
             WHERE task IN (SELECT task FROM landings ORDER BY rowid DESC LIMIT 50) AND status = 'done' GROUP BY task",
            [],
            |row| row.try_into(),
        )?;
        let median = |mut values: Vec<f64>| {
            values.sort_by(f64::total_cmp);
            values.get(values.len() / 2).copied()
        };
        let mean = |total: f64| (!tasks.is_empty()).then(|| Usd(total / tasks.len() as f64));
        let guess = Pace::default();
        let gate = self.fact(GATE_TIME)?.unwrap_or(guess.gate);
        let ratios = tasks.iter().filter_map(|task| Some(task.1 / task.0.filter(|estimate| *estimate > 0.0)?));
        Ok(Pace {
            factor: median(ratios.collect()).unwrap_or(guess.factor),
            unestimated: median(tasks.iter().map(|task| task.1).collect()).map_or(guess.unestimated, Minutes),
            review: median(tasks.iter().map(|task| task.2).collect()).map_or(guess.review, Minutes),
            gate: median(tasks.iter().map(|task| task.3).collect()).map_or(gate, Minutes),
            gate_places: tasks.iter().map(|task| task.6 + 1).fold(1, u32::max),
            develop_cost: mean(tasks.iter().map(|task| task.4).sum()).unwrap_or(guess.develop_cost),
            review_cost: mean(tasks.iter().map(|task| task.5).sum()).unwrap_or(guess.review_cost),
            measured: tasks.len(),
        })
    }
}
