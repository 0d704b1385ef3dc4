//! The handoff store from the command line: all of it can be listed, edited and deleted.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use store::knowledge::{Author, Confidence, Handoff, Memory, Ruling, Saved};
use store::text::{count, line, list};
use store::{DecisionId, MemoryId, problem};

use super::{Json, reading, writing};
use crate::terminal;

const PROGRESS: &str = "PROGRESS.md";

#[derive(Subcommand)]
pub enum Command {
    /// Print the brief that each conversation starts with
    Brief {
        /// Write it to PROGRESS.md instead
        #[arg(long)]
        write: bool,
        #[command(flatten)]
        json: Json,
    },
    /// List the decisions in force
    Decisions {
        /// Only those that match these words
        query: Vec<String>,
        /// Proposed, superseded and withdrawn ones too
        #[arg(long, conflicts_with = "query")]
        all: bool,
        /// Delete this one
        #[arg(long, value_name = "ID", conflicts_with_all = ["query", "all"])]
        forget: Option<DecisionId>,
        #[command(flatten)]
        json: Json,
    },
    /// Record a decision, and print its id
    Decide {
        /// What was decided
        decision: String,
        /// Why
        #[arg(long, alias = "why", value_name = "TEXT")]
        reason: Option<String>,
        /// confirmed, estimated or unverified [default: confirmed]
        #[arg(long)]
        confidence: Option<Confidence>,
        /// An option that was turned down; repeat it for more
        #[arg(long, value_name = "TEXT")]
        rejected: Option<Vec<String>>,
        /// The decision that this replaces, which is then never served
        #[arg(long, value_name = "ID")]
        supersedes: Option<DecisionId>,
        /// Reword this decision instead of recording a new one
        #[arg(long, value_name = "ID", conflicts_with = "supersedes")]
        edit: Option<DecisionId>,
    },
    /// Lasting rules and traps, which hooks give to agents when they fit
    #[command(subcommand)]
    Memory(MemoryCommand),
    /// What Claude Code conversations have saved for the next one
    #[command(subcommand)]
    Conversation(ConversationCommand),
}

#[derive(Subcommand)]
pub enum MemoryCommand {
    /// Save a memory, unless one says nearly the same
    Add {
        /// The rule or trap
        text: String,
        /// A folder or glob where it applies; repeat it for more
        #[arg(long = "path", value_name = "GLOB")]
        paths: Vec<String>,
        /// Save it even beside a near-duplicate
        #[arg(long)]
        force: bool,
    },
    /// Find memories by their words
    Search {
        /// The words
        #[arg(required = true)]
        query: Vec<String>,
        #[command(flatten)]
        json: Json,
    },
    /// List memories, newest first
    List {
        /// Only those whose paths are gone, or that were unused for 90 days
        #[arg(long)]
        stale: bool,
        #[command(flatten)]
        json: Json,
    },
    /// Change a memory
    Edit {
        /// The memory
        id: MemoryId,
        /// Its new text
        text: Option<String>,
        /// Its new paths; "" clears them
        #[arg(long = "path", value_name = "GLOB")]
        paths: Option<Vec<String>>,
    },
    /// Delete a memory
    Forget {
        /// The memory
        id: MemoryId,
    },
    /// Import Claude Code's own auto-memory files
    Import {
        /// Their folder [default: Claude Code's for this project]
        folder: Option<PathBuf>,
    },
}

#[derive(Subcommand)]
pub enum ConversationCommand {
    /// List those that are live or have saved something
    List {
        #[command(flatten)]
        json: Json,
    },
    /// Change what one has saved; "" clears a list
    Edit {
        /// Its id or name
        conversation: String,
        /// Where the work stands
        #[arg(long, value_name = "TEXT")]
        summary: Option<String>,
        /// A next step; repeat it for more
        #[arg(long, value_name = "TEXT")]
        next: Option<Vec<String>>,
        /// An open question; repeat it for more
        #[arg(long = "question", value_name = "TEXT")]
        questions: Option<Vec<String>>,
        /// A file to start from; repeat it for more
        #[arg(long = "file", value_name = "TEXT")]
        files: Option<Vec<String>>,
    },
    /// Give one a name
    Name {
        /// Its id or name
        conversation: String,
        /// The new name
        name: String,
    },
    /// Copy what one has saved, to try another way
    Fork {
        /// Its id or name
        conversation: String,
        /// The copy's name
        name: String,
    },
    /// Move what one has saved into another
    Merge {
        /// The one that goes
        from: String,
        /// The one that stays
        into: String,
    },
    /// Delete one
    Forget {
        /// Its id or name
        conversation: String,
    },
}

