//! The whole store as JSON that imports again, and as Markdown to read.

use anyhow::Result;
use rusqlite::types::{Value as Sql, ValueRef};
use serde_json::{Map, Value, json};

use crate::database::MIGRATIONS;
use crate::queue::Status;
use crate::{Store, problem, text};

pub(crate) const HEADING: &str = "# nightloop store\n";
/// Parents before children. Indexes, caches and what only a live process needs are left out.
const TABLES: &[&str] = &[
    "tasks",
    "dependencies",
    "filings",
    "notes",
    "runs",
    "jobs",
    "quota",
    "sessions",
    "landings",
    "decisions",
    "memories",
    "imports",
    "conversations",
    "sections",
    "links",
];
/// Columns that hold JSON, which is written out as such so that the file can be read.
const NESTED: &[(&str, &str)] = &[
    ("tasks", "spec"),
    ("tasks", "origin"),
    ("tasks", "imported"),
    ("tasks", "guess"),
    ("runs", "run"),
    ("sessions", "handoff"),
    ("landings", "landing"),
    ("decisions", "decision"),
    ("memories", "paths"),
    ("conversations", "handoff"),
    ("sections", "section"),
];

impl Store {
    pub fn export_json(&self) -> Result<Value> {
        let mut export = json!({"nightloop_export": MIGRATIONS.len(), "identity": self.fact::<String>("identity")?});
        for table in TABLES {
            let columns = self.columns(table)?;
            let rows = self.rows(&format!("SELECT * FROM {table}"), [], |row| {
                let cell = |(index, column): (usize, &String)| {
                    let value = match row.get_ref(index)? {
                        ValueRef::Integer(number) => number.into(),
                        ValueRef::Real(number) => number.into(),
                        ValueRef::Null => Value::Null,
                        _ if NESTED.contains(&(table, column)) => row.get(index)?,
                        _ => row.get::<_, String>(index)?.into(),
                    };
                    Ok((column.clone(), value))
                };
                columns.iter().enumerate().map(cell).collect::<rusqlite::Result<Map<_, _>>>()
            })?;
            export[table] = rows.into();
        }
        Ok(export)
    }

    /// Brings back whatever of an export the store lacks, under the same ids. Returns how many rows that was.
    pub fn restore(&self, export: &Value) -> Result<usize> {
        if export["nightloop_export"].as_u64().is_none_or(|version| version > MIGRATIONS.len() as u64) {
            return Err(problem("this export was written by a newer nightloop", "upgrade nightloop"));
        }
        self.change_queue(|| {
            let sql = "SELECT 1 FROM tasks UNION SELECT 1 FROM decisions UNION SELECT 1 FROM memories UNION SELECT 1 FROM runs";
            // A copy keeps its own identity, since the two will give the same ids to different things.
            let digest = Some(text::digest(export.to_string()));
            if self.fact::<Value>("identity")?.as_ref() != Some(&export["identity"]) && self.fact("restored from")? != digest {
                if self.value::<u32>(sql, [])?.is_some() {
                    let hint = "import it in a repository whose store is empty, so that no two things share an id";
                    return Err(problem("this export comes from another store, and this one is not empty", hint));
                }
                self.set_fact("restored from", &digest)?;
                self.execute("DELETE FROM conversations WHERE saved IS NULL", [])?;
            }
            let mut restored = 0;
            for table in TABLES {
                let columns = self.columns(table)?;
                let marks = vec!["?"; columns.len()].join(", ");
                let sql = format!("INSERT INTO {table} VALUES ({marks}) ON CONFLICT DO NOTHING");
                for row in export[table].as_array().into_iter().flatten() {
                    restored += self.execute(&sql, rusqlite::params_from_iter(columns.iter().map(|name| cell(&row[name]))))?;
                }
            }
            self.tasks()?.iter().try_for_each(|task| self.index_task(task.id, &task.spec))?;
            self.all_decisions()?.iter().try_for_each(|decision| self.stand(decision.id, decision.standing))?;
            self.memories(0, u32::MAX)?.iter().try_for_each(|m| self.index_memory(m.id, &m.text, &m.paths))?;
            self.refuse_cycles()?;
            Ok(restored)
        })
    }

    fn columns(&self, table: &str) -> Result<Vec<String>> {
        self.values("SELECT name FROM pragma_table_info(?)", [table])
    }

    pub fn export_markdown(&self) -> Result<String> {
        let indented = |text: &str| text.lines().map(|line| format!("  {line}\n")).collect::<String>();
        let mut page = format!("{HEADING}\n## Tasks\n\n");
        for task in self.tasks()? {
            let tick = if task.status == Status::Done { 'x' } else { ' ' };
            let after =
                if task.after.is_empty() { String::new() } else { format!(", after {}", text::list(&task.after)) };
            page += &format!("- [{tick}] {} {} ({}{after})\n", task.id, task.spec.title, task.status);
            let spec = &task.spec;
            let fields = [
                ("Files", text::list(&spec.files)),
                ("Labels", text::list(&spec.labels)),
                ("Estimate", text::list(spec.estimate_minutes)),
                ("Due", text::list(spec.due)),
                ("Milestone", text::list(&spec.milestone)),
            ];
            page.extend(
                fields
                    .iter()
                    .filter(|(_, value)| !value.is_empty())
                    .map(|(name, value)| format!("  {name}: {value}\n")),
            );
            page += &indented(&task.spec.notes);
            page += &indented(task.reason.as_deref().unwrap_or_default());
            page.extend(task.spec.criteria.iter().map(|criterion| format!("  - {criterion}\n")));
            page.extend(self.notes(task.id)?.iter().map(|note| indented(&format!("{}: {}", note.kind, note.text))));
        }
        page += "\n## Decisions\n\n";
        for made in self.all_decisions()? {
            let ruling = &made.ruling;
            page += &format!("- {} ({}, {}) {}\n", made.id, made.standing, ruling.confidence, ruling.decision);
            page += &indented(&ruling.reason);
            page.extend(ruling.rejected.iter().map(|option| format!("  - Rejected: {option}\n")));
        }
        page += "\n## Memories\n\n";
        for memory in self.memories(0, u32::MAX)?.iter().rev() {
            page += &format!("- {} {}\n{}", memory.id, text::list(&memory.paths), indented(&memory.text));
        }
        page += "\n## Conversations\n\n";
        for conversation in self.conversations(u32::MAX)? {
            page += &format!("- {}\n", conversation.label());
            let handoff = conversation.handoff;
            page += &indented(&handoff.summary.unwrap_or_default());
            for (label, items) in [("Next", handoff.next), ("Question", handoff.questions), ("File", handoff.files)] {
                page.extend(items.into_iter().flatten().map(|item| format!("  - {label}: {item}\n")));
            }
        }
        page += "\n## Spec sections\n\n";
        for section in self.sections()? {
            page += &format!("- {} ({}) {}\n", section.name, section.state, text::list(self.tasks_of(&section.name)?));
        }
        Ok(page)
    }
}

fn cell(value: &Value) -> Sql {
    match value {
        Value::Null => Sql::Null,
        Value::String(text) => Sql::Text(text.clone()),
        Value::Number(number) => number.as_i64().map_or(Sql::Real(number.as_f64().unwrap_or_default()), Sql::Integer),
        nested => Sql::Text(nested.to_string()),
    }
}
