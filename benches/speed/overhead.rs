//! What nightloop itself takes, with agents that take nothing.

use crate::support::Rig;

/// The proportional set size of a process and of its descendants that are nightloop, in megabytes. Linux only.
pub fn megabytes(pid: u32) -> f64 {
    let read = |name: &str| std::fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default();
    let own = read("smaps_rollup")
        .lines()
        .find_map(|line| line.strip_prefix("Pss:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    let children: f64 = read(&format!("task/{pid}/children"))
        .split_whitespace()
        .filter_map(|child| child.parse().ok())
        .map(megabytes)
        .sum();
    own.filter(|_| read("comm").starts_with("nightloop")).unwrap_or(0.0) / 1024.0 + children
}

pub fn memory() {
    let rig = Rig::new("developer:*) sleep 0.5 ;;").tasks(&[""; 200]);
    let (mut run, mut peak) = (rig.start(&["-j", "8"]), 0.0_f64);
    crate::support::until("the run ends", || {
        peak = peak.max(megabytes(run.0.id()));
        run.0.try_wait().unwrap().is_some()
    });
    assert_eq!(rig.landed().len(), 200);
    println!("Peak with eight agents: {peak:.0} MB");
}

pub fn per_task() {
    for files in [100, 20_000] {
        let rig = Rig::new("");
        (0..files).for_each(|n| rig.write(&format!("lib/{}/{}/{n}.txt", n % 20, n % 1000), &format!("{n}\n")));
        rig.git("config gc.auto 0");
        rig.commit(&[]);
        let rig = rig.tasks(&[""; 8]);
        let cold = crate::seconds(|| rig.run(0, &["-j", "1"]));
        let rig = rig.tasks(&[""; 30]);
        let warm = crate::seconds(|| rig.run(0, &["-j", "1"])) / 30.0;
        println!(
            "{files} files: {warm:.3} s for each task with a warm pool; {cold:.1} s for the first eight, making the pool"
        );
    }
}
