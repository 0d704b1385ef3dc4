//! Work landed per hour: by the scheduler alone, and through the binary with a scripted agent.

use std::collections::HashSet;

use orchestrator::schedule::simulation::{Fate, World, simulate, success, verdict};
use orchestrator::schedule::{Entry, Job, Limits, Order, Outcome, Scheduler};
use serde_json::json;
use store::glob::Glob;
use store::ledger::Pace;
use store::{Minutes, TaskId, Time, Usd};

use crate::support::{GATE, Rig};
use crate::workload::{SHAPES, SLOTS, Workload};

const SEEDS: u64 = 200;
/// The seconds that stand for one minute of the night.
const MINUTE: f64 = 0.3;

struct Played<'a> {
    workload: &'a Workload,
    refused: HashSet<TaskId>,
}

impl World for Played<'_> {
    fn start(&mut self, _: Time, job: &Job) -> Fate {
        let (subject, gate) = (&job.order.subjects()[0], self.workload.gate);
        let (task, first) = (&self.workload.tasks[subject.task.0 as usize], subject.progress.round() == 1);
        let (minutes, outcome) = match job.order {
            Order::Develop(_) => (if first { task.develop } else { task.rework() }, success(job)),
            Order::Test(_) if first && task.red => {
                (gate, Outcome::SentBack(subject.task, prompts::Evidence::Red(String::new())))
            }
            Order::Test(_) | Order::Land(_) => (gate, success(job)),
            Order::Review(_) if task.refused && self.refused.insert(subject.task) => {
                (task.review(), verdict(prompts::Verdict::RequestChanges))
            }
            Order::Review(_) => (task.review(), success(job)),
            _ => (0.0, success(job)),
        };
        Fate { takes: Minutes(minutes).duration(), cost: Usd(0.0), outcome }
    }
}

/// Prints the geometric means over `seeds`, where `minutes` plays a workload.
fn table(seeds: u64, places: u32, minutes: impl Fn(&Workload) -> f64) {
    println!("| Workload | Times as fast as barriers | Above the bound |\n|---|---|---|");
    for shape in SHAPES {
        let (mut gain, mut slack) = (0.0, 0.0);
        for workload in (1..=seeds).map(|seed| Workload::new(shape, seed)) {
            let took = minutes(&workload);
            gain += (workload.with_barriers() / took).ln() / seeds as f64;
            slack += (took / workload.bound(places)).ln() / seeds as f64;
        }
        println!("| {} | {:.2} | {:.0}% |", shape.0, gain.exp(), (slack.exp() - 1.0) * 100.0);
    }
}

pub fn simulated() {
    for gate_places in [2, 4] {
        println!("{gate_places} gate places, {SEEDS} seeds:\n");
        table(SEEDS, gate_places, |workload| {
            let entry = |(place, task): (usize, &crate::workload::Task)| Entry {
                id: TaskId(place as u32),
                after: task.after.iter().map(|earlier| TaskId(*earlier as u32)).collect(),
                files: task.files.iter().map(|file| Glob::path(&format!("f{file}"))).collect(),
                estimate: Some(Minutes(5.0 * task.estimate)),
                ..Entry::default()
            };
            let (limits, pace) = (
                Limits { slots: SLOTS, gate_places, ..Limits::default() },
                Pace { gate: Minutes(workload.gate), ..Pace::default() },
            );
            let (scheduler, entries) = (
                Scheduler::new(limits, pace, Default::default(), Usd(0.0)),
                workload.tasks.iter().enumerate().map(entry).collect(),
            );
            let (end, early) = simulate(scheduler, entries, Time(0), &mut Played { workload, refused: HashSet::new() });
            assert_eq!(early, None);
            Minutes::from(end.since(Time(0))).0
        });
        println!();
    }
}

pub fn real() {
    table(1, orchestrator::settings::Settings::default().gate_places(), |workload| {
        let (mut script, mut tasks) = (String::new(), Vec::new());
        for (place, task) in workload.tasks.iter().enumerate() {
            let (id, [develop, rework, review]) =
                (place + 1, [task.develop, task.rework(), task.review()].map(|minutes| minutes * MINUTE));
            let (first, verdict) =
                (if task.red { "BROKEN" } else { "ok" }, if task.refused { "request_changes" } else { "approve" });
            script += &format!(
                "developer:t{id}:1) sleep {develop}; write {first}; finish ;; developer:t{id}:*) sleep {rework}; write $N; finish ;;\n"
            );
            script += &format!(
                "reviewer:t{id}:1) sleep {review}; judge {verdict} minor Hm ;; reviewer:t{id}:*) sleep {review} ;;\n"
            );
            let files: Vec<_> = task.files.iter().map(|file| format!("f{file}")).collect();
            tasks.push(json!({"key": place, "title": format!("Part {id}"), "after": task.after, "files": files, "estimate_minutes": 5.0 * task.estimate}));
        }
        let rig = Rig::new(&script);
        rig.commit(&[("check.sh", &format!("sleep {}\n{GATE}", workload.gate * MINUTE))]);
        rig.load(json!({"tasks": tasks}));
        crate::seconds(|| rig.run(0, &["-j", &SLOTS.to_string()])) / MINUTE
    });
}

pub fn sixteen() {
    let work = [1, 1, 2, 8, 1, 3, 1, 6, 2, 1, 1, 10, 1, 2, 4, 1];
    let script: String =
        (1..).zip(work).map(|(id, seconds)| format!("developer:t{id}:*) sleep {seconds} ;;\n")).collect();
    let rig = Rig::new(&script).tasks(&[""; 16]);
    (1..)
        .zip(work)
        .for_each(|(id, seconds)| drop(rig.ok(&["edit", &format!("t{id}"), "--estimate", &seconds.to_string()])));
    let (took, batches): (_, i32) =
        (crate::seconds(|| rig.run(0, &["-j", "4"])), work.chunks(4).filter_map(|batch| batch.iter().max()).sum());
    println!(
        "Sixteen tasks on four agents: {took:.1} s, {:.2} times as fast as batches of four at no overhead",
        f64::from(batches) / took
    );
}
