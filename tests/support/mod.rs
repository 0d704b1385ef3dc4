//! A throwaway repository, home folder and scripted agent. Nothing is inherited, so no account can be reached.
#![allow(dead_code, reason = "the tests and the benchmarks each use a part")]

pub mod api;
pub mod clients;

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub const BRANCH: &str = "nightloop/main";
pub const GATE: &str = "if grep -r BROKEN src; then exit 1; fi
if [ -e src/left ] && [ -e src/right ]; then echo 'left meets right'; exit 1; fi
if [ -e src/test.sh ]; then sh src/test.sh; fi
";

pub struct Rig {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
    pub repo: PathBuf,
    pub env: BTreeMap<String, String>,
}

/// A process that is killed when the test ends, however it ends.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Running {
    pub fn code(&mut self) -> Option<i32> {
        until("the process ends", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(180), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn has(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}

#[track_caller]
pub fn lacks(text: &str, words: &str) {
    assert!(!text.contains(words), "{words:?} is in:\n{text}");
}

pub fn on_path(program: &str) -> PathBuf {
    let folders = std::env::var_os("PATH").unwrap();
    std::env::split_paths(&folders)
        .map(|folder| folder.join(program))
        .find(|path| path.exists())
        .unwrap_or_else(|| panic!("{program} is needed"))
}

impl Rig {
    /// `script` is the body of a shell `case` on `ROLE:TASK:N`, where N counts that role's calls for the task.
    pub fn new(script: &str) -> Self {
        let rig = Self::bare(script);
        rig.commit(&[("check.sh", GATE), ("src/base", "base\n")]);
        rig
    }

    /// With no commit yet.
    pub fn bare(script: &str) -> Self {
        Self::bare_in(&std::env::temp_dir(), script)
    }

    /// The same below `place`.
    pub fn bare_in(place: &Path, script: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("nl").tempdir_in(place).unwrap();
        let root = folder.path().canonicalize().unwrap();
        let at = |name: &str| root.join(name).display().to_string();
        let env = [
            ("HOME", at("home")),
            ("RIG", at(".")),
            ("PATH", at("bin") + ":/usr/bin:/bin"),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        let rig = Self {
            repo: root.join("shop"),
            env: env.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            root,
            _folder: folder,
        };
        ["calls", "shop", "bin"].iter().for_each(|name| std::fs::create_dir(rig.root.join(name)).unwrap());
        rig.write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
        rig.link("claude", &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/support/agent.sh"));
        rig.link("nightloop", env!("CARGO_BIN_EXE_nightloop").as_ref());
        rig.link("git", &on_path("git"));
        ["notify-send", "osascript", "systemd-inhibit"].iter().for_each(|name| rig.link(name, &on_path("true")));
        rig.script(script);
        rig.git("init -qb main");
        rig
    }

    pub fn script(&self, script: &str) {
        self.write("../script", &format!("case $ROLE:$TASK:$N in\n{script}\nesac\n"));
    }

    pub fn link(&self, name: &str, program: &Path) {
        let _ = std::fs::remove_file(self.root.join("bin").join(name));
        std::os::unix::fs::symlink(program, self.root.join("bin").join(name)).unwrap();
    }

    pub fn program(&self, name: &str, script: &str) {
        let path = self.root.join("bin").join(name);
        let _ = std::fs::remove_file(&path);
        self.write(&path.to_string_lossy(), &format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.repo.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.repo.join(name)).unwrap_or_default()
    }

    pub fn commit(&self, files: &[(&str, &str)]) {
        files.iter().for_each(|(name, text)| self.write(name, text));
        self.git("add -A");
        self.git("commit -qm Work");
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.repo).env_clear().envs(&self.env).stdin(Stdio::null());
        command
    }

    pub fn git(&self, words: &str) -> String {
        String::from_utf8(self.command("git").args(words.split(' ')).output().unwrap().stdout).unwrap().trim().into()
    }

    /// Runs shell lines in the checkout, as the user would.
    #[track_caller]
    pub fn shell(&self, lines: &str) {
        let output = self.command("sh").args(["-ec", lines]).output().unwrap();
        assert!(output.status.success(), "{lines}\n{}", String::from_utf8_lossy(&output.stderr));
    }

    /// The live processes that a run in this rig has started, known by its state folder in their environment.
    pub fn processes(&self) -> Vec<PathBuf> {
        let mark = format!("NIGHTLOOP_OWNER={}", self.root.display());
        let is_ours = |process: &PathBuf| {
            String::from_utf8_lossy(&std::fs::read(process.join("environ")).unwrap_or_default()).contains(&mark)
        };
        Path::new("/proc").read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(is_ours).collect()
    }

    /// Runs nightloop, checks its exit code, and returns all that it printed.
    #[track_caller]
    pub fn exits(&self, code: i32, arguments: &[&str]) -> String {
        self.feed(code, arguments, "")
    }

    #[track_caller]
    pub fn feed(&self, code: i32, arguments: &[&str], input: &str) -> String {
        let mut child = self
            .command("nightloop")
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(code), "nightloop {arguments:?}\n{printed}");
        printed
    }

    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        self.exits(0, arguments)
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[arguments, &["--json"]].concat())).unwrap()
    }

    #[track_caller]
    pub fn run(&self, code: i32, arguments: &[&str]) -> String {
        self.exits(code, &[&["run", "--test", "sh check.sh"], arguments].concat())
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        let mut command = self.command("nightloop");
        Running(
            command
                .args(["run", "--test", "sh check.sh"])
                .args(arguments)
                .stdout(Stdio::null())
                .stderr(std::fs::File::create(self.root.join("stderr")).unwrap())
                .spawn()
                .unwrap(),
        )
    }

    /// Adds tasks, each written as the ids of its prerequisites. Each declares `src/<id>`.
    pub fn tasks(self, after: &[&str]) -> Self {
        let first = self.json(&["tasks"]).as_array().unwrap().len() + 1;
        let task = |(place, after): (usize, &&str)| {
            let id = format!("t{}", first + place);
            json!({"key": id, "title": format!("Build {id}"), "files": [format!("src/{id}")], "after": after.split_whitespace().collect::<Vec<_>>()})
        };
        self.load(json!({"tasks": after.iter().enumerate().map(task).collect::<Vec<_>>()}));
        self
    }

    pub fn load(&self, backlog: Value) {
        self.feed(0, &["import", "-"], &backlog.to_string());
    }

    pub fn statuses(&self) -> Vec<String> {
        self.json(&["tasks"]).as_array().unwrap().iter().map(|task| task["status"].as_str().unwrap().into()).collect()
    }

    /// The tasks of the landing branch's commits, oldest first.
    pub fn landed(&self) -> Vec<String> {
        self.git(&format!("log --reverse --format=%(trailers:key=Nightloop-Task,valueonly) {BRANCH} --"))
            .split_whitespace()
            .map(Into::into)
            .collect()
    }

    pub fn file(&self, name: &str) -> String {
        self.git(&format!("show {BRANCH}:{name}"))
    }

    /// The prompt and arguments of a call such as `developer-t1-2`; empty if it was never made.
    pub fn call(&self, name: &str) -> String {
        self.read(&format!("../calls/{name}"))
    }

    pub fn calls(&self, start: &str) -> usize {
        self.root
            .join("calls")
            .read_dir()
            .unwrap()
            .filter(|entry| entry.as_ref().unwrap().file_name().to_string_lossy().starts_with(start))
            .count()
    }

    pub fn signal(&self, name: &str) {
        self.write(&format!("../{name}"), "");
    }

    pub fn wait_for(&self, name: &str) {
        until(name, || self.root.join(name).exists());
    }

    /// No commit that the landing branch has pointed at holds what the gate refuses.
    pub fn assert_never_red(&self) {
        for commit in self.git(&format!("log -g --format=%H {BRANCH} --")).lines() {
            assert_eq!(self.git(&format!("grep -l BROKEN {commit} -- src")), "");
            assert_ne!(self.git(&format!("ls-tree --name-only {commit} src/left src/right")).lines().count(), 2);
        }
    }

    /// Whether the process whose id a script wrote to this file has gone.
    pub fn has_ended(&self, name: &str) -> bool {
        let state = self
            .command("ps")
            .args(["-o", "stat=", "-p", self.read(&format!("../{name}")).trim()])
            .output()
            .unwrap()
            .stdout;
        matches!(state.trim_ascii().first(), None | Some(b'Z'))
    }
}
