//! A command under a keeper, read line by line within its time limits. The timers do not count sleep.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use store::Minutes;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Environment, keeper};

/// A longer line is handed over in pieces.
const LONGEST_LINE: usize = 4 << 20;

/// The error of a job that was cancelled.
#[derive(Debug)]
pub struct Interrupted;

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

pub struct Launch<'a> {
    pub command: Vec<OsString>,
    pub folder: &'a Path,
    pub environment: &'a Environment,
    pub input: Option<PathBuf>,
    pub timeout: Duration,
    pub idle: Duration,
    pub cancel: CancellationToken,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Code(i32),
    TimedOut(Duration),
    Silent(Duration),
    Cancelled,
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with {code}"),
            Self::TimedOut(limit) => write!(f, "was stopped after {}", Minutes::from(*limit)),
            Self::Silent(limit) => write!(f, "was stopped after {} of silence", Minutes::from(*limit)),
            Self::Cancelled => f.write_str("was interrupted"),
        }
    }
}

pub enum Next {
    Line(String),
    /// The command and all its descendants have gone.
    Exit(Exit),
}

pub struct Child {
    keeper: tokio::process::Child,
    /// Closing this tells the keeper to end the command, so dropping a `Child` does too.
    lifeline: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    began: Instant,
    heard: Instant,
    timeout: Duration,
    idle: Duration,
    cancel: CancellationToken,
    ended_by: Option<Exit>,
}

impl Launch<'_> {
    pub fn spawn(self) -> Result<Child> {
        let (reader, writer) = std::io::pipe()?;
        let mut command = Command::new(super::program());
        command.arg(keeper::FLAG).arg(self.input.unwrap_or_else(|| "/dev/null".into())).args(self.command);
        command.current_dir(self.folder).env_clear().envs(self.environment.variables());
        let mut keeper = command
            .stdin(Stdio::piped())
            .stderr(writer.try_clone()?)
            .stdout(writer)
            .spawn()
            .context("cannot start a process")?;
        let output = BufReader::new(ChildStdout::from_std(std::os::fd::OwnedFd::from(reader).into())?);
        let (now, timeout, idle, cancel) = (Instant::now(), self.timeout, self.idle, self.cancel);
        Ok(Child {
            lifeline: keeper.stdin.take(),
            keeper,
            output,
            line: Vec::new(),
            began: now,
            heard: now,
            timeout,
            idle,
            cancel,
            ended_by: None,
        })
    }
}

/// Runs a short command to its end, and returns all that it printed.
pub async fn capture(
    command: Vec<OsString>,
    folder: &Path,
    environment: &Environment,
    timeout: Duration,
) -> Result<(Exit, String)> {
    let launch =
        Launch { command, folder, environment, input: None, timeout, idle: timeout, cancel: CancellationToken::new() };
    let (mut child, mut printed) = (launch.spawn()?, String::new());
    loop {
        match child.next().await? {
            Next::Line(line) => printed += &line,
            Next::Exit(exit) => return Ok((exit, printed.trim().into())),
        }
    }
}

impl Child {
    /// Gives a command that has said all that matters only `grace` more of silence.
    pub fn hurry(&mut self, grace: Duration) {
        self.idle = grace;
        self.timeout = self.timeout.min(self.began.elapsed() + 10 * grace);
    }

    /// Safe to cancel: a part of a line is kept for the next call.
    pub async fn next(&mut self) -> Result<Next> {
        loop {
            let watching = self.ended_by.is_none();
            let ended_by = tokio::select! {
                biased;
                () = self.cancel.cancelled(), if watching => Exit::Cancelled,
                () = sleep_until(self.began + self.timeout), if watching => Exit::TimedOut(self.timeout),
                read = self.output.fill_buf() => {
                    let read = read?;
                    if read.is_empty() && self.line.is_empty() {
                        break;
                    }
                    let taken = read.iter().position(|byte| *byte == b'\n').map_or(read.len(), |end| end + 1);
                    self.line.extend(&read[..taken]);
                    self.output.consume(taken);
                    self.heard = Instant::now();
                    if taken == 0 || self.line.ends_with(b"\n") || self.line.len() > LONGEST_LINE {
                        return Ok(Next::Line(String::from_utf8_lossy(&std::mem::take(&mut self.line)).into()));
                    }
                    continue;
                }
                // Whatever still holds the pipe has escaped a keeper that was itself killed.
                _ = self.keeper.wait(), if !watching => break,
                () = sleep_until(self.heard + self.idle), if watching => Exit::Silent(self.idle),
            };
            (self.ended_by, self.lifeline) = (Some(ended_by), None);
        }
        let code = self.keeper.wait().await?.code().unwrap_or(137);
        Ok(Next::Exit(self.ended_by.unwrap_or(Exit::Code(code))))
    }
}
