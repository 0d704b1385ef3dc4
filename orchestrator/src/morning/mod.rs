//! What the user does with a night's work: read it, try it, accept or reject it, or take it over.

mod accept;
mod by_hand;
mod errand;
mod lingering;
mod pull_request;
mod reject;
mod report;
mod story;

pub use accept::write_back;
pub(crate) use by_hand::{TRY_WORKTREE, has_edits};
pub use by_hand::{take_over, try_out};
pub use errand::{Asker, Errand, carry_out};
pub use lingering::Lingering;
pub use pull_request::pull_request;
pub use reject::retry;
pub(crate) use reject::settle_rejection;
pub use report::{Need, Report, RunStatus, report, report_for_review, status, usage};
pub use story::{Story, diff, log_of, patch, story};
