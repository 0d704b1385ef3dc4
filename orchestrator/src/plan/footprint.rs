//! Which files count when two tasks are kept apart.

use store::glob::Glob;

use recipe::lock_command;

/// How the names of changelogs begin. Both sides of a conflict in one are kept.
pub const CHANGELOGS: &[&str] = &["CHANGELOG", "Changelog", "changelog", "CHANGES", "HISTORY", "NEWS"];

pub fn is_changelog(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    let (stem, extension) = name.split_once('.').unwrap_or((name, "md"));
    CHANGELOGS.contains(&stem) && matches!(extension, "md" | "txt" | "rst")
}

/// Leaves out lock files and changelogs: nearly every task touches them, and their conflicts need no model.
pub fn footprint(files: impl IntoIterator<Item = Glob>) -> Vec<Glob> {
    let counts = |file: &Glob| {
        let name = file.text().rsplit('/').next().unwrap_or_default();
        lock_command(name).is_none() && !is_changelog(name)
    };
    files.into_iter().filter(counts).collect()
}
