//! The environment of agents and gates: the user's own, less whatever could push or deploy.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::git::LOCATION_VARIABLES;

/// What a Claude Code conversation passes to the commands that it starts. A trailing `*` stands for any ending.
pub const PARENT_CONVERSATION: &[&str] = &[
    "CLAUDECODE",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_MESSAGING_*",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_PID",
    "CLAUDE_EFFORT",
    "CLAUDE_PROJECT_DIR",
    "CLAUDE_PLUGIN_*",
    "CLAUDE_ENV_FILE",
];

const FORGE: &[&str] = &[
    "SSH_AUTH_SOCK",
    "SSH_AGENT_PID",
    "SSH_ASKPASS",
    "GIT_ASKPASS",
    "GIT_SSH*",
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_KEY_*",
    "GIT_CONFIG_VALUE_*",
    "GIT_CONFIG_PARAMETERS",
    "VSCODE_GIT_*",
    "GH_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITHUB_PAT",
    "GITHUB_PERSONAL_ACCESS_TOKEN",
    "GITLAB_TOKEN",
    "GITLAB_ACCESS_TOKEN",
    "GL_TOKEN",
    "CI_JOB_TOKEN",
    "BITBUCKET_*",
    "GITEA_TOKEN",
    "FORGEJO_TOKEN",
    "AZURE_DEVOPS_EXT_PAT",
    "CARGO_REGISTRY_TOKEN",
    "TWINE_PASSWORD",
    "UV_PUBLISH_*",
    "GPG_TTY",
];

/// Claude Code may need these to reach its model. The commands that it runs do not.
pub(super) const MODEL_AND_CLOUD: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "AZURE_CLIENT_SECRET",
    "ARM_CLIENT_SECRET",
    "CLOUDFLARE_API_TOKEN",
    "DIGITALOCEAN_ACCESS_TOKEN",
    "VERCEL_TOKEN",
    "FLY_API_TOKEN",
    "VAULT_TOKEN",
];

/// They would send a worktree's builds, or its imports, to the user's own checkout.
const CHECKOUT: &[&str] = &["CARGO_TARGET_DIR", "UV_PROJECT_ENVIRONMENT", "PWD", "OLDPWD"];

#[derive(Clone)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// The user's, without what ties it to the conversation or the git command that started nightloop.
    pub fn inherited(state: &Path) -> Self {
        let mut environment = Self(std::env::vars_os().collect());
        environment
            .remove(PARENT_CONVERSATION)
            .remove(LOCATION_VARIABLES)
            .remove(&[crate::run::control::DETACHED])
            .set(super::OWNER, state);
        environment
    }

    /// Nothing of the user's but the path.
    pub fn bare(state: &Path) -> Self {
        let mut environment = Self(std::env::vars_os().filter(|(name, _)| name == "PATH").collect());
        environment.set(super::OWNER, state);
        environment
    }

    pub fn without_forge(state: &Path) -> Self {
        let mut environment = Self::inherited(state);
        environment.remove(FORGE).remove(CHECKOUT).set("GIT_TERMINAL_PROMPT", "0").set("GIT_OPTIONAL_LOCKS", "0");
        // A remote's URL may hold a token, so pushes over the network are sent nowhere.
        for start in ["https://", "http://", "ssh://", "git://", "git@"] {
            environment.git_config("url.nightloop-never-pushes://.pushInsteadOf", start);
        }
        environment.git_config("credential.helper", "");
        environment
    }

    pub fn git_config(&mut self, key: &str, value: impl AsRef<OsStr>) {
        let number = self.get("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse::<u32>().ok()).unwrap_or(0);
        self.set(&format!("GIT_CONFIG_KEY_{number}"), key).set(&format!("GIT_CONFIG_VALUE_{number}"), value);
        self.set("GIT_CONFIG_COUNT", (number + 1).to_string());
    }

    /// Puts `folders` at the front of a variable such as `PATH`.
    pub fn prepend(&mut self, name: &str, folders: impl Iterator<Item = PathBuf>) {
        let mut all: Vec<PathBuf> = folders.collect();
        if all.is_empty() {
            return;
        }
        all.extend(self.get(name).into_iter().flat_map(std::env::split_paths));
        let mut seen = std::collections::HashSet::new();
        all.retain(|folder| seen.insert(folder.clone()));
        if let Ok(joined) = std::env::join_paths(all) {
            self.set(name, joined);
        }
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.0.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    pub fn remove(&mut self, patterns: &[&str]) -> &mut Self {
        let fits = |name: &str, pattern: &&str| {
            pattern.strip_suffix('*').map_or(name == *pattern, |start| name.starts_with(start))
        };
        self.0.retain(|name, _| !patterns.iter().any(|pattern| fits(&name.to_string_lossy(), pattern)));
        self
    }

    pub fn variables(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }
}
