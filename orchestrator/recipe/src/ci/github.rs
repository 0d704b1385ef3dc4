//! GitHub Actions, and Gitea's and Forgejo's, which have the same format.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::expression::{holds, interpolate, value_of};
use super::matrix::best_cells;
use super::{Job, MOST_JOBS, Step, Variables, unreadable};
use crate::files::{entries, items, resolve, scalar};
use crate::{Files, Kind, Machine, Service, WORKTREE};

const FOLDERS: &[&str] = &[".github/workflows", ".gitea/workflows", ".forgejo/workflows"];
/// How deeply workflows and actions of the repository may call each other, and the steps that one job may have.
const DEEPEST: u32 = 3;
const MOST_STEPS: usize = 200;

static SECRET: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{\{[^}]*\b(secrets[.\[]|github\.token)").unwrap());
static EXPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^echo ["']?([\w-]+)=((?:\$NIGHTLOOP_WORKTREE)?[^"'$`\n]*?)["']? *>> *"?\$\{?GITHUB_(ENV|OUTPUT)"#)
        .unwrap()
});

struct Reader<'a> {
    files: &'a Files<'a>,
    machine: &'a Machine,
    jobs: Vec<Job>,
}

/// What a step inherits.
#[derive(Clone)]
struct Scope {
    contexts: Value,
    folder: Value,
    /// Where the repository is checked out, below the runner's workspace.
    checkout: String,
    /// Variables that hold a secret, and expressions for the axes of the matrix that have no value.
    unavailable: Vec<String>,
}

pub fn jobs(files: &Files, machine: &Machine, notes: &mut Vec<String>) -> Vec<Job> {
    let mut reader = Reader { files, machine, jobs: Vec::new() };
    let paths = FOLDERS.iter().flat_map(|folder| files.under(folder));
    for file in paths.filter(|path| path.ends_with(".yml") || path.ends_with(".yaml")).take(MOST_JOBS) {
        match files.yaml(file) {
            Ok(workflow) if runs_on_pull_requests(&workflow["on"]) => reader.workflow(file, &workflow, json!({}), 0),
            Ok(_) => {}
            Err(why) => notes.push(unreadable(file, &why)),
        }
    }
    reader.jobs
}

/// A push to any branch is also one to a pull request's.
fn runs_on_pull_requests(on: &Value) -> bool {
    let names = |event: &str| on.get(event).is_some() || items(on).iter().any(|item| item == event);
    let is_for_any_branch = match items(&on["push"]["branches"]) {
        [] => on["push"].get("tags").is_none(),
        branches => branches.iter().any(|branch| branch == "*" || branch == "**"),
    };
    let closes = items(&on["pull_request"]["types"]) == ["closed"];
    (names("pull_request") && !closes) || names("merge_group") || (names("push") && is_for_any_branch)
}

impl Scope {
    fn text(&self, field: &Value) -> Option<String> {
        let text = scalar(field)?;
        let is_unavailable = SECRET.is_match(&text) || self.unavailable.iter().any(|name| text.contains(name));
        if is_unavailable { None } else { interpolate(&text, &self.contexts) }
    }

    fn set_variables(&mut self, table: &Value) {
        for (name, value) in entries(table) {
            match self.text(value) {
                Some(text) => self.contexts["env"][name] = text.into(),
                None if SECRET.is_match(&value.to_string()) => {
                    self.unavailable.extend([format!("${name}"), format!("${{{name}"), format!("env.{name}")]);
                }
                None => self.unavailable.push(format!("env.{name}")),
            }
        }
    }

    fn variables(&self) -> Variables {
        entries(&self.contexts["env"]).filter_map(|(name, value)| Some((name.clone(), scalar(value)?))).collect()
    }

    /// The inputs of a workflow or an action: what the caller gives, or else their defaults.
    fn inputs(&self, declared: &Value, given: &Value) -> Value {
        let defaults = entries(declared).map(|(name, input)| (name, &input["default"]));
        let value = |(name, value): (&String, &Value)| Some((name.clone(), value_of(value, &self.contexts)?));
        defaults.chain(entries(given)).filter_map(value).collect()
    }

