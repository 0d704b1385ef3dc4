//! What the user does with a night's work: read it, try it, accept or reject it, or take it over.

mod by_hand;
mod decide;
mod pull_request;
mod report;
mod story;

pub(crate) use by_hand::{TRY_WORKTREE, has_edits};
pub use by_hand::{take_over, try_out};
pub(crate) use decide::settle_rejection;
pub use decide::{Errand, carry_out, retry, write_back};
pub use pull_request::pull_request;
pub use report::{Need, Report, RunStatus, report, report_for_review, status, usage};
pub use story::{Story, diff, log_of, story};
