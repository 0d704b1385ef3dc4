//! Whether Claude Code is there and logged in, and who pays. None of this makes a model request.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use store::{problem, text};

use crate::Project;
use crate::process::{Environment, Exit, capture};
use crate::settings::Settings;

/// The version that the tests run against. Older ones may lack a flag that agents are started with.
const TESTED: [u32; 3] = [2, 1, 358];

pub struct Account {
    pub version: String,
    /// What is billed by the token, unless it is a subscription.
    pub metered: Option<String>,
}

impl Account {
    pub async fn check(project: &Project, settings: &Settings) -> Result<Self> {
        let (program, environment) = (&settings.agent.program, Environment::without_forge(&project.state));
        let ask = |arguments: &[&str]| {
            let command = [&**program].iter().chain(arguments).map(Into::into).collect();
            capture(command, &project.repo.root, &environment, Duration::from_secs(60))
        };
        let ((exit, version), (_, status)) = tokio::try_join!(ask(&["--version"]), ask(&["auth", "status"]))?;
        if exit != Exit::Code(0) {
            let hint = "install it with `npm install -g @anthropic-ai/claude-code`, or name it with the setting `agent.program`";
            return Err(problem(
                format!(
                    "Claude Code (`{program}`) does not start: {}",
                    text::line(version.trim_start_matches("error: "), 200)
                ),
                hint,
            ));
        }
        let numbers = |word: &str| word.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<u32>>>();
        let version = version
            .split_whitespace()
            .find(|word| word.contains('.') && numbers(word).is_some())
            .unwrap_or("of unknown version");
        if numbers(version).is_some_and(|numbers| numbers[..] < TESTED[..]) {
            let [major, minor, patch] = TESTED;
            return Err(problem(
                format!("Claude Code {version} is too old: {major}.{minor}.{patch} or later is needed"),
                "run `claude update`",
            ));
        }
        let json = status
            .find('{')
            .and_then(|start| serde_json::Deserializer::from_str(&status[start..]).into_iter::<Value>().next()?.ok());
        let Some(status) = json.filter(|status| status["loggedIn"] == true) else {
            let hint = "run `claude auth login`; a token in CLAUDE_CODE_OAUTH_TOKEN does not reach commands started inside Claude Code";
            return Err(problem("Claude Code is not logged in", hint));
        };
        let metered = match (status["apiProvider"].as_str(), status["apiKeySource"].as_str()) {
            (Some(provider), _) if provider != "firstParty" => Some(format!("your {provider} account")),
            (_, Some(source)) if source != "none" => Some(format!("the API key from {source}")),
            _ if environment.get("ANTHROPIC_AUTH_TOKEN").is_some() => Some("the token in ANTHROPIC_AUTH_TOKEN".into()),
            _ => {
                status["authMethod"].as_str().filter(|method| method.contains("api_key")).map(|_| "your API key".into())
            }
        };
        Ok(Self { version: version.into(), metered })
    }
}
