//! The machine through the night: awake, and with room on its disk.

use std::ops::RangeInclusive;
use std::path::Path;
use std::process::{Child, Command, Stdio};

const MOST_GATES: u32 = 12;

/// Holds off sleep for as long as it lives. The inhibitor reads our pipe, so it also ends if we are killed.
pub struct Awake(Option<Child>);

impl Awake {
    pub fn hold() -> Self {
        let words: &[&str] = match cfg!(target_os = "macos") {
            true => &["caffeinate", "-is", "cat"],
            false => &["systemd-inhibit", "--what=sleep:idle", "--who=nightloop", "--why=Agents are working", "cat"],
        };
        Self(
            Command::new(words[0])
                .args(&words[1..])
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .ok(),
        )
    }

    /// What could still put the machine to sleep.
    pub fn warnings(&mut self) -> Vec<&'static str> {
        let (has_battery, on_battery) = battery();
        let holds = self.0.as_mut().is_some_and(|inhibitor| matches!(inhibitor.try_wait(), Ok(None)));
        let risks = [
            (
                std::env::var_os("WSL_DISTRO_NAME").is_some(),
                "Windows decides when this machine sleeps: turn sleep off there for the night",
            ),
            (on_battery, "this machine is on battery: plug it in"),
            (has_battery, "closing the lid puts this machine to sleep, which pauses the run"),
            (has_battery && !holds, "sleep could not be held off: turn it off for the night"),
        ];
        risks.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect()
    }
}

impl Drop for Awake {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.0.as_mut().map(Child::wait);
    }
}

/// Whether there is one, and whether the machine runs on it.
fn battery() -> (bool, bool) {
    if cfg!(target_os = "macos") {
        let printed =
            Command::new("pmset").args(["-g", "batt"]).output().map(|output| output.stdout).unwrap_or_default();
        let printed = String::from_utf8_lossy(&printed);
        return (printed.contains("InternalBattery"), printed.contains("'Battery Power'"));
    }
    let supplies = Path::new("/sys/class/power_supply").read_dir().into_iter().flatten().flatten();
    let batteries = supplies.filter(|supply| supply.file_name().to_string_lossy().starts_with("BAT"));
    let states: Vec<String> =
        batteries.filter_map(|battery| std::fs::read_to_string(battery.path().join("status")).ok()).collect();
    (!states.is_empty(), states.iter().any(|state| state.trim() == "Discharging"))
}

pub fn free_megabytes(path: &Path) -> u64 {
    rustix::fs::statvfs(path).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize) >> 20)
}

pub(super) fn cores() -> u32 {
    std::thread::available_parallelism().map_or(1, usize::from) as u32
}

/// How many gates may run at once: at least as many as fit if each takes four cores, as many test runners do.
pub fn gate_places() -> RangeInclusive<u32> {
    (cores() / 4).clamp(2, MOST_GATES)..=MOST_GATES
}
