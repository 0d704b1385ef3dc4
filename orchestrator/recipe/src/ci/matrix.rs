//! Chooses the one cell of a job's matrix that is most like this machine.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::expression::value_of;
use super::job::names_suite;
use crate::Machine;
use crate::files::{entries, items, scalar};

/// GitHub's own limit.
const MOST_CELLS: usize = 256;
const MOST_FURTHER_CELLS: usize = 11;

static UNUSUAL: LazyLock<Regex> = LazyLock::new(|| {
    let words = "nightly|beta|alpha|head|master|main|dev|canary|next|pypy|graal|jruby|truffle|low|min|old|msrv|\
        musl|arm|aarch|wasm|i686|32|clang|valgrind|sanit|[amtu]b?san";
    Regex::new(&format!(r"(?i)(^|[^a-z])({words})|\dt$|^(check|docs|lint)$")).unwrap()
});

type Cell = Map<String, Value>;

/// The best cell, then those that differ from it only in which tests they run: in a value that names tests or that
/// `is_folder`. `None` if the matrix is only known during a run. Single axes of that kind come second.
pub fn best_cells(
    matrix: &Value,
    contexts: &Value,
    machine: &Machine,
    is_folder: impl Fn(&str) -> bool,
) -> Option<(Vec<Cell>, Vec<String>)> {
    let matrix = value_of(matrix, contexts)?;
    let (mut cells, mut unknown, mut axes) = (vec![Cell::new()], Vec::new(), Vec::new());
    for (name, values) in entries(&matrix).filter(|(name, _)| !["include", "exclude"].contains(&name.as_str())) {
        let Some(values) = value_of(values, contexts) else {
            unknown.push(name.clone());
            continue;
        };
        // The best values go first, so that the limit cuts off the worst cells.
        let mut values = items(&values).to_vec();
        values.sort_by_cached_key(|value| distance(name, value, machine));
        let with_each = |cell: &Cell| {
            let with = |value: &Value| cell.clone().into_iter().chain([(name.clone(), value.clone())]).collect();
            values.iter().map(with).collect::<Vec<Cell>>()
        };
        cells = cells.iter().flat_map(with_each).take(MOST_CELLS).collect();
        axes.push(name);
    }
    let fits = |cell: &Cell, (name, value): (&String, &Value)| cell.get(name).map(scalar) == Some(scalar(value));
    cells.retain(|cell| !items(&matrix["exclude"]).iter().any(|rule| entries(rule).all(|entry| fits(cell, entry))));
    cells.retain(|cell| !cell.is_empty());
    let original = cells.len();
    for extra in items(&value_of(&matrix["include"], contexts)?).iter().take(MOST_CELLS) {
        let extra = extra.as_object()?;
        let extends =
            |cell: &&mut Cell| extra.iter().filter(|(name, _)| axes.contains(name)).all(|one| fits(cell, one));
        let extended = cells[..original].iter_mut().filter(extends).map(|cell| cell.extend(extra.clone())).count();
        if extended == 0 {
            cells.push(extra.clone());
        }
    }
    // A cell with more fields usually has extra duties, such as sending coverage.
    let rank = |cell: &Cell| (cell.iter().map(|(name, value)| distance(name, value, machine)).sum::<i32>(), cell.len());
    cells.sort_by_key(rank);
    let best = cells.first().cloned().unwrap_or_default();
    let selects = |value: &Value| value.as_str().is_some_and(|text| names_suite(text) || is_folder(text));
    let is_further = |cell: &Cell| {
        let mut differences = cell.iter().filter(|(name, value)| best.get(*name) != Some(value)).peekable();
        differences.peek().is_some() && differences.all(|(name, value)| name == "name" || selects(value))
    };
    let further: Vec<Cell> = cells.into_iter().filter(is_further).take(MOST_FURTHER_CELLS).collect();
    Some(([vec![best], further].concat(), unknown))
}

/// How far one value of a cell is from an ordinary build on this machine.
fn distance(name: &str, value: &Value, machine: &Machine) -> i32 {
    let Some(text) = scalar(value).map(|text| text.to_lowercase()) else {
        return entries(value).map(|(name, value)| distance(name, value, machine)).sum();
    };
    let is_our_python = |version: &String| {
        (name.to_lowercase().contains("py") && text == *version)
            || text.starts_with(&format!("py{}", version.replace('.', "")))
    };
    if text.contains("windows") {
        100
    } else if text.contains("macos") {
        if cfg!(target_os = "macos") { 0 } else { 50 }
    } else if machine.python.as_ref().is_some_and(is_our_python) || text == "stable" {
        -5
    } else if UNUSUAL.is_match(&text) || (name == "experimental" && text == "true") {
        5
    } else {
        0
    }
}
