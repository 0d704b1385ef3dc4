//! Gates: running them, and keeping them honest. The `recipe` crate finds them.

mod honesty;
mod project_recipe;
mod trial;
mod turns;

pub(crate) use honesty::{AGENT_SETTINGS, Inspection, UNTESTED, inspect, is_untested};
pub(crate) use project_recipe::{definition, files_of, given_gates, with_settings};
pub(crate) use trial::BaseTrial;
pub use trial::{Passed, Red};
