//! `.env` files, and the `${NAME}` references in them and in compose files.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^[ \t\x{feff}]*(?:export +)?([A-Za-z_]\w*) *[=:] *(?:"([^"\n]*)"|'([^'\n]*)'|([^\s#]*))"#)
        .unwrap()
});
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{(\w+)(?::?([-?])([^}]*))?\}|\$(\w+)").unwrap());

/// A longer value is left as it is written, so that references to references cannot grow without bound.
const LONGEST_VALUE: usize = 4_096;

/// The variables that a `.env` file sets. References to the user's environment stay as they are.
pub fn parse(text: &str) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for found in ASSIGNMENT.captures_iter(text) {
        let value = found.get(2).or(found.get(3)).or(found.get(4)).map_or("", |value| value.as_str());
        variables.insert(found[1].to_owned(), expand(value, &variables));
    }
    variables
}

/// Fills in the references whose values are known, or have a default.
pub(crate) fn expand(text: &str, known: &BTreeMap<String, String>) -> String {
    let value = |found: &Captures| {
        let name = found.get(1).or(found.get(4)).map_or("", |name| name.as_str());
        let default = found.get(3).filter(|_| &found[2] == "-").map(|default| default.as_str());
        known.get(name).map(String::as_str).or(default).unwrap_or(&found[0]).to_owned()
    };
    Some(text)
        .filter(|text| text.len() <= LONGEST_VALUE)
        .map(|text| REFERENCE.replace_all(text, value))
        .filter(|filled| filled.len() <= LONGEST_VALUE)
        .map_or(text.into(), Into::into)
}

/// Whether tests usually load the file called `name`. Of two in one folder, the later in order of name wins.
pub fn is_loaded_by_tests(name: &str) -> bool {
    [".env", ".env.local", ".env.test", ".env.test.local", ".env.testing", ".flaskenv"].contains(&name)
}
