//! GitLab CI.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::{Job, MOST_JOBS, Step, Variables, unreadable};
use crate::dotenv::expand;
use crate::files::{entries, items, scalar};
use crate::{Files, Service, WORKTREE};

const FILE: &str = ".gitlab-ci.yml";
/// How deeply includes, `extends` and references are followed, and how many files and lines they may bring.
const DEEPEST: u32 = 6;
const MOST_INCLUDES: usize = 150;
const MOST_LINES: usize = 1_000;

static COMPARISON: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\$\{?(\w+)\}?\s*(?:(==|!=|=~|!~)\s*(.*))?$").unwrap());
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{?([A-Z][A-Z0-9_]*)").unwrap());
static SECRET: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"TOKEN|SECRET|PASSWORD|_KEY|CREDENTIAL|^CI_(REGISTRY|DEPLOY|JOB_JWT)").unwrap());

/// A merge request starts one of these two kinds of pipeline.
const PIPELINES: [&[(&str, &str)]; 2] = [
    &[("CI_PIPELINE_SOURCE", "merge_request_event"), ("CI_MERGE_REQUEST_ID", "1"), ("CI_MERGE_REQUEST_IID", "1")],
    &[("CI_PIPELINE_SOURCE", "push"), ("CI_COMMIT_BRANCH", "nightloop")],
];
const ALWAYS: &[(&str, &str)] = &[("CI_DEFAULT_BRANCH", "main"), ("CI_COMMIT_REF_NAME", "nightloop")];

pub fn jobs(files: &Files, notes: &mut Vec<String>) -> Vec<Job> {
    let mut config = Value::Object(Map::new());
    if files.has(FILE) {
        include(files, FILE, &mut config, &mut Vec::new(), notes);
    }
    let named =
        entries(&config).filter(|(name, _)| !name.starts_with('.') && !["default", "pages"].contains(&&***name));
    named.take(MOST_JOBS).filter_map(|(name, job)| read(name, &extended(job, &config, &mut 50), &config)).collect()
}

fn include(files: &Files, file: &str, config: &mut Value, seen: &mut Vec<String>, notes: &mut Vec<String>) {
    if seen.len() >= MOST_INCLUDES || seen.iter().any(|other| other == file) {
        return;
    }
    seen.push(file.into());
    match files.yaml(file) {
        Ok(own) => {
            for one in items(&own["include"]) {
                let pattern = one.as_str().or(one["local"].as_str()).unwrap_or_default().trim_start_matches('/');
                let Ok(glob) = globset::Glob::new(pattern).map(|glob| glob.compile_matcher()) else { continue };
                for path in files.paths().iter().filter(|path| glob.is_match(path)) {
                    include(files, path, config, seen, notes);
                }
            }
            merge(config, &own);
        }
        Err(why) => notes.push(unreadable(file, &why)),
    }
}

/// Mappings are merged key by key, and anything else is replaced.
fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.iter().for_each(|(name, value)| merge(base.entry(name).or_insert(Value::Null), value));
        }
        (base, over) => *base = over.clone(),
    }
}

/// `budget` is how many more templates may be followed, which ends a cycle.
fn extended(job: &Value, config: &Value, budget: &mut u32) -> Value {
    let mut whole = Value::Null;
    for parent in items(&job["extends"]).iter().filter_map(Value::as_str) {
        if let Some(left) = budget.checked_sub(1) {
            *budget = left;
            merge(&mut whole, &extended(&config[parent], config, budget));
        }
    }
    merge(&mut whole, job);
    whole
}

/// The items of a list, with nested lists and `!reference` tags opened.
fn flatten<'a>(list: &'a Value, config: &'a Value, depth: u32, found: &mut Vec<&'a Value>) {
    for item in items(list) {
        if depth >= DEEPEST || found.len() >= MOST_LINES {
            return;
        }
        match item.get("!reference") {
            Some(path) => {
                let target = items(path).iter().filter_map(Value::as_str).fold(config, |value, key| &value[key]);
                flatten(target, config, depth + 1, found);
            }
            None if item.is_array() => flatten(item, config, depth + 1, found),
            None => found.push(item),
        }
    }
}