fn given(list: Option<Vec<String>>) -> Option<Vec<String>> {
    list.map(|list| list.into_iter().filter(|item| !item.is_empty()).collect())
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Brief { write, json } => {
                let project = reading()?;
                orchestrator::spec::refresh(&project)?;
                let (brief, path) = (project.store.brief(None)?, project.repo.root.join(PROGRESS));
                if !write {
                    return json.or(&serde_json::json!({"brief": brief}), |_| say!("{}", brief.trim_end()));
                }
                if path.exists() && store::text::read(&path)?.lines().next() != brief.lines().next() {
                    return Err(problem(
                        format!("{PROGRESS} holds notes that nightloop did not write"),
                        "move it away first",
                    ));
                }
                std::fs::write(path, brief)?;
                say!("Wrote {PROGRESS}.");
            }
            Self::Decisions { forget: Some(id), .. } => {
                writing()?.store.forget_decision(id)?;
                say!("Deleted {id}.");
            }
            Self::Decisions { query, all, json, .. } => {
                let store = reading()?.store;
                let decisions = match () {
                    () if all => store.all_decisions()?,
                    () if query.is_empty() => store.settled_decisions(0, u32::MAX)?.into_iter().rev().collect(),
                    () => store.search_decisions(&query.join(" "), 50)?,
                };
                json.or(&decisions, |decisions| match all {
                    _ if decisions.is_empty() => {
                        say!("No decisions. `nightloop decide TEXT --reason WHY` records one.")
                    }
                    true => {
                        terminal::table(decisions.iter().map(|made| [made.standing.to_string(), made.line()]), None)
                    }
                    false => terminal::table(decisions.iter().map(|made| [made.line()]), None),
                })?;
            }
            Self::Decide { decision, reason, confidence, rejected, supersedes, edit } => {
                let store = &writing()?.store;
                let new = Ruling {
                    confidence: Confidence::Confirmed,
                    supersedes: supersedes.map(String::from),
                    ..Ruling::default()
                };
                let old = edit.map(|id| store.decision(id)).transpose()?.map_or(new, |old| old.ruling);
                let (reason, confidence) = (reason.unwrap_or(old.reason), confidence.unwrap_or(old.confidence));
                let ruling = Ruling {
                    decision,
                    reason,
                    confidence,
                    rejected: given(rejected).unwrap_or(old.rejected),
                    supersedes: old.supersedes,
                };
                let saved = |id| store.edit_decision(id, &ruling, Author::default()).map(|()| id);
                say!("{}", edit.map_or_else(|| store.decide(&ruling, Author::default()), saved)?);
            }
            Self::Memory(command) => command.run()?,
            Self::Conversation(command) => command.run()?,
        }
        Ok(())
    }
}

impl MemoryCommand {
    fn run(self) -> Result<()> {
        let project =
            if matches!(self, Self::Search { .. } | Self::List { .. }) { reading()?.into() } else { writing()? };
        let (store, root) = (&project.store, &project.repo.root);
        let show = |memories: &Vec<Memory>| {
            let row = |memory: &Memory| {
                let remarks: Vec<_> = memory.paths.iter().map(String::as_str).chain(memory.staleness(root)).collect();
                [
                    memory.id.to_string(),
                    line(&memory.text, 4_000)
                        + &if remarks.is_empty() { String::new() } else { format!(" ({})", list(remarks)) },
                ]
            };
            if memories.is_empty() {
                say!("No memories found.")
            } else {
                terminal::table(memories.iter().map(row), None)
            }
        };
        match self {
            Self::Add { text, paths, force: true } => say!("{}", store.insert_memory(&text, &paths, None)?),
            Self::Add { text, paths, .. } => match store.remember(&text, &paths, None)? {
                Saved::New(id) => say!("{id}"),
                Saved::Resembles(old) => say!(
                    "Not saved, as {0} says nearly the same: {1}\n`nightloop memory edit {0} TEXT` changes that one; --force keeps both.",
                    old.id,
                    old.text
                ),
            },
            Self::Search { query, json } => json.or(&store.search_memories(&query.join(" "), 20)?, show)?,
            Self::List { stale, json } => {
                json.or(
                    &store
                        .memories(0, u32::MAX)?
                        .into_iter()
                        .filter(|memory| !stale || memory.staleness(root).is_some())
                        .collect(),
                    show,
                )?;
            }
            Self::Edit { id, text, paths } => {
                store.edit_memory(id, text.as_deref(), given(paths).as_deref())?;
                show(&vec![store.memory(id)?]);
            }
            Self::Forget { id } => {
                store.forget_memory(id)?;
                say!("Deleted {id}.");
            }
            Self::Import { folder } => {
                let claude = std::env::var_os("CLAUDE_CONFIG_DIR")
                    .map_or_else(|| std::env::home_dir().unwrap_or_default().join(".claude"), PathBuf::from);
                let name = project
                    .repo
                    .common
                    .parent()
                    .unwrap_or(root)
                    .to_string_lossy()
                    .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
                let (new, skipped) =
                    store.import_auto_memory(&folder.unwrap_or(claude.join("projects").join(name).join("memory")))?;
                say!("Imported {}.", count(new, "memory"));
                skipped.iter().for_each(|why| say!("  skipped {why}"));
            }
        }
        Ok(())
    }
}

impl ConversationCommand {
    fn run(self) -> Result<()> {
        let project = if matches!(self, Self::List { .. }) { reading()?.into() } else { writing()? };
        let store = &project.store;
        match self {
            Self::List { json } => {
                let row = |one: &store::knowledge::Conversation| {
                    [
                        one.label(),
                        if one.live { "live".into() } else { one.seen.to_string() },
                        line(one.handoff.summary.as_deref().unwrap_or_default(), 160),
                    ]
                };
                let show = |all: &Vec<_>| {
                    if all.is_empty() {
                        say!("No conversation has saved anything.")
                    } else {
                        terminal::table(all.iter().map(row), None)
                    }
                };
                json.or(&store.conversations(u32::MAX)?, show)
            }
            Self::Edit { conversation, summary, next, questions, files } => store.save_handoff(
                store.conversation(&conversation)?.id,
                Handoff { summary, next: given(next), questions: given(questions), files: given(files) },
            ),
            Self::Name { conversation, name } => store.name_conversation(store.conversation(&conversation)?.id, &name),
            Self::Fork { conversation, name } => store.fork_conversation(&conversation, &name).map(|id| say!("{id}")),
            Self::Merge { from, into } => store.merge_conversations(&from, &into),
            Self::Forget { conversation } => store.forget_conversation(store.conversation(&conversation)?.id),
        }
    }
}
