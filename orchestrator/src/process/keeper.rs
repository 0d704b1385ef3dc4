//! A small process that stands between a run and each command. It ends the command and every descendant
//! when the command exits, or when its own input closes: on request, or because the run was killed.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, WaitOptions};
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

pub const FLAG: &str = "--keep";
const MARK: &str = "NIGHTLOOP_KEEPER";
const GRACE: Duration = Duration::from_secs(2);

/// The command, until it has been reaped and its id could be somebody else's.
static COMMAND: Mutex<Option<Pid>> = Mutex::new(None);

/// `arguments` are the file for the command's input, then the command. Returns its exit code.
pub fn keep(arguments: &[OsString]) -> Result<i32> {
    let [input, program, rest @ ..] = arguments else { bail!("{FLAG} is for nightloop's own use") };
    // With no terminal, nothing can prompt, and a signal to the run's group does not reach us.
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let mark = uuid::Uuid::new_v4().to_string();
    let mut command = Command::new(program);
    command.args(rest).env(MARK, &mark).process_group(0).stdin(std::fs::File::open(input)?);
    let child = command.stderr(Stdio::from(std::io::stdout().as_fd().try_clone_to_owned()?)).spawn();
    let pid = Pid::from_child(&child.with_context(|| format!("cannot run {}", program.display()))?);
    *COMMAND.lock().unwrap_or_else(PoisonError::into_inner) = Some(pid);

    std::thread::spawn(|| {
        let _ = std::io::stdin().read(&mut [0]);
        for signal in [Signal::TERM, Signal::KILL] {
            if let Ok(Some(pid)) = COMMAND.lock().as_deref() {
                let _ = rustix::process::kill_process_group(*pid, signal);
            }
            std::thread::sleep(GRACE);
        }
    });
    let status = loop {
        if let Some((_, status)) = rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty()))?
            .filter(|(ended, _)| *ended == pid)
        {
            break status;
        }
    };
    *COMMAND.lock().unwrap_or_else(PoisonError::into_inner) = None;
    if cfg!(target_os = "linux") {
        reap_adopted();
    } else {
        end_marked(MARK, mark.as_ref());
    }
    Ok(status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1))
}

/// As a subreaper we inherit every orphan below us, `setsid` or not, so only our own children are signalled.
fn reap_adopted() {
    let us = sysinfo::Pid::from_u32(std::process::id());
    while let Ok(reaped) = rustix::process::wait(WaitOptions::NOHANG) {
        if reaped.is_none() {
            let system = processes(ProcessRefreshKind::nothing());
            let children = system.processes().values().filter(|process| process.parent() == Some(us));
            if children.filter(|child| child.kill()).count() == 0 {
                return;
            }
            let _ = rustix::process::wait(WaitOptions::empty());
        }
    }
}

/// Ends whatever an earlier run of the project with this state folder left running.
pub fn end_orphans(state: &Path) {
    end_marked(super::OWNER, state.as_os_str());
}

fn end_marked(name: &str, value: &OsStr) {
    let mut mark = OsString::from(format!("{name}="));
    mark.push(value);
    let (began, us) = (Instant::now(), sysinfo::Pid::from_u32(std::process::id()));
    while began.elapsed() < 5 * GRACE {
        let system =
            processes(ProcessRefreshKind::nothing().with_environ(UpdateKind::Always).with_cmd(UpdateKind::Always));
        let is_marked = |process: &&Process| {
            process.pid() != us && process.status() != ProcessStatus::Zombie && process.environ().contains(&mark)
        };
        let marked: Vec<&Process> = system.processes().values().filter(is_marked).collect();
        if marked.is_empty() {
            return;
        }
        // A keeper ends by itself, after descendants that have dropped the mark. So does git, tidily.
        let ends_itself =
            |process: &Process| process.cmd().get(1).is_some_and(|first| first == FLAG) || process.name() == "git";
        for process in marked.into_iter().filter(|process| !ends_itself(process) || began.elapsed() > 2 * GRACE) {
            process.kill();
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn processes(details: ProcessRefreshKind) -> System {
    let mut system = System::new();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details.without_tasks());
    system
}
