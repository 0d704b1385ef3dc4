//! Writes a recipe into the text of `nightloop.toml`, leaving the rest of it as it is.

use anyhow::Result;
use toml_edit::{Array, DocumentMut, Item, Table, Value};

use crate::Recipe;

/// `settings` with those parts of `recipe` that it does not have yet. A comment says where each came from.
pub fn with_recipe(settings: &str, recipe: &Recipe) -> Result<String> {
    let mut document: DocumentMut = settings.parse()?;
    let comment = |source: &str| store::text::line(source, 200);
    if !document.contains_key("setup") {
        let mut steps = Array::new();
        let mut last = String::new();
        for step in &recipe.setup {
            let from = comment(recipe.source_of(step));
            let above = if from == last { String::new() } else { format!("\n  # From {from}") };
            steps.push_formatted(Value::from(step).decorated(format!("{above}\n  "), ""));
            steps.set_trailing("\n");
            last = from;
        }
        steps.set_trailing_comma(true);
        document["setup"] = toml_edit::value(steps);
    }
    if !document.contains_key("services") {
        let tables = recipe.services.iter().map(table).collect::<Result<Vec<_>>>()?;
        // An empty list keeps services that the tests have no use for from being detected again.
        document["services"] = if tables.is_empty() {
            toml_edit::value(Array::new())
        } else {
            Item::ArrayOfTables(tables.into_iter().collect())
        };
    }
    let mut gates = toml_edit::ArrayOfTables::new();
    for gate in &recipe.gates {
        let mut table = table(gate)?;
        table.decor_mut().set_prefix(format!("\n# From {}\n", comment(recipe.source_of(gate))));
        gates.push(table);
    }
    document["gates"] = Item::ArrayOfTables(gates);
    Ok(document.to_string())
}

fn table(value: &impl serde::Serialize) -> Result<Table> {
    Ok(toml_edit::ser::to_document(value)?.into_table().into_iter().collect())
}