    fn folder(&self, step: &Value) -> Option<String> {
        let folder = step.get("working-directory").unwrap_or(&self.folder);
        let folder = if folder.is_null() { self.checkout.clone() } else { self.text(folder)? };
        let in_workspace = |path: &str| resolve("", &path.replace(&format!("${WORKTREE}"), "."));
        let (folder, checkout) = (in_workspace(&folder)?, in_workspace(&self.checkout)?);
        Some(folder.strip_prefix(&checkout)?.trim_start_matches('/').into())
    }
}

impl Reader<'_> {
    fn workflow(&mut self, file: &str, workflow: &Value, inputs: Value, depth: u32) {
        let contexts = json!({
            "github": {
                "event_name": "pull_request", "ref": "refs/pull/1/merge", "ref_type": "branch", "base_ref": "main",
                "sha": "HEAD", "actor": "nightloop", "workspace": format!("${WORKTREE}"), "repository": "owner/project",
            },
            "runner": {"os": if cfg!(target_os = "macos") { "macOS" } else { "Linux" }, "temp": "$TMPDIR"},
            "inputs": inputs, "env": {}, "matrix": {},
        });
        let folder = workflow["defaults"]["run"]["working-directory"].clone();
        let mut scope = Scope { contexts, folder, checkout: String::new(), unavailable: Vec::new() };
        scope.set_variables(&workflow["env"]);
        for (id, job) in entries(&workflow["jobs"]) {
            if self.jobs.len() < MOST_JOBS {
                self.job(file, id, job, scope.clone(), depth);
            }
        }
    }

    fn job(&mut self, file: &str, id: &str, job: &Value, mut scope: Scope, depth: u32) -> Option<()> {
        // Which repository this is cannot be known, and a job that asks is one that its owner runs.
        let asks_for_owner = job["if"].as_str().is_some_and(|condition| condition.contains("github.repository"));
        let is_skipped = !asks_for_owner && holds(&job["if"], &scope.contexts) == Some(false);
        let checks_out_another = items(&job["steps"]).iter().any(|step| {
            let named = step["with"]["repository"].as_str().is_some_and(|name| !name.contains("github."));
            named && step["uses"].as_str().is_some_and(|action| action.starts_with("actions/checkout"))
        });
        // An environment is where a job deploys to.
        if is_skipped || checks_out_another || job.get("environment").is_some() {
            return None;
        }
        let is_folder = |name: &str| {
            let (top, inner) = (format!("{name}/"), format!("/{name}/"));
            !name.is_empty() && self.files.paths().iter().any(|path| path.starts_with(&top) || path.contains(&inner))
        };
        let (cells, unknown) = best_cells(&job["strategy"]["matrix"], &scope.contexts, self.machine, is_folder)?;
        scope.unavailable.extend(unknown.iter().map(|axis| format!("matrix.{axis}")));
        for (place, cell) in cells.into_iter().enumerate() {
            scope.contexts["matrix"] = cell.into();
            let found = Job { file: file.into(), id: id.into(), is_further_cell: place > 0, ..Job::default() };
            self.cell(job, found, scope.clone(), depth);
        }
        Some(())
    }

    fn cell(&mut self, job: &Value, mut found: Job, mut scope: Scope, depth: u32) -> Option<()> {
        let runner = value_of(&job["runs-on"], &scope.contexts).unwrap_or_default().to_string().to_lowercase();
        if runner.contains("windows") || value_of(&job["continue-on-error"], &scope.contexts) == Some(true.into()) {
            return None;
        }
        if let Some(called) = job["uses"].as_str() {
            let called = called.strip_prefix("./").filter(|_| depth < DEEPEST)?;
            let workflow = self.files.yaml(called).ok()?;
            let inputs = scope.inputs(&workflow["on"]["workflow_call"]["inputs"], &job["with"]);
            self.workflow(called, &workflow, inputs, depth + 1);
            return Some(());
        }
        scope.set_variables(&job["env"]);
        if let Some(folder) = job["defaults"]["run"].get("working-directory") {
            scope.folder = folder.clone();
        }
        found.title = scope.text(&job["name"]).unwrap_or_default();
        if runner.contains("macos") && !cfg!(target_os = "macos") {
            found.title += " macos";
        }
        found.services.extend(entries(&job["services"]).filter_map(|(name, service)| {
            let env = entries(&service["env"]).filter_map(|(name, value)| Some((name.clone(), scope.text(value)?)));
            let ports: Vec<String> = items(&service["ports"]).iter().filter_map(|port| scope.text(port)).collect();
            let image =
                scope.text(&service["image"]).or_else(|| Some(service["image"].as_str()?.split(':').next()?.into()))?;
            let service = Service::of_container(&image, &env.collect(), &ports)?;
            Some((service, vec![name.clone()]))
        }));
        for (service, names) in &found.services {
            let ports = json!({service.kind.usual_port().to_string(): service.port()});
            scope.contexts["job"]["services"][&names[0]] = json!({"ports": ports});
        }
        self.steps(&job["steps"], &mut scope, &mut found, depth);
        self.jobs.push(found);
        Some(())
    }

    fn steps(&self, steps: &Value, scope: &mut Scope, job: &mut Job, depth: u32) {
        for step in items(steps) {
            let is_optional = value_of(&step["continue-on-error"], &scope.contexts) == Some(true.into());
            let is_skipped = holds(&step["if"], &scope.contexts) == Some(false);
            let needs_secret = SECRET.is_match(&step["env"].to_string());
            if is_optional || is_skipped || needs_secret || job.steps.len() >= MOST_STEPS {
                continue;
            }
            match step["uses"].as_str() {
                Some(action) => self.action(action, step, scope, job, depth),
                None => run(step, &step["run"], scope, job),
            }
        }
    }

    fn action(&self, action: &str, step: &Value, scope: &mut Scope, job: &mut Job, depth: u32) {
        let with = &step["with"];
        if action.starts_with("actions/checkout") {
            scope.checkout = scope.text(&with["path"]).unwrap_or_default();
        } else if let Some(folder) = action.strip_prefix("./").filter(|_| depth < DEEPEST) {
            let read = |name| self.files.yaml(&resolve(folder, name)?).ok();
            let Some(composite) = read("action.yml").or_else(|| read("action.yaml")) else { return };
            let mut inner = Scope { folder: Value::Null, ..scope.clone() };
            inner.contexts["inputs"] = scope.inputs(&composite["inputs"], with);
            self.steps(&composite["runs"]["steps"], &mut inner, job, depth + 1);
        } else if with.get("command").is_some() && action.contains("retry") {
            run(step, &with["command"], scope, job);
        } else {
            job.actions += &format!("{action} {with}\n");
            let name = action.split('@').next().unwrap_or(action);
            job.services.extend(Kind::named_in(name).map(|kind| (Service::new(kind), Vec::new())));
        }
    }
}

fn run(step: &Value, script: &Value, scope: &mut Scope, job: &mut Job) {
    let is_shell = step["shell"].as_str().is_none_or(|shell| shell.starts_with("bash") || shell.starts_with("sh"));
    let mut own = scope.clone();
    own.set_variables(&step["env"]);
    let (Some(script), Some(folder), true) = (own.text(script), own.folder(step), is_shell) else { return };
    for export in EXPORT.captures_iter(&script) {
        match (&export[3], step["id"].as_str()) {
            ("OUTPUT", Some(id)) => scope.contexts["steps"][id]["outputs"][&export[1]] = export[2].into(),
            ("OUTPUT", None) => {}
            _ => scope.contexts["env"][&export[1]] = export[2].into(),
        }
    }
    let title = step["name"].as_str().unwrap_or_default().into();
    let is_doubtful = holds(&step["if"], &own.contexts).is_none();
    job.steps.push(Step { title, script, folder, env: own.variables(), is_doubtful });
}
