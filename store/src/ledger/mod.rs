//! What runs did and are doing. It reaches an agent only on request.

mod job;
mod landing;
mod pace;
mod progress;
mod request;
mod run;

pub use job::{JobKind, JobRecord};
pub use landing::{Landing, LandingState};
pub use pace::Pace;
pub use run::{Gate, QuotaSample, Run, SessionRecord};
