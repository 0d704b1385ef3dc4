//! `nightloop.toml`. The doc comments here are the settings reference.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;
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
    /// `[[gates]]`, each with a `name` and a `command`. They replace the detected gates, and run in order.
    gates: Vec<Gate>,
    /// Gates at once, up to 16; 1 makes them serial, for tests that share a port or a database. By default it is one for every four cores and at least 2, and grows to 12 while all are taken and the machine has room.
    gate_jobs: Option<u32>,
    /// Prepares a worktree, in place of the detected command. It runs again when a manifest, a lock file or one of `setup_inputs` changes.
    setup: Option<String>,
    /// More files whose change makes `setup` run again.
    setup_inputs: Vec<String>,
    /// Runs before each job in a worktree, to clear what the last one left, such as a test database.
    reset: Option<String>,
    /// Ignored files to copy from your checkout into each worktree, such as `.env`. Globs work.
    copy: Vec<String>,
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
    /// Let agents and gates have the database URLs in your environment and in copied files.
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
        let settings: Self = toml::from_str(&source).map_err(|error| explain(&error, &source))?;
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
        Ok(settings)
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