fn read(name: &str, job: &Value, config: &Value) -> Option<Job> {
    let list = |key: &str| {
        let (mut found, inherited) = (Vec::new(), config["default"].get(key).unwrap_or(&config[key]));
        flatten(job.get(key).unwrap_or(inherited), config, 0, &mut found);
        found
    };
    let env = variables(job, config);
    let ships = ["environment", "release", "trigger", "secrets", "id_tokens"].iter().any(|key| job.get(key).is_some());
    if job.get("script").is_none() || ships || job["allow_failure"] == true || !is_run(job, &list("rules"), &env) {
        return None;
    }
    // A variable that the file does not set comes from the project's settings, which is where secrets are.
    let needs_secret = |text: &str| {
        VARIABLE.captures_iter(text).any(|found| !env.contains_key(&found[1]) && SECRET.is_match(&found[1]))
    };
    let lines = [list("before_script"), list("script")].concat().into_iter().filter_map(scalar);
    let lines: Vec<String> = lines.filter(|line| !needs_secret(line)).collect();
    let root = format!("${WORKTREE}");
    let script = lines.join("\n").replace("${CI_PROJECT_DIR}", &root).replace("$CI_PROJECT_DIR", &root);
    let service = |service: &Value| {
        let image = expand(service.as_str().or(service["name"].as_str())?, &env);
        let mut env = env.clone();
        env.extend(entries(&service["variables"]).filter_map(|(name, value)| Some((name.clone(), scalar(value)?))));
        let repository = image.split(':').next()?;
        let aliases = service["alias"].as_str().unwrap_or_default().split([',', ' ']).map(String::from);
        let hosts = aliases.chain([repository.replace('/', "-"), repository.replace('/', "__")]);
        Some((Service::of_container(&image, &env, &[])?, hosts.filter(|host| !host.is_empty()).collect()))
    };
    let services = list("services").into_iter().filter_map(service).collect();
    let env = env.iter().filter(|(_, value)| !needs_secret(value)).map(|(name, value)| (name.clone(), value.clone()));
    Some(Job {
        file: FILE.into(),
        id: name.into(),
        title: job["stage"].as_str().unwrap_or_default().into(),
        steps: vec![Step {
            title: String::new(),
            script,
            folder: String::new(),
            env: env.collect(),
            is_doubtful: false,
        }],
        services,
        ..Job::default()
    })
}

/// The job's variables, with those of the first cell of its matrix.
fn variables(job: &Value, config: &Value) -> Variables {
    let mut known = Variables::from([("CI_PROJECT_DIR".into(), format!("${WORKTREE}"))]);
    for table in [&config["variables"], &job["variables"], &job["parallel"]["matrix"][0]] {
        for (name, value) in entries(table) {
            let value = items(value.get("value").unwrap_or(value)).first().and_then(scalar);
            known.extend(value.map(|value| (name.clone(), expand(&value, &known))));
        }
    }
    known.remove("CI_PROJECT_DIR");
    known
}

/// Whether the job runs for a merge request without anybody starting it.
fn is_run(job: &Value, rules: &[&Value], env: &Variables) -> bool {
    let is_automatic = |holder: &Value| !["never", "manual", "on_failure"].iter().any(|when| holder["when"] == *when);
    let refs = |key: &str| items(if job[key].is_object() { &job[key]["refs"] } else { &job[key] });
    let names = |key, kind: &str| refs(key).iter().any(|name| name == kind);
    let only =
        refs("only").is_empty() || ["merge_requests", "branches", "pushes"].iter().any(|kind| names("only", kind));
    let except = names("except", "branches") && !names("only", "merge_requests");
    let in_pipeline = |pipeline: &&[(&str, &str)]| {
        let mut known = env.clone();
        known.extend(pipeline.iter().chain(ALWAYS).map(|(name, value)| ((*name).into(), (*value).into())));
        let applies = |rule: &&&Value| rule["if"].as_str().is_none_or(|condition| holds(condition, &known));
        rules.iter().find(applies).is_some_and(|rule| is_automatic(rule) && rule["allow_failure"] != true)
    };
    is_automatic(job) && only && !except && (rules.is_empty() || PIPELINES.iter().any(in_pipeline))
}

/// Parentheses are ignored, which is right for nearly every rule that people write.
fn holds(condition: &str, known: &Variables) -> bool {
    let compare = |term: &str| {
        let Some(found) = COMPARISON.captures(term.trim_matches([' ', '\n', '(', ')'])) else { return false };
        let left = known.get(&found[1]).map_or("", String::as_str);
        let Some((operator, right)) = found.get(2).zip(found.get(3)) else { return !left.is_empty() };
        let right = right.as_str();
        let is_equal = match right.strip_prefix('/').and_then(|rest| rest.rsplit_once('/')) {
            Some((pattern, _)) => Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(left)),
            None if right == "null" => left.is_empty(),
            None if right.starts_with('$') => {
                known.get(right.trim_matches(['$', '{', '}'])).is_some_and(|it| it == left)
            }
            None => right.trim_matches(['"', '\'']) == left,
        };
        is_equal == operator.as_str().starts_with('=')
    };
    condition.split("||").any(|all| all.split("&&").all(compare))
}
