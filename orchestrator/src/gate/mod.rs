//! Gates: finding a project's own, running them, and keeping them honest.

mod detect;
mod honesty;
mod recipe;
mod trial;

pub use detect::{SETUP_INPUTS, detect, lock_command};
pub(crate) use honesty::{AGENT_SETTINGS, Inspection, UNTESTED, has_tests, inspect, is_untested};
pub use recipe::Recipe;
pub use trial::{Passed, Red};
