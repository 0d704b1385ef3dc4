//! The loop: plan, develop, test, review, land.
//!
//! To follow a task, read `schedule::Stage`, then `work`, which does each stage's job, then `land`.
//! `run` ties them together, and `morning` holds what the user does with the result.

pub mod agent;
pub mod gate;
pub mod git;
pub mod land;
pub mod morning;
pub mod plan;
mod prepare;
pub mod process;
mod project;
pub mod run;
pub mod schedule;
pub mod settings;
pub mod spec;
mod work;

pub use project::{Project, block_on, state_home};
