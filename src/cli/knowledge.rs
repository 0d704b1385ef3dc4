//! The handoff store from the command line: all of it can be listed, edited and deleted.

use anyhow::Result;
use clap::Subcommand;
use store::knowledge::{Author, Confidence, Ruling};
use store::{DecisionId, problem};

use super::{Json, conversation, given, memory, reading, writing};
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
    Memory(memory::Command),
    /// What Claude Code conversations have saved for the next one
    #[command(subcommand)]
    Conversation(conversation::Command),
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
