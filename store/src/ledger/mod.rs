//! What runs did and are doing. It reaches an agent only on request.

mod job;
mod landing;
mod progress;
mod request;
mod run;

pub use job::{JobKind, JobRecord, Pace};
pub use landing::{Landing, LandingState};
pub use run::{Gate, QuotaSample, Run, SessionRecord};
