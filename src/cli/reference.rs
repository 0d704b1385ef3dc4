//! Generates the command and settings references, and checks that docs/ has them as they are.

use clap::CommandFactory;
use serde_json::Value;

fn commands(command: &clap::Command, page: &mut String) {
    for command in command.get_subcommands().filter(|command| command.get_name() != "help") {
        let usage = command.clone().render_usage().to_string().replace("Usage: ", "").replace(" [OPTIONS]", "");
        *page += &format!("\n## `{}`\n\n{}.\n", usage.lines().next().unwrap(), command.get_about().unwrap());
        let is_own =
            |argument: &&clap::Arg| !argument.is_hide_set() && !argument.is_global_set() && argument.get_id() != "help";
        let row = |argument: &clap::Arg| {
            let short = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
            format!(
                "| `{short}{}` | {} |\n",
                argument.to_string().replace('|', "\\|"),
                argument.get_help().expect("every argument has help")
            )
        };
        let rows: String = command.get_arguments().filter(is_own).map(row).collect();
        *page += &if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") };
        commands(command, page);
    }
}

fn settings(schema: &Value, defaults: &Value, table: &str, page: &mut String) {
    for (name, field) in schema["properties"].as_object().unwrap() {
        let default = &defaults[name];
        match default.as_object().filter(|fields| !fields.is_empty()) {
            Some(_) => settings(field, default, &format!("{name}."), page),
            None => {
                let shown = Some(default.to_string())
                    .filter(|text| !["null", "[]", "{}"].contains(&&**text))
                    .map(|text| format!("`{text}`"));
                *page += &format!(
                    "| `{table}{name}` | {} | {} |\n",
                    shown.unwrap_or_default(),
                    field["description"].as_str().unwrap()
                );
            }
        }
    }
}

/// Everything after the marker is generated.
fn check(name: &str, generated: &str) {
    const MARKER: &str = "<!-- Generated from here on: UPDATE_DOCS=1 cargo test reference -->\n";
    let path = format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(&path).unwrap();
    let current = format!("{}{MARKER}{generated}", page.split(MARKER).next().unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, current).unwrap();
    }
    assert!(page == current, "docs/{name} is out of date; run `UPDATE_DOCS=1 cargo test reference`");
}

#[test]
fn the_command_reference_is_current() {
    let (mut command, mut page) = (super::Cli::command(), String::new());
    command.build();
    commands(&command, &mut page);
    check("commands.md", &page);
}

#[test]
fn the_settings_reference_is_current() {
    use orchestrator::settings::Settings;
    let mut page = "\n| Key | Default | Meaning |\n|---|---|---|\n".to_owned();
    settings(&prompts::schema::<Settings>(), &serde_json::json!(Settings::default()), "", &mut page);
    check("settings.md", &page);
}
