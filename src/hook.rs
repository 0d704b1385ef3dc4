//! Claude Code's hook. It never blocks or breaks a conversation: whatever goes wrong, it says nothing.

use std::path::{Path, PathBuf};

use anyhow::Result;
use orchestrator::Project;
use orchestrator::agent::desk::{self, Ask};
use serde::Deserialize;
use store::knowledge::{Cue, Moment};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    hook_event_name: String,
    session_id: String,
    agent_id: Option<String>,
    cwd: PathBuf,
    prompt: String,
    source: String,
    tool_name: String,
    tool_use_id: Option<String>,
    tool_input: serde_json::Value,
}

/// `night` is set in the hook that a run gives its agents. The plugin's own stands down for them.
pub fn run(night: bool) {
    let answer = || -> Result<Option<serde_json::Value>> {
        let payload: Payload = serde_json::from_str(&std::io::read_to_string(std::io::stdin())?)?;
        let context = match (std::env::var(desk::ADDRESS), night) {
            (Ok(address), true) => cue(&payload, |path| Some(path.into()))
                .map(|cue| desk::ask(&address, &Ask::Context(cue)))
                .transpose()?,
            (Err(_), false) => by_day(&payload)?,
            _ => None,
        };
        let output = |context| serde_json::json!({"hookSpecificOutput": {"hookEventName": payload.hook_event_name, "additionalContext": context}});
        Ok(context.filter(|context| !context.is_empty()).map(output))
    };
    if let Ok(Some(output)) = answer() {
        crate::terminal::print(&output.to_string());
    }
}

fn by_day(payload: &Payload) -> Result<Option<String>> {
    let folder = Path::new(".").join(&payload.cwd);
    let Some(project) = Project::existing(&folder)? else { return Ok(None) };
    let (store, root) = (&project.store, &project.repo.root);
    store.be_impatient()?;
    let within = |path: &str| {
        // The file may not exist yet, and the folder may have been reached through a link.
        let path = folder.join(path);
        let real =
            path.ancestors().find_map(|known| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?)))?;
        Some(real.strip_prefix(root).ok()?.to_string_lossy().into())
    };
    let Some(cue) = cue(payload, within) else { return Ok(None) };
    if matches!(cue.moment, Moment::Start) {
        orchestrator::spec::refresh(&project)?;
    }
    store.context_for(&cue, Some(root)).map(Some)
}

fn cue(payload: &Payload, within: impl Fn(&str) -> Option<String>) -> Option<Cue> {
    let moment = match &*payload.hook_event_name {
        // A resumed conversation still has all that it was told.
        "SessionStart" if payload.source == "resume" => Moment::Prompt(String::new()),
        "SessionStart" => Moment::Start,
        "SessionEnd" => Moment::End,
        "UserPromptSubmit" => Moment::Prompt(store::text::clip(&payload.prompt, 4_000).into()),
        "PreToolUse" => Moment::Tool {
            call: payload.tool_use_id.clone(),
            file: ["file_path", "notebook_path"]
                .iter()
                .find_map(|field| payload.tool_input[field].as_str())
                .and_then(within),
            edits: payload.tool_name.ends_with("Edit") || payload.tool_name == "Write",
        },
        _ => return None,
    };
    Some(Cue { session: payload.session_id.clone(), subagent: payload.agent_id.clone(), moment })
}
