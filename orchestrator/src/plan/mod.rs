//! From the queue to a plan: which tasks a run takes, which files they touch, and when they will be done.

mod calendar;
pub mod draft;
mod footprint;
mod forecast;
mod guess;
pub mod planner;
mod queue;
mod recipe;

pub use calendar::Calendar;
pub use footprint::{CHANGELOGS, footprint, is_changelog};
pub use forecast::{Forecast, Planned, forecast};
pub use guess::Guesser;
pub use queue::{Queue, Scope};
pub(crate) use recipe::propose_recipe;
