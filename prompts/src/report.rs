//! The reports that agents hand in. Doc comments on fields are sent to the model, so they are short.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use store::knowledge::Ruling;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Developer,
    Reviewer,
    Tester,
    Planner,
}

impl Role {
    pub fn word(self) -> &'static str {
        match self {
            Self::Developer => "developer",
            Self::Reviewer => "reviewer",
            Self::Tester => "tester",
            Self::Planner => "planner",
        }
    }
}

/// A JSON Schema for a model to read, without the keywords that tell it nothing.
pub fn schema<T: JsonSchema>() -> serde_json::Value {
    let trim = |schema: &mut schemars::Schema| {
        ["title", "default", "format"].iter().for_each(|keyword| drop(schema.remove(*keyword)))
    };
    let settings = schemars::generate::SchemaSettings::draft07().with(|settings| {
        // Claude Code exits without a word if the schema names a draft that it does not know.
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let mut schema = settings
        .with_transform(schemars::transform::RecursiveTransform(trim))
        .into_generator()
        .into_root_schema_for::<T>();
    schema.remove("description");
    schema.ensure_object().entry("properties").or_insert(serde_json::json!({}));
    schema.to_value()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Done,
    Blocked,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeveloperReport {
    pub outcome: Outcome,
    /// The whole change, earlier rounds included, in 1-4 sentences. It becomes the commit's body.
    pub summary: String,
    #[serde(default)]
    pub decisions: Vec<Ruling>,
    #[serde(default)]
    pub blockers: Vec<Blocker>,
    #[serde(default)]
    pub follow_ups: Vec<FollowUp>,
    #[serde(default)]
    pub lessons: Vec<Lesson>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Blocker {
    pub title: String,
    #[serde(default)]
    pub detail: String,
    #[serde(default)]
    pub needs_human: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FollowUp {
    pub title: String,
    #[serde(default)]
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lesson {
    pub text: String,
    /// Folders or globs where it applies
    #[serde(default)]
    pub paths: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approve,
    RequestChanges,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Blocker,
    Major,
    Minor,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub severity: Severity,
    #[serde(default)]
    pub file: Option<String>,
    pub problem: String,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = self.file.iter().filter(|file| !file.is_empty()).map(|file| format!(" {file}")).collect::<String>();
        write!(f, "[{}]{place}: {}", format!("{:?}", self.severity).to_lowercase(), self.problem)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SectionVerdict {
    /// As named in the prompt
    pub section: String,
    /// Whether the code does what it says
    pub holds: bool,
    #[serde(default)]
    pub problem: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReviewReport {
    pub verdict: Verdict,
    #[serde(default)]
    pub summary: String,
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// The criteria that the change does not meet
    #[serde(default)]
    pub unmet_criteria: Vec<String>,
    #[serde(default)]
    pub sections: Vec<SectionVerdict>,
}

impl ReviewReport {
    /// Why the change goes back, if it does. An approval that lists a serious fault is no approval.
    pub fn objections(&self) -> Vec<String> {
        let refused = self.verdict == Verdict::RequestChanges;
        let findings = self.findings.iter().filter(|finding| refused || finding.severity != Severity::Minor);
        let mut objections: Vec<String> = findings.map(Finding::to_string).collect();
        objections.extend(self.unmet_criteria.iter().map(|criterion| format!("Not met: {criterion}")));
        if refused {
            let broken = self.sections.iter().filter(|section| !section.holds);
            objections.extend(broken.map(|section| format!("{}: {}", section.section, section.problem)));
            objections.extend(objections.is_empty().then(|| self.summary.clone()));
        }
        objections
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlannerReport {
    pub tasks: Vec<PlannedTask>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PlannedTask {
    /// The task's id; for a new task, a short key of your own
    #[serde(alias = "key")]
    pub id: String,
    /// New tasks only
    pub title: String,
    /// New tasks only
    pub notes: String,
    /// New tasks only
    pub criteria: Vec<String>,
    /// New tasks only: anchors of the spec's sections that it implements
    pub sections: Vec<String>,
    pub files: Vec<String>,
    pub after: Vec<String>,
    /// A developer's time, not an agent's
    pub estimate_minutes: Option<f64>,
    /// Only if a person must answer before it starts
    pub question: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RecipeReport {
    pub setup: Vec<String>,
    pub tests: Vec<ProposedTest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProposedTest {
    pub command: String,
    /// From the root
    #[serde(default)]
    pub folder: String,
}
