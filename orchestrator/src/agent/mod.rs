//! Claude Code, headless: how it is started, how its stream is read, and how it reaches the store.

mod account;
mod call;
pub mod desk;
mod stream;

pub use account::Account;
pub(crate) use call::{Call, Conversation, Crew};
pub use stream::Reply;
