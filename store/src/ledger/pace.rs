//! How long tasks take in this project, and what they cost.

use anyhow::Result;
use serde::Serialize;

use crate::{Minutes, Store, Usd};

const GATE_TIME: &str = "gate time";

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

/// One landed task. Times are in minutes.
struct Sample {
    estimate: Option<f64>,
    develop: f64,
    review: f64,
    gate: f64,
    gate_place: u32,
    develop_cost: f64,
    review_cost: f64,
}

impl Store {
    /// How long the gates took on the base, which stands for their time until a task has landed.
    pub fn record_gate_time(&self, took: Minutes) -> Result<()> {
        self.set_fact(GATE_TIME, &took)
    }

    /// Learns from the last fifty tasks that landed. Medians keep one runaway from skewing the rest.
    pub fn pace(&self) -> Result<Pace> {
        let tasks = self.rows(
            "SELECT coalesce(spec ->> 'estimate_minutes', guess ->> 'estimate_minutes'),
                total((ended - started) * (kind = 'develop')) / 6e4, total((ended - started) * (kind = 'review')) / 6e4,
                coalesce(max((ended - started) * (kind = 'test')), 0) / 6e4, max(lane * (kind = 'test')),
                total(cost * (kind = 'develop')), total(cost * (kind != 'develop'))
             FROM jobs JOIN tasks ON tasks.id = task
             WHERE task IN (SELECT task FROM landings ORDER BY rowid DESC LIMIT 50) AND status = 'done' GROUP BY task",
            [],
            |row| {
                let (estimate, develop, review, gate, gate_place, develop_cost, review_cost) = row.try_into()?;
                Ok(Sample { estimate, develop, review, gate, gate_place, develop_cost, review_cost })
            },
        )?;
        let median = |value: fn(&Sample) -> Option<f64>| {
            let mut values: Vec<f64> = tasks.iter().filter_map(value).collect();
            values.sort_by(f64::total_cmp);
            values.get(values.len() / 2).copied()
        };
        let mean = |cost: fn(&Sample) -> f64| {
            (!tasks.is_empty()).then(|| Usd(tasks.iter().map(cost).sum::<f64>() / tasks.len() as f64))
        };
        let guess = Pace::default();
        Ok(Pace {
            factor: median(|task| Some(task.develop / task.estimate.filter(|minutes| *minutes > 0.0)?))
                .unwrap_or(guess.factor),
            unestimated: median(|task| Some(task.develop)).map_or(guess.unestimated, Minutes),
            review: median(|task| Some(task.review)).map_or(guess.review, Minutes),
            gate: median(|task| Some(task.gate)).map(Minutes).or(self.fact(GATE_TIME)?).unwrap_or(guess.gate),
            gate_places: tasks.iter().map(|task| task.gate_place + 1).fold(guess.gate_places, u32::max),
            develop_cost: mean(|task| task.develop_cost).unwrap_or(guess.develop_cost),
            review_cost: mean(|task| task.review_cost).unwrap_or(guess.review_cost),
            measured: tasks.len(),
        })
    }
}
