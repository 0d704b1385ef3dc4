//! Backlogs as people already keep them: reading one, merging it into the queue, and ticking it off.

mod formats;
mod import;
mod item;
mod knowledge;
mod matching;
pub mod outline;
mod source;
mod write_back;

pub use import::Import;
pub use item::{Backlog, Item};
pub use source::{Input, discover};
