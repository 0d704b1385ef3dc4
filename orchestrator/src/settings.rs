//! `nightloop.toml`. The doc comments here are the settings reference.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;
use recipe::Service;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use store::ledger::Gate;
use store::queue::Profile;
use store::{Minutes, Usd, problem, text};

pub const FILE: &str = "nightloop.toml";

/// A length of time as people write it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Span(pub Minutes);

impl TryFrom<String> for Span {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self)
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.0.to_string()
    }
}

/// One shell command, or several.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a command in quotes, or a list of them")]
pub enum Commands {
    One(String),
    Several(Vec<String>),
}

impl Commands {
    pub fn steps(&self) -> Vec<String> {
        let all = match self {
            Self::One(command) => std::slice::from_ref(command),
            Self::Several(commands) => commands,
        };
        all.iter().filter(|command| !command.is_empty()).cloned().collect()
    }
}

/// Declares a table of settings, each with its default.
macro_rules! table {
    ($name:ident { $($(#[$doc:meta])* $field:ident: $type:ty $(= $default:expr)?),+ $(,)? }) => {
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $($(#[$doc])* pub $field: $type),+ }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: table!(@default $($default)?)),+ }
            }
        }
    };
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
}

table!(Settings {
    /// Agents at once; `-j` overrides it.
    jobs: u32 = 3,
    /// `express`, `standard` or `full`, for tasks that name none.
    profile: Profile,
    /// `[[gates]]`, each with a `name`, a `command`, and a `folder` if it does not run at the root. They replace the detected gates, and run in order.
    gates: Vec<Gate>,
    /// Gates at once, up to 16; 1 makes them serial, for tests that share a database of yours. By default it is one for every four cores and at least 2, and grows to 12 while all are taken and the machine has room.
    gate_jobs: Option<u32>,
    /// A command or a list of them that prepares a worktree, in place of the detected ones. Each runs again when a manifest, a lock file or one of `setup_inputs` changes.
    setup: Option<Commands>,
    /// More files whose change makes `setup` run again.
    setup_inputs: Vec<String>,
    /// `[[services]]`, the [throwaway servers](recipes.md#services) of each worktree, in place of the detected ones.
    services: Option<Vec<Service>>,
    /// Runs before each job in a worktree, such as to clear what the last one left, or to migrate its new database.
    reset: Option<String>,
    /// Ignored files to copy from your checkout into each worktree, such as `.env`. Globs work.
    copy: Vec<String>,
    /// Folders beside your checkout that the project reads, such as `../shared`.
    siblings: Vec<String>,
    /// Folders whose tests are not run. A change to the code that they test is reported as untested.
    untested: Vec<String>,
    /// Variables for agents and gates. `{slot}` in a value becomes the worktree's number, from 0. The gates have the first 12, or the first `gate_jobs`.
    env: BTreeMap<String, String>,
    agent: Agent,
    models: Models,
    limits: Limits,
    confine: Confine,
    schedule: Schedule,
    notify: Notify,
});

table!(Agent {
    /// The Claude Code program.
    program: String = "claude".into(),
    /// More tools for developers and testers, such as `WebFetch`.
    tools: Vec<String>,
    /// More MCP servers for them, by name, as in `.mcp.json`.
    mcp_servers: BTreeMap<String, serde_json::Value>,
    /// Ask the planner about tasks that declare no files.
    planner: bool = true,
});

table!(Models {
    /// The developer's model. A task's own `model` overrides this and `last_round`.
    developer: String = "sonnet".into(),
    /// The developer's model in the last round.
    last_round: String = "opus".into(),
    /// The reviewer's model.
    reviewer: String = "sonnet".into(),
    /// The tester's model.
    tester: String = "sonnet".into(),
    /// The planner's model.
    planner: String = "sonnet".into(),
});

table!(Limits {
    /// Attempts that a task gets before it fails.
    rounds: u32 = 3,
    /// Dollars that one task may cost. On a subscription this is Claude Code's own list-price figure.
    task_budget: Usd = Usd(15.0),
    /// Per cent of the week's quota that a run may use in a day; `--quota` overrides it.
    quota: f64 = 25.0,
    /// Turns in one agent invocation.
    turns: u32 = 200,
    /// The longest that one agent invocation may run.
    agent_timeout: Span = Span(Minutes(90.0)),
    /// The longest that an agent may be silent.
    agent_idle: Span = Span(Minutes(15.0)),
    /// The longest that a gate or the set-up may run.
    gate_timeout: Span = Span(Minutes(60.0)),
    /// The longest that a gate may be silent.
    gate_idle: Span = Span(Minutes(20.0)),
    /// The run pauses while the disk has fewer megabytes free.
    free_space_mb: u64 = 1024,
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Confinement {
    #[default]
    On,
    Strict,
    Off,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NetworkMode {
    #[default]
    Private,
    Shared,
}

table!(Confine {
    /// `on`; `strict` adds Claude Code's own sandbox, which also limits agents' network; `off` turns confinement off.
    mode: Confinement,
    /// More paths that agents and gates may write. `~/` is your home folder.
    write: Vec<String>,
    /// Hidden paths that they may read after all, such as `~/.aws`.
    read: Vec<String>,
    /// More paths to hide from them.
    hide: Vec<String>,
    /// In `strict` mode, the hosts that agents' commands may reach.
    hosts: Vec<String>,
    /// `private` gives each worktree a [network of its own](safety.md#the-network) where the machine allows it; `shared` does not, for tests that start containers.
    network: NetworkMode,
    /// Ports that agents and gates may connect to, on this machine or any other, beside 80 and 443 elsewhere.
    ports: Vec<u16>,
    /// Let agents and gates reach every server of yours, and have the database URLs in your environment and in `.env` files.
    allow_database: bool,
});

table!(Schedule {
    /// When `run --watch` works, in local time, such as `["mon-fri 22:00-07:00", "sat,sun"]`. With none, always.
    windows: Vec<String>,
    /// Days on which it does not, such as `["2030-12-25"]`.
    #[schemars(with = "Vec<String>")]
    closed: Vec<jiff::civil::Date>,
});

table!(Notify {
    /// Show a desktop notification when a run ends or needs you.
    desktop: bool = true,
    /// A shell command to run then. It gets the event as JSON on standard input, and `NIGHTLOOP_EVENT` and `NIGHTLOOP_MESSAGE`.
    command: Option<String>,
    /// A URL to post that JSON to, with `curl`.
    webhook: Option<String>,
});

impl Settings {
    pub fn load(checkout: &Path) -> Result<Self> {
        let path = checkout.join(FILE);
        if !path.exists() {
            return Ok(Self::default());
        }
        let source = text::read(&path)?;
        let mut settings: Self = toml::from_str(&source).map_err(|error| explain(&error, &source))?;
        let Limits { rounds, quota, task_budget, .. } = settings.limits;
        if !((1..=32).contains(&settings.jobs)
            && settings.gate_jobs.is_none_or(|places| (1..=16).contains(&places))
            && (1..=10).contains(&rounds)
            && (1.0..=100.0).contains(&quota)
            && task_budget.0 > 0.0)
        {
            let hint = "`jobs` is 1 to 32, `gate_jobs` 1 to 16, `limits.rounds` 1 to 10, `limits.quota` up to 100, and `limits.task_budget` above 0";
            return Err(problem(format!("{FILE} has a number that is out of range"), hint));
        }
        settings.calendar()?;
        settings.check_folders()?;
        Ok(settings)
    }

    /// Also spells each folder in one way, with the root as `""`.
    fn check_folders(&mut self) -> Result<()> {
        for folder in self.gates.iter_mut().map(|gate| &mut gate.folder).chain(&mut self.untested) {
            let outside = || {
                problem(
                    format!("{FILE}: the folder {folder:?} is outside the project"),
                    "name it from the root, as in \"backend\"",
                )
            };
            *folder = recipe::resolve("", folder).ok_or_else(outside)?;
        }
        let is_sibling = |path: &&String| {
            let name = path.trim_end_matches('/').strip_prefix("../");
            name.is_some_and(|name| !name.contains('/') && !["", ".", ".."].contains(&name))
        };
        match self.siblings.iter().find(|path| !is_sibling(path)) {
            Some(path) => Err(problem(
                format!("{FILE}: {path:?} is not a folder beside the checkout"),
                "write it as in \"../shared\"",
            )),
            None => Ok(()),
        }
    }

    /// How many gates may always run at once, and how many while the machine has room.
    pub fn gate_places(&self) -> RangeInclusive<u32> {
        self.gate_jobs.map_or_else(crate::process::machine::gate_places, |places| places..=places)
    }

    /// Worktrees are numbered from 0, and the gates have the first.
    pub fn first_agent_worktree(&self) -> u32 {
        *self.gate_places().end()
    }

    pub fn calendar(&self) -> Result<Option<crate::plan::Calendar>> {
        crate::plan::Calendar::new(&self.schedule, jiff::tz::TimeZone::system())
    }
}

fn explain(error: &toml::de::Error, source: &str) -> anyhow::Error {
    let line = error.span().map_or(1, |span| source[..span.start].matches('\n').count() + 1);
    let quoted: Vec<&str> = error.message().split('`').skip(1).step_by(2).collect();
    match quoted.split_first().filter(|_| error.message().starts_with("unknown field")) {
        Some((key, known)) => {
            let nearest =
                known.iter().max_by(|a, b| strsim::jaro_winkler(key, a).total_cmp(&strsim::jaro_winkler(key, b)));
            let hint = format!("did you mean `{}`? The keys here are: {}", nearest.unwrap_or(&""), text::list(known));
            problem(format!("{FILE}, line {line}: unknown key `{key}`"), hint)
        }
        None => problem(
            format!("{FILE}, line {line}: {}", error.message().trim()),
            "mend that line; text and dates go in quotes",
        ),
    }
}
