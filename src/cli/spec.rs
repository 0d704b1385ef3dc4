use anyhow::Result;
use clap::Subcommand;
use orchestrator::spec;
use store::{TaskId, problem, text};

use super::{Json, reading, writing};
use crate::show;

#[derive(Subcommand)]
pub enum Command {
    /// Tie a section to tasks, or to the section that it refines
    Link {
        /// FILE#SECTION, by the heading's anchor
        section: String,
        /// The tasks that implement it
        #[arg(required_unless_present = "parent")]
        ids: Vec<TaskId>,
        /// The section that this one refines, as a design does a spec
        #[arg(long, value_name = "FILE#SECTION")]
        parent: Option<String>,
    },
    /// Untie a section from a task, or with no task forget the section
    Unlink {
        /// FILE#SECTION
        section: String,
        /// The task
        id: Option<TaskId>,
    },
    /// Vouch that a section is true of the code as it is now
    Verify {
        /// FILE#SECTION
        section: String,
        /// A file that carries it; repeat it for more [default: those that did]
        #[arg(long = "file", value_name = "PATH")]
        files: Vec<String>,
    },
    /// Show coverage and drift, as a tree from spec to commit
    Status {
        /// File a task for each section that is stale or needs a fix
        #[arg(long)]
        file_tasks: bool,
        #[command(flatten)]
        json: Json,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Link { section, ids, parent } => {
                say!("Linked {}.", spec::link(&*writing()?, &section, &ids, parent.as_deref())?)
            }
            Self::Verify { section, files } => {
                say!("Verified {}.", orchestrator::block_on(spec::verify(&*writing()?, &section, &files))?)
            }
            Self::Unlink { section, id } => {
                let project = writing()?;
                if !project.store.unlink(&spec::name(&project, &section)?, id)? {
                    return Err(problem(
                        format!("{section} has no such link"),
                        "`nightloop spec status` lists the links",
                    ));
                }
                say!("Unlinked {section}.");
            }
            Self::Status { file_tasks, json } => {
                let project = reading()?;
                let filed = if file_tasks { spec::file_tasks(&project)? } else { Vec::new() };
                json.or(&spec::status(&project)?, |traces| {
                    show::specs(traces, &spec::uncovered(&project, traces))
                        .heading("Filed")
                        .item(text::list(filed))
                        .print();
                })?;
            }
        }
        Ok(())
    }
}
