//! Cuts evidence down to what matters.

use std::sync::LazyLock;

use regex::Regex;
use store::text::clip;

static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]").unwrap());
static FAULT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i-u)\b(?:fail(?:ed|ure|s)?|error|panicked|assert\w*|exception|traceback|denied|not ok)\b|^E  |Error:",
    )
    .unwrap()
});
static PASSING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\.\.\. ok$|^\s*(?:ok |PASS)| PASSED|\b0 failed").unwrap());

/// Keeps the end of a log and the lines around its first faults, in about `bytes`.
pub fn trim_log(log: &str, bytes: usize) -> String {
    let log = COLOUR.replace_all(log, "");
    let lines: Vec<_> = log.trim().lines().map(|line| clip(line.rsplit('\r').next().unwrap_or(line), 400)).collect();
    let faults = (0..lines.len()).filter(|&place| FAULT.is_match(&lines[place]) && !PASSING.is_match(&lines[place]));
    let around = faults.flat_map(|place| place.saturating_sub(1)..(place + 9).min(lines.len()));
    let (mut kept, mut used) = (vec![false; lines.len()], 0);
    let mut keep = |places: &mut dyn Iterator<Item = usize>, limit: usize| {
        for place in places {
            let size = if kept[place] { 0 } else { lines[place].len() + 1 };
            if used + size > limit {
                break;
            }
            (kept[place], used) = (true, used + size);
        }
    };
    keep(&mut { around }, bytes * 2 / 3);
    keep(&mut (0..lines.len()).rev(), bytes);
    let runs = kept.iter().zip(&lines).collect::<Vec<_>>();
    let text = |run: &[(&bool, &std::borrow::Cow<str>)]| match run[0].0 {
        true => run.iter().map(|(_, line)| &***line).collect::<Vec<_>>().join("\n"),
        false => format!("[… {} lines …]", run.len()),
    };
    runs.chunk_by(|a, b| a.0 == b.0).map(text).collect::<Vec<_>>().join("\n")
}

/// Shares `bytes` among the files of a diff, so that one large file cannot hide the others.
pub fn trim_diff(diff: &str, bytes: usize) -> String {
    if diff.len() <= bytes {
        return diff.into();
    }
    let files: Vec<&str> = diff.split("\ndiff --git ").collect();
    let mut sizes: Vec<usize> = files.iter().map(|file| file.len()).collect();
    sizes.sort();
    let (mut left, mut share) = (bytes, bytes);
    for (place, size) in sizes.iter().enumerate() {
        share = left / (sizes.len() - place);
        if *size > share {
            break;
        }
        left -= size;
    }
    let cut: Vec<_> = files.iter().map(|file| clip(file, share.max(200))).collect();
    clip(&cut.join("\ndiff --git "), bytes + bytes / 10).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_in_the_middle_of_a_long_log_survives() {
        let noise = "test error_paths::passes ... ok\n".repeat(5_000);
        let trimmed = trim_log(&format!("{noise}\x1b[31mFAILED\x1b[0m: totals\n  left: 3\n{noise}1 of 10001\n"), 2_000);
        assert!(trimmed.contains("FAILED: totals\n  left: 3") && trimmed.ends_with("1 of 10001"));
        assert!(trimmed.len() < 2_100);
    }

    #[test]
    fn a_large_file_does_not_hide_a_small_one() {
        let trimmed =
            trim_diff(&format!("diff --git a/big\n{}\ndiff --git a/small\n+key", "+x\n".repeat(9_000)), 1_000);
        assert!(trimmed.ends_with("a/small\n+key") && trimmed.len() <= 1_100);
    }
}
