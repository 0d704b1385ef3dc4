use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use store::MemoryId;
use store::knowledge::{Memory, Saved};
use store::text::{count, line, list};

use super::{Json, given, reading, writing};
use crate::terminal;

#[derive(Subcommand)]
pub enum Command {
    /// Save a memory, unless one says nearly the same
    Add {
        /// The rule or trap
        text: String,
        /// A folder or glob where it applies, from the repository's root; repeat it for more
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

impl Command {
    pub fn run(self) -> Result<()> {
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
                    "Not saved, as {0} is about the same thing: {1}\n`nightloop memory edit {0} TEXT` changes that one; --force keeps both.",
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
