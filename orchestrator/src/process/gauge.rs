//! Measures whether the machine has room for one more gate.

use std::time::{Duration, Instant};

use sysinfo::{MINIMUM_CPU_UPDATE_INTERVAL, System};

use super::machine::cores;
use crate::schedule::Load;

/// Readings in the course of one gate, so that a quiet phase of it adds few places.
const READINGS: u32 = 20;
const LONGEST_PERIOD: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Gauge {
    system: System,
    /// Since when gates have run without a break, or since the last reading.
    since: Option<Instant>,
}

impl Gauge {
    /// `gates` are running now, and one takes about `gate_time`.
    pub fn read(&mut self, gates: usize, gate_time: Duration) -> Option<Load> {
        let period = (gate_time / READINGS).clamp(MINIMUM_CPU_UPDATE_INTERVAL, LONGEST_PERIOD);
        if gates < 2 {
            self.since = None;
            return None;
        }
        if self.since.is_some_and(|since| since.elapsed() < period) {
            return None;
        }
        self.system.refresh_cpu_usage();
        self.since.replace(Instant::now())?;
        self.system.refresh_memory();
        // A container sees all of its host's cores, but may use only some.
        let busy_cores = f64::from(self.system.global_cpu_usage()) / 100.0 * self.system.cpus().len() as f64;
        let free_memory = self.system.available_memory() as f64 / self.system.total_memory() as f64;
        load(gates, busy_cores / f64::from(cores()), free_memory)
    }
}

/// `busy` and `free_memory` are shares of the whole. All load is put down to the gates, which errs towards fewer.
fn load(gates: usize, busy: f64, free_memory: f64) -> Option<Load> {
    let with_one_more = busy * (gates + 1) as f64 / gates as f64;
    if busy > 0.9 || free_memory < 0.1 {
        return Some(Load::Heavy);
    }
    (with_one_more <= 0.75 && free_memory >= 0.3).then_some(Load::Light)
}

#[test]
fn a_place_is_added_only_if_both_cores_and_memory_have_room() {
    assert_eq!(load(2, 0.4, 0.6), Some(Load::Light));
    assert_eq!([load(2, 0.6, 0.6), load(2, 0.1, 0.2)], [None, None]);
    assert_eq!(load(6, 0.6, 0.6), Some(Load::Light));
    assert_eq!([load(4, 0.95, 0.6), load(4, 0.1, 0.05)], [Some(Load::Heavy); 2]);
}
