//! Turns what the libraries return into pages, which the terminal, MCP and files all show.

mod page;
mod plan;
mod report;
mod specs;
mod task;

pub use page::Page;
pub use plan::plan;
pub use report::{report, status};
pub use specs::specs;
pub use task::{task, task_line};
