//! One invocation of Claude Code, from its arguments to its reply.

use std::cell::Cell;
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use prompts::{Prompt, Role, Templates};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use store::{TaskId, Usd};

use super::desk::{self, Desk};
use super::stream::{Reply, Sign, Stream};
use crate::git::Worktree;
use crate::process::{self, Launch, Next, confine};
use crate::settings::Confinement;
use crate::work::{Use, Watch, Workshop};

/// How long an agent may linger after its result.
const GRACE: Duration = Duration::from_secs(3);
const READING: &[&str] = &["Read", "Glob", "Grep"];
const WRITING: &[&str] = &["Bash", "Edit", "Write"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conversation {
    pub id: String,
    /// Claude Code has been started with this id, and will not take it for a new one.
    pub begun: bool,
    /// What it has cost, unless an invocation was killed before it said.
    pub total: Option<Usd>,
}

impl Conversation {
    pub fn new() -> Self {
        Self { id: uuid::Uuid::new_v4().to_string(), begun: false, total: Some(Usd(0.0)) }
    }
}

pub struct Call<'a> {
    pub prompt: Prompt<'a>,
    pub task: Option<TaskId>,
    pub model: &'a str,
    pub worktree: &'a Worktree,
    pub conversation: &'a mut Conversation,
    pub allowance: Usd,
    /// Called the moment a report arrives, before the process has gone.
    pub on_report: &'a dyn Fn(&Value) -> Result<()>,
}

/// What every agent of a run shares.
pub struct Crew {
    pub workshop: Rc<Workshop>,
    templates: Templates,
    desk: Rc<Desk>,
    /// The program that Claude Code runs each shell command, hook and MCP server through.
    prefix: PathBuf,
    rate: Cell<Option<f64>>,
}

impl Crew {
    pub async fn new(workshop: Rc<Workshop>) -> Result<Self> {
        let templates = Templates::load(&workshop.project.repo.root)?;
        let prefix = workshop.project.state.join(confine::ALIAS);
        if prefix.read_link().ok().as_deref() != Some(process::program()) {
            let _ = std::fs::remove_file(&prefix);
            std::os::unix::fs::symlink(process::program(), &prefix)?;
        }
        let desk = Desk::open(workshop.project.clone()).await?;
        Ok(Self { desk, workshop, templates, prefix, rate: Cell::default() })
    }

    pub async fn call(&self, call: Call<'_>, watch: &Watch) -> Result<Reply> {
        let (role, limits) = (call.prompt.role(), &self.workshop.settings.limits);
        let input = watch.log_path.with_extension("prompt");
        std::fs::write(&input, self.templates.render(call.prompt)?)?;
        let pass = self.desk.admit(role, call.task, watch.run, call.worktree);
        self.workshop.networks.desk_port.set(Some(self.desk.port()));
        let mut environment = self.workshop.agent_environment(call.worktree)?;
        environment.set("NIGHTLOOP_ROLE", role.word()).set(desk::ADDRESS, pass.address());
        environment.set("NIGHTLOOP_TASK", call.task.map(String::from).unwrap_or_default());
        // In the settings as well, which outrank any that a project has.
        let fixed = json!({
            "CLAUDE_CODE_SHELL_PREFIX": self.prefix,
            confine::POLICY: environment.get(confine::POLICY).unwrap_or_default().to_string_lossy(),
            "CLAUDE_CODE_TMPDIR": self.workshop.temp_folder(call.worktree)?,
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",
            "BASH_DEFAULT_TIMEOUT_MS": "600000",
        });
        for (name, value) in fixed.as_object().into_iter().flatten() {
            environment.set(name, value.as_str().unwrap_or_default());
        }
        let launch = Launch {
            command: self.arguments(&call, fixed)?,
            folder: &call.worktree.path,
            environment: &environment,
            input: Some(input),
            timeout: limits.agent_timeout.0.duration(),
            idle: limits.agent_idle.0.duration(),
            cancel: watch.cancel.clone(),
        };
        let (mut child, mut stream) = (launch.spawn()?, Stream::with_rate(self.rate.get()));
        let (earlier, folder) = (watch.cost(), format!("{}/", call.worktree.path.display()));
        call.conversation.begun = true;
        let exit = loop {
            let line = match child.next().await? {
                Next::Line(line) => line,
                Next::Exit(exit) => break exit,
            };
            let signs = stream.read(&line);
            watch.spent(earlier + stream.cost(call.conversation.total));
            for sign in signs {
                match sign {
                    Sign::Said(text) => watch.log(&format!("{text}\n")),
                    Sign::Doing(action) => {
                        let action = action.replace(&folder, "");
                        watch.log(&format!("> {action}\n"));
                        watch.doing(&action);
                    }
                    Sign::Quota(quota) => watch.quota(quota),
                    Sign::Result(report) => {
                        child.hurry(GRACE);
                        if let Some(report) = report {
                            (call.on_report)(&report)?;
                        }
                    }
                }
            }
        };
        self.rate.set(stream.rate);
        // A request that was refused outright reports nothing, and leaves the total as it was.
        call.conversation.total =
            stream.total().map(|total| if total.0 > 0.0 { total } else { call.conversation.total.unwrap_or(total) });
        if let (Some(task), denials @ [_, _, _, ..]) = (call.task, &stream.denials()[..]) {
            let note = format!("The {} was denied: {}", role.word(), store::text::few(denials, 5));
            self.workshop.project.store.note(task, store::queue::NoteKind::Remark, &note)?;
        }
        // The scheduler sees for itself that a budget is spent, and that is no fault of the work.
        let is_a_budget =
            watch.cost() >= call.allowance && (role == Role::Developer || call.allowance < limits.task_budget);
        Ok(if stream.hit_allowance() && is_a_budget { Reply::Interrupted } else { stream.reply(exit) })
    }

