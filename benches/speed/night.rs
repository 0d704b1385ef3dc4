//! Work landed per hour: by the scheduler alone, and through the binary with a scripted agent.

use std::collections::HashSet;

use orchestrator::schedule::simulation::{Fate, Passes, World, simulate, success, verdict};
use orchestrator::schedule::{Entry, Job, Limits, Order, Outcome, Scheduler, Subject};
use serde_json::json;
use store::glob::Glob;
use store::ledger::Pace;
use store::{Minutes, TaskId, Time, Usd};

use crate::support::{GATE, Rig};
use crate::workload::{GATES, Gate, SHAPES, SLOTS, Task, Workload};

/// The seconds that stand for one minute of the night.
const MINUTE: f64 = 0.3;

struct Played<'a> {
    workload: &'a Workload,
    refused: HashSet<TaskId>,
    passes: Passes,
}

impl World for Played<'_> {
    fn start(&mut self, _: Time, job: &Job) -> Fate {
        let gate = self.workload.gate.minutes;
        let task = |subject: &Subject| &self.workload.tasks[subject.task.0 as usize];
        let is_red = |subject: &Subject| task(subject).red && subject.progress.round() == 1;
        let (minutes, outcome) = match &job.order {
            Order::Develop(subject) if subject.progress.round() == 1 => (task(subject).develop, success(job)),
            Order::Develop(subject) => (task(subject).rework(), success(job)),
            Order::Test(group) if group.iter().any(is_red) => match &group[..] {
                [only] => (gate, Outcome::SentBack(only.task, prompts::Evidence::Red(String::new()))),
                _ => (gate, Outcome::RedBatch(String::new())),
            },
            // A rehearsal with a red change counts as green, but that change never lands, so nothing comes of it.
            Order::Test(_) | Order::Land(_) | Order::Rehearse(_) => {
                (self.passes.run(&job.order, Minutes(gate)).0, success(job))
            }
            Order::Review(subject) if task(subject).refused && self.refused.insert(subject.task) => {
                (task(subject).review(), verdict(prompts::Verdict::RequestChanges))
            }
            Order::Review(subject) => (task(subject).review(), success(job)),
            _ => (0.0, success(job)),
        };
        Fate { takes: Minutes(minutes).duration(), cost: Usd(0.0), outcome }
    }

    fn end(&mut self, _: Time, job: &Job, outcome: &Outcome) {
        if let Outcome::Moved(_) = outcome {
            self.passes.land(&job.order);
        }
    }
}

/// Prints geometric means over `seeds`, where `minutes` plays a workload.
fn table(gates: &[Gate], seeds: u64, minutes: impl Fn(&Workload) -> f64) {
    let first = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    let seeds = first..first + seeds;
    println!(
        "Times as fast as barriers, and how far above the bound, over {} seeds from {first}:\n",
        seeds.end - first
    );
    println!("| Gate | {} | All three |\n|---|---|---|---|---|", SHAPES.map(|shape| shape.name).join(" | "));
    let cell = |nights: &[(f64, f64)]| {
        let mean = |ratio: fn(&(f64, f64)) -> f64| {
            (nights.iter().map(ratio).map(f64::ln).sum::<f64>() / nights.len() as f64).exp()
        };
        format!("{:.2}, {:.0}%", mean(|night| night.0), (mean(|night| night.1) - 1.0) * 100.0)
    };
    let play = |workload: Workload| {
        let took = minutes(&workload);
        (workload.with_barriers() / took, took / workload.bound())
    };
    for &gate in gates {
        let shapes =
            SHAPES.map(|shape| seeds.clone().map(|seed| play(Workload::new(shape, gate, seed))).collect::<Vec<_>>());
        let cells: Vec<String> = shapes.iter().map(|nights| cell(nights)).collect();
        println!("| {} | {} | {} |", gate.name, cells.join(" | "), cell(&shapes.concat()));
    }
}

pub fn simulated() {
    table(&GATES, 200, |workload| {
        let entry = |(place, task): (usize, &Task)| Entry {
            id: TaskId(place as u32),
            after: task.after.iter().map(|earlier| TaskId(*earlier as u32)).collect(),
            files: task.files.iter().map(|file| Glob::path(&format!("f{file}"))).collect(),
            estimate: Some(Minutes(5.0 * task.estimate)),
            ..Entry::default()
        };
        let limits = Limits { slots: SLOTS, gate_places: workload.gate.places, ..Limits::default() };
        let pace = Pace { gate: Minutes(workload.gate.minutes), ..Pace::default() };
        let scheduler = Scheduler::new(limits, pace, Default::default(), Usd(0.0));
        let entries = workload.tasks.iter().enumerate().map(entry).collect();
        let mut world = Played { workload, refused: HashSet::new(), passes: Passes::default() };
        let (end, early) = simulate(scheduler, entries, Time(0), &mut world);
        assert_eq!(early, None);
        Minutes::from(end.since(Time(0))).0
    });
}

/// The scripted gate sleeps, so it leaves the cores idle.
pub fn real(gate: Gate) {
    table(&[gate], 3, |workload| {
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
        rig.commit(&[("check.sh", &format!("sleep {}\n{GATE}", workload.gate.minutes * MINUTE))]);
        rig.load(json!({"tasks": tasks}));
        rig.run(0, &["-j", &SLOTS.to_string()]);
        // From the end of the preflight, which the calculated times do not have either.
        rig.json(&["report"])["minutes"].as_f64().unwrap() * 60.0 / MINUTE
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
