use anyhow::Result;
use clap::Subcommand;
use store::knowledge::Handoff;
use store::text::line;

use super::{Json, given, reading, writing};
use crate::terminal;

#[derive(Subcommand)]
pub enum Command {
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

impl Command {
    pub fn run(self) -> Result<()> {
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