    fn arguments(&self, call: &Call, env: Value) -> Result<Vec<OsString>> {
        let (settings, role) = (&self.workshop.settings, call.prompt.role());
        let program = shlex::try_quote(&process::program().to_string_lossy())?.into_owned();
        let hook = |matcher: &str| json!([{"matcher": matcher, "hooks": [{"type": "command", "command": format!("{program} hook --night"), "timeout": 10}]}]);
        // The file tools are not under the shell's confinement, and the user's own settings may have opened these.
        let repo = &self.workshop.project.repo;
        let deny = [&repo.root, &repo.common].map(|folder| format!("Edit(/{}/**)", folder.display()));
        let mut claude = json!({
            "env": env,
            "disableAllHooks": false,
            "hooks": {"PreToolUse": hook("*"), "SessionStart": hook("compact")},
            "permissions": {"deny": if call.worktree.path.starts_with(&repo.root) { &deny[1..] } else { &deny[..] }},
            "sandbox": {"enabled": false},
        });
        if settings.confine.mode == Confinement::Strict {
            claude["sandbox"] = json!({
                "enabled": true,
                "failIfUnavailable": true,
                "allowUnsandboxedCommands": false,
                "network": {"allowedDomains": settings.confine.hosts},
                "filesystem": {"allowWrite": self.workshop.policy(call.worktree, Use::Agent)?.write},
            });
        }
        let (mut tools, mut allowed, mut servers) = (READING.to_vec(), Vec::new(), serde_json::Map::new());
        if matches!(role, Role::Developer | Role::Tester) {
            tools.extend(
                WRITING.iter().copied().chain(settings.agent.tools.iter().filter_map(|rule| rule.split('(').next())),
            );
            servers.extend(settings.agent.mcp_servers.clone());
            if role == Role::Developer {
                servers.insert("nightloop".into(), json!({"command": process::program(), "args": ["mcp"]}));
            }
            allowed.extend(["Bash".to_owned()].into_iter().chain(settings.agent.tools.clone()));
            allowed.extend(servers.keys().map(|name| format!("mcp__{name}")));
        }
        let options = [
            ("--output-format", "stream-json".to_owned()),
            (if call.conversation.begun { "--resume" } else { "--session-id" }, call.conversation.id.clone()),
            ("--model", call.model.into()),
            ("--permission-mode", "acceptEdits".into()),
            ("--permission-prompts", "none".into()),
            ("--tools", tools.join(",")),
            ("--allowedTools", allowed.join(",")),
            ("--add-dir", self.workshop.temp_folder(call.worktree)?.to_string_lossy().into()),
            ("--mcp-config", json!({"mcpServers": servers}).to_string()),
            ("--settings", claude.to_string()),
            ("--max-turns", settings.limits.turns.to_string()),
            ("--max-budget-usd", format!("{:.2}", call.allowance.0 + 0.01)),
            ("--json-schema", call.prompt.schema().to_string()),
        ];
        let flags = [
            &*settings.agent.program,
            "-p",
            "--verbose",
            "--strict-mcp-config",
            "--disable-slash-commands",
            "--exclude-dynamic-system-prompt-sections",
        ];
        let options = options
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .flat_map(|(name, value)| [name.into(), value.into()]);
        // Only a developer is ever resumed, and transcripts would pile up in the user's home.
        let forgetful = (role != Role::Developer).then_some("--no-session-persistence");
        Ok(flags.into_iter().chain(forgetful).map(Into::into).chain(options).collect())
    }
}
