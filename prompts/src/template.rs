//! The templates, and the user's own in their place.

use std::path::Path;

use anyhow::Result;
use minijinja::{Environment, UndefinedBehavior, Value};
use store::{problem, text};

use crate::{
    Assignment, Change, DeveloperReport, Plan, PlannerReport, RecipeQuestion, RecipeReport, ReviewReport, Role,
    SessionWork, schema,
};

/// Where in a checkout a file of the same name replaces a template.
pub const FOLDER: &str = ".nightloop/prompts";

macro_rules! templates {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../templates/", $name)))),+] };
}

const BUILT_IN: &[(&str, &str)] = templates!(
    "task.md",
    "evidence.md",
    "developer.md",
    "rework.md",
    "reviewer.md",
    "tester.md",
    "session.md",
    "planner.md",
    "draft.md",
    "recipe.md"
);

#[derive(Clone, Copy)]
pub enum Prompt<'a> {
    Develop(&'a Assignment),
    /// For a conversation that is resumed, and so has all the rest.
    Rework(&'a Assignment),
    Review(&'a Change),
    Probe(&'a Change),
    Audit(&'a SessionWork),
    Plan(&'a Plan),
    Draft(&'a Plan),
    Recipe(&'a RecipeQuestion),
}

impl Prompt<'_> {
    pub fn role(self) -> Role {
        match self {
            Self::Develop(_) | Self::Rework(_) => Role::Developer,
            Self::Review(_) | Self::Audit(_) => Role::Reviewer,
            Self::Probe(_) => Role::Tester,
            Self::Plan(_) | Self::Draft(_) | Self::Recipe(_) => Role::Planner,
        }
    }

    /// The JSON Schema of the report that it asks for.
    pub fn schema(self) -> serde_json::Value {
        match self {
            Self::Develop(_) | Self::Rework(_) => schema::<DeveloperReport>(),
            Self::Review(_) | Self::Audit(_) | Self::Probe(_) => schema::<ReviewReport>(),
            Self::Plan(_) | Self::Draft(_) => schema::<PlannerReport>(),
            Self::Recipe(_) => schema::<RecipeReport>(),
        }
    }
}

pub struct Templates(Environment<'static>);

impl Templates {
    /// Loads the templates and tries each, so that a slip in the user's own shows before the night.
    pub fn load(checkout: &Path) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_trim_blocks(true);
        environment.set_keep_trailing_newline(true);
        for (name, built_in) in BUILT_IN {
            let own = checkout.join(FOLDER).join(name);
            let source = if own.exists() { text::read(&own)? } else { (*built_in).into() };
            environment.add_template_owned(*name, source).map_err(broken)?;
        }
        let templates = Self(environment);
        let (assignment, change, work, plan, question) = Default::default();
        use Prompt::*;
        for prompt in [
            Develop(&assignment),
            Rework(&assignment),
            Review(&change),
            Probe(&change),
            Audit(&work),
            Plan(&plan),
            Draft(&plan),
            Recipe(&question),
        ] {
            templates.render(prompt)?;
        }
        Ok(templates)
    }

    pub fn render(&self, prompt: Prompt) -> Result<String> {
        let (name, context) = match prompt {
            Prompt::Develop(context) => ("developer.md", Value::from_serialize(context)),
            Prompt::Rework(context) => ("rework.md", Value::from_serialize(context)),
            Prompt::Review(context) => ("reviewer.md", Value::from_serialize(context)),
            Prompt::Probe(context) => ("tester.md", Value::from_serialize(context)),
            Prompt::Audit(context) => ("session.md", Value::from_serialize(context)),
            Prompt::Plan(context) => ("planner.md", Value::from_serialize(context)),
            Prompt::Draft(context) => ("draft.md", Value::from_serialize(context)),
            Prompt::Recipe(context) => ("recipe.md", Value::from_serialize(context)),
        };
        self.0.get_template(name).and_then(|template| template.render(context)).map_err(broken)
    }
}

fn broken(error: minijinja::Error) -> anyhow::Error {
    problem(format!("a prompt template is broken: {error}"), format!("mend or remove that file in {FOLDER}"))
}
