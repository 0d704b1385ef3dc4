//! The landing branch, and the only ways in which it moves.

mod branch;
mod commit;
mod queue;
mod squash;

pub use branch::Branch;
pub(crate) use commit::message;
pub(crate) use queue::settle_pending;
