//! What agents and conversations are told: the brief, decisions, memories and linked sections.

mod brief;
mod conversation;
mod decision;
mod inject;
mod memory;
mod section;
pub mod words;

pub use conversation::{Conversation, Handoff};
pub use decision::{Author, Confidence, Decision, Ruling, Standing};
pub use inject::{Cue, Moment};
pub use memory::{Memory, Saved};
pub use section::{Section, SectionState};
