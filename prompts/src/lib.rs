//! What each agent is told, and the shape of its answer.

mod budget;
mod context;
mod report;
mod template;

pub use budget::{trim_diff, trim_log};
pub use context::{Assignment, Brief, Change, Evidence, Plan, RecipeQuestion, SectionText, SessionWork, Unplanned};
pub use report::{
    Blocker, DeveloperReport, Finding, FollowUp, Lesson, Outcome, PlannedTask, PlannerReport, ProposedTest,
    RecipeReport, ReviewReport, Role, SectionVerdict, Severity, Verdict, schema,
};
pub use template::{FOLDER, Prompt, Templates};
