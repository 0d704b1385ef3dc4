//! Each piece of work that a run started: the timeline, the costs and the pace are all read from here.

use anyhow::Result;
use rusqlite::{Params, Row};
use serde::{Serialize, de::DeserializeOwned};

use crate::{JobId, RunId, Store, TaskId, Time, Usd};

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

    /// What a job is about.
    pub fn job_title(&self, job: &JobRecord) -> Result<String> {
        Ok(match (job.task, job.kind) {
            (Some(task), _) => self.task(task)?.spec.title,
            (None, JobKind::Plan) => "the queue".into(),
            (None, JobKind::Land) => "the last changes together".into(),
            (None, _) => "the session as a whole".into(),
        })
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
}
