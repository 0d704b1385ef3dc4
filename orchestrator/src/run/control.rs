//! Talking to a live run from another process, and leaving one behind.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use store::problem;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Lock;
use crate::Project;
use crate::morning::{Asker, Errand};
use crate::process::{Environment, OWNER};
use crate::work::Workshop;

/// How often a run looks for requests and new tasks, and others look for its replies.
pub(super) const POLL: Duration = Duration::from_millis(100);
const STARTED: &str = "started by";
/// Tells a run that it is to leave its terminal.
pub const DETACHED: &str = "NIGHTLOOP_DETACHED";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Pause,
    Resume,
    Stop,
    Errand(Errand, Asker),
}

/// Hands a request to the live run and waits for its reply. `None` if there is no run, or no longer.
pub async fn send(project: &Project, request: &Request) -> Result<Option<String>> {
    if !Lock::is_held(project) {
        return Ok(None);
    }
    let mut number = project.store.send_request(request)?;
    loop {
        let live = Lock::is_held(project);
        match project.store.reply_to(number)? {
            Some(reply) => return reply.map(Some).map_err(|error| anyhow!(error)),
            None if !live => return Ok(None),
            // A run that was only just starting took it for a leftover.
            None if !project.store.has_request(number)? => number = project.store.send_request(request)?,
            None => tokio::time::sleep(POLL / 4).await,
        }
    }
}

pub async fn pause(project: &Project, paused: bool) -> Result<String> {
    let reply = send(project, if paused { &Request::Pause } else { &Request::Resume }).await?;
    reply.ok_or_else(|| problem("no run is live", "`nightloop run` starts one"))
}

/// Stops the live run and waits until it has saved everything. With none, tidies up after one that was killed.
pub async fn stop(project: Rc<Project>) -> Result<String> {
    let was_live = Lock::is_held(&project);
    send(&project, &Request::Stop).await?;
    while Lock::is_held(&project) {
        tokio::time::sleep(POLL / 4).await;
    }
    if let Some(lock) = Lock::try_take(&project)? {
        super::recover(&Workshop::open(project.clone(), project.settings()?).await?, &lock).await?;
    }
    Ok(if was_live { "Stopped. All work is saved; `nightloop run` carries on." } else { "No run is live." }.into())
}

/// Ctrl-C, a closed terminal and a shutdown all stop a run in good order.
pub(super) struct Stop([Signal; 3]);

impl Stop {
    pub fn listen() -> Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?]))
    }

    pub async fn signalled(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
    }

    /// For the time before the dispatcher reads requests.
    pub async fn requested(&mut self, project: &Project) -> &'static str {
        let asked = || {
            project
                .store
                .requests(0)
                .is_ok_and(|requests| requests.iter().any(|(_, request)| matches!(request, Request::Stop)))
        };
        while !asked() {
            if tokio::time::timeout(POLL, self.signalled()).await.is_ok() {
                return "interrupted";
            }
        }
        "stopped"
    }
}

pub(super) fn announce_start(project: &Project) -> Result<()> {
    project.store.set_fact(STARTED, &std::process::id())
}

/// Called first thing by a run that was started with [`detach`].
pub fn leave_terminal() -> Result<()> {
    Ok(rustix::process::setsid().map(drop)?)
}

/// Starts `nightloop ARGUMENTS` in the background, and copies what it prints to `out` until its preflight
/// is over. Returns its exit code if it has already ended.
pub fn detach(project: &Project, arguments: &[OsString], input: Stdio, out: &mut dyn Write) -> Result<Option<i32>> {
    drop(Lock::take(project)?);
    std::fs::create_dir_all(project.state.join("logs"))?;
    let path = project.state.join("logs/run.log");
    let log = std::fs::File::create(&path)?;
    project.store.forget_fact(STARTED)?;
    let mut environment = Environment::inherited(&project.state);
    environment.remove(&[OWNER]).set(DETACHED, "1");
    let mut command = Command::new(crate::process::program());
    let mut run = command
        .args(arguments)
        .env_clear()
        .envs(environment.variables())
        .stdin(input)
        .stderr(log.try_clone()?)
        .stdout(log)
        .spawn()?;
    let mut log = std::fs::File::open(path)?;
    loop {
        let (ended, started) = (run.try_wait()?, project.store.fact(STARTED)? == Some(run.id()));
        let mut printed = Vec::new();
        log.read_to_end(&mut printed)?;
        out.write_all(&printed)?;
        if started {
            // A caller that lives on, such as the MCP server, must not collect zombies.
            std::thread::spawn(move || run.wait());
            return Ok(None);
        }
        if let Some(status) = ended {
            return Ok(Some(status.code().unwrap_or(2)));
        }
        std::thread::sleep(POLL / 4);
    }
}
