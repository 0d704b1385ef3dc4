//! The figures of docs/performance.md. `cargo bench --bench speed -- NAME` runs one part, and `SEED`
//! names the first seed.

#[path = "../../tests/support/mod.rs"]
mod support;

mod footprint;
mod interfaces;
mod night;
mod overhead;
mod workload;

use std::time::Instant;

fn main() {
    let parts: [(&str, fn()); 8] = [
        ("schedule", night::simulated),
        ("night", || night::real(workload::GATES[0])),
        ("slow", || night::real(workload::GATES[1])),
        ("sixteen", night::sixteen),
        ("memory", overhead::memory),
        ("overhead", overhead::per_task),
        ("interfaces", interfaces::all),
        ("footprint", footprint::against_history),
    ];
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, part) in
        parts.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
    {
        println!("\n## {name}\n");
        part();
    }
}

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}
