//! Printing. Text from files and agents passes through here, so it can never control the terminal.

use std::io::{BufRead, IsTerminal, Write};

use anyhow::Result;
use console::{Alignment, StyledObject, measure_text_width, pad_str, style};

/// Prints a line of untrusted text. A closed pipe is not an error.
macro_rules! say {
    ($($format:tt)*) => { $crate::terminal::print(&$crate::terminal::tame(&format!($($format)*))) };
}

/// Replaces the characters that move the cursor, change colours or reorder text.
pub fn tame(text: &str) -> String {
    let is_wild = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    console::strip_ansi_codes(text).replace('\r', "").replace(is_wild, "\u{fffd}")
}

/// For text that is already tame, and may be styled.
pub fn print(text: &str) {
    let _ = writeln!(std::io::stdout().lock(), "{text}");
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&serde_json::to_string_pretty(value)?);
    Ok(())
}

pub fn fail(error: &anyhow::Error) {
    let hint = format!("\n{} ", style("hint:").for_stderr().cyan());
    let text = tame(&format!("{error:#}")).replace("\nhint: ", &hint);
    let _ = writeln!(std::io::stderr(), "{} {text}", style("error:").for_stderr().red().bold());
}

/// Colours a status or a result by whether it is good news.
pub fn tint(word: &str) -> StyledObject<&str> {
    match word.trim() {
        "done" | "passed" | "approved" | "landed" | "verified" => style(word).green(),
        "running" => style(word).cyan(),
        "todo" | "unverified" => style(word),
        "held" | "skipped" | "interrupted" => style(word).dim(),
        "failed" | "error" | "needs_fix" => style(word).red(),
        _ => style(word).yellow(),
    }
}

/// Prints rows in columns, by display width. The last column is not padded, and `status` is coloured.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>, status: Option<usize>) {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| tame(&cell).replace('\n', " "))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cell = |column: usize| {
            let padded = pad_str(&row[column], if column + 1 == N { 0 } else { widths[column] }, Alignment::Left, None);
            if Some(column) == status { tint(&padded).to_string() } else { padded.into() }
        };
        (0..N).map(cell).collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    if !rows.is_empty() {
        print(&rows.iter().map(line).collect::<Vec<_>>().join("\n"));
    }
}

pub fn is_attended() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

/// `None` at the end of input.
pub fn prompt(question: &str) -> Option<String> {
    let _ = write!(std::io::stdout(), "{} ", tame(question)).and_then(|()| std::io::stdout().flush());
    std::io::stdin().lock().lines().next()?.ok()
}
