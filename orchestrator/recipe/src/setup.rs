//! The steps of a set-up. Each is a shell command that starts at the root.

use crate::ecosystem::{TABLE, Tool};
use crate::script::in_folder;
use crate::{Files, Machine, Part};

/// The folder that a step changes to, and its commands there.
pub fn parse(step: &str) -> (String, Vec<&str>) {
    let mut commands: Vec<&str> = step.split("&&").map(|command| command.trim_matches([' ', '{', '}', ';'])).collect();
    let folder = commands[0].strip_prefix("cd ").and_then(shlex::split).map(|words| words.join(" "));
    if folder.is_some() {
        commands.remove(0);
    }
    commands.retain(|command| !command.starts_with("export "));
    (folder.unwrap_or_default(), commands)
}

/// The tool whose dependencies a step installs.
pub(crate) fn installer(step: &str) -> Option<&'static Tool> {
    let (_, commands) = parse(step);
    let lines = commands.into_iter().flat_map(|command| command.split(['\n', ';', '\'']));
    lines.map(|line| line.trim().trim_start_matches("then ")).find_map(Tool::installing)
}

/// Whether all that a step does is to install into the worktree, so that a copy of the result will do for another.
pub fn is_portable(step: &str) -> bool {
    let (_, commands) = parse(step);
    let installs =
        |command: &&str| !command.contains(';') && Tool::installing(command).is_some_and(|tool| tool.portable);
    !commands.is_empty() && commands.iter().all(installs)
}

/// Whether a step makes or fills a virtualenv that is nightloop's idea, where the project names no tool that has one.
pub fn uses_own_virtualenv(step: &str) -> bool {
    let is_ours =
        |command: &&str| TABLE.prerequisite.iter().any(|row| row.run == *command || row.before.is_match(command));
    installer(step).is_some_and(|tool| tool.locks.is_empty()) && parse(step).1.iter().any(is_ours)
}

/// Whether running `step` can change what the `earlier` ones have installed.
pub fn may_disturb(step: &str, earlier: &[String]) -> bool {
    let place = |step: &str| (parse(step).0, installer(step).map(|tool| &tool.language));
    let (folder, language) = place(step);
    let is_near = |other: &str| crate::is_within(other, &folder) || crate::is_within(&folder, other);
    let mut others = earlier.iter().map(|other| place(other));
    // A new virtualenv also hides what the user's own Python has.
    language.is_none()
        || uses_own_virtualenv(step)
        || others.any(|(other, theirs)| is_near(&other) && theirs.is_none_or(|theirs| Some(theirs) == language))
}

/// How `tool` sets up `part`, which for a member of a workspace is done at the workspace's root.
pub(crate) fn of_tool(tool: &Tool, part: &Part, files: &Files, machine: &Machine) -> Vec<String> {
    let rows = tool.setup.iter().flat_map(|row| row.lines(tool, files, &part.workspace)).map(|(line, _)| line);
    let fetch = tool.fetch.clone().filter(|_| machine.is_offline);
    fetch.into_iter().chain(rows).map(|line| in_folder(&part.workspace, &line)).collect()
}

/// `steps` with their prerequisites, and each only once.
pub fn complete(steps: Vec<String>) -> Vec<String> {
    let mut whole: Vec<String> = Vec::new();
    for step in steps {
        let (folder, commands) = parse(&step);
        let lines: Vec<&str> = commands.iter().flat_map(|command| command.lines()).map(str::trim).collect();
        let needed = TABLE.prerequisite.iter().filter(|row| lines.iter().any(|line| row.before.is_match(line)));
        let needed: Vec<String> = needed.map(|row| in_folder(&folder, &row.run)).collect();
        for step in needed.into_iter().chain([step]) {
            if !whole.contains(&step) {
                whole.push(step);
            }
        }
    }
    whole
}
