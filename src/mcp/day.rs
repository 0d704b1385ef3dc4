//! The tools of a person's conversation. Doc comments on fields are sent to the model, so they are short.

use std::process::Stdio;

use anyhow::Result;
use orchestrator::plan::{Scope, forecast};
use orchestrator::run::{Options, control};
use orchestrator::{Project, block_on, morning, spec};
use schemars::JsonSchema;
use serde::Deserialize;
use store::knowledge::{Author, Handoff, Ruling, Saved};
use store::queue::{Edit, Filter, Selection, Status};
use store::{ConversationId, MemoryId, TaskId, Usd, problem, text};

use super::{Caller, Tool, tool};
use crate::cli::{parse_until, reading, writing};
use crate::show;

const PAGE: u32 = 40;

pub fn tools() -> Vec<Tool> {
    vec![
        tool("brief", "Where the project stands: next steps, questions, decisions in force.", |Nothing {}, _| {
            reading()?.store.brief(None)
        }),
        tool(
            "search",
            "Search decisions, memories and tasks. Do so before proposing a design.",
            |Query { query }, _| reading()?.store.search(&query),
        ),
        tool("list", "Page through tasks, decisions, memories or conversations.", list),
        tool("task", "One task in full, and whether it can be called done.", |One { id }, _| {
            Ok(show::task(&morning::story(&reading()?, id)?).terminal())
        }),
        tool("add_task", "Queue a task. Its agent sees only this, so make it stand alone.", |edit, _| {
            Ok(format!("Added {}.", writing()?.store.add_task(edit)?))
        }),
        tool(
            "update_task",
            "Edit a task or change its status. Claim one before you work on it, so that runs leave it alone.",
            update_task,
        ),
        tool("decide", "Record a choice that later work must follow.", decide),
        tool("remember", "Save a lasting rule or trap; or read, change or forget one by id.", remember),
        tool("save", "Save where this conversation stands, after each step. Fields left out are kept.", save),
        tool("spec", "Link a Markdown section to tasks; with no section, show coverage and drift.", link_spec),
        tool("run", "Control the unattended loop. Start one only when the user asks.", run),
    ]
}

/// The conversation whose hook saw this call. Without hooks, this server stands for one.
fn conversation(project: &Project, caller: Caller) -> Result<ConversationId> {
    static OWN: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        std::env::var("CLAUDE_CODE_SESSION_ID").unwrap_or_else(|_| uuid::Uuid::new_v4().to_string())
    });
    let known = caller.map(|call| project.store.caller(&call)).transpose()?.flatten();
    known.map_or_else(|| project.store.join_conversation(&OWN), Ok)
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
pub struct Query {
    pub query: String,
}

#[derive(Deserialize, JsonSchema)]
struct One {
    id: TaskId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Tasks,
    Decisions,
    Memories,
    Conversations,
}

#[derive(Deserialize, JsonSchema)]
struct List {
    what: Kind,
    status: Option<Status>,
    label: Option<String>,
    #[serde(default)]
    offset: u32,
}

fn list(List { what, status, label, offset }: List, _: Caller) -> Result<String> {
    let store = reading()?.store;
    let lines: Vec<String> = match what {
        Kind::Tasks => {
            let tasks = store.task_page(&Filter { status, label, offset }, PAGE + 1)?;
            tasks.iter().map(|task| format!("{} [{}] {}", task.id, task.status, show::task_line(task))).collect()
        }
        Kind::Decisions => store.settled_decisions(offset, PAGE + 1)?.iter().map(|decision| decision.line()).collect(),
        Kind::Memories => store
            .memories(offset, PAGE + 1)?
            .iter()
            .map(|memory| format!("{} {}", memory.id, text::line(&memory.text, 400)))
            .collect(),
        Kind::Conversations => {
            let conversations = store.conversations(offset.saturating_add(PAGE + 1))?.into_iter().skip(offset as usize);
            conversations
                .map(|one| {
                    format!("{} {}", one.label(), text::line(&serde_json::json!(one.handoff).to_string(), 1_000))
                })
                .collect()
        }
    };
    let mut shown = text::within(lines.iter().take(PAGE as usize).cloned(), 8_000);
    shown.extend((shown.len() < lines.len()).then(|| format!("More from offset {}.", offset as usize + shown.len())));
    Ok(if shown.is_empty() { "There are none.".into() } else { shown.join("\n") })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Change {
    Claim,
    Release,
    Done,
    Skip,
    Retry,
}

#[derive(Deserialize, JsonSchema)]
struct UpdateTask {
    id: TaskId,
    action: Option<Change>,
    /// The user's answer to its question
    answer: Option<String>,
    /// Fields as in add_task
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    set: Option<Edit>,
}

fn update_task(UpdateTask { id, action, answer, set }: UpdateTask, _: Caller) -> Result<String> {
    let project = writing()?;
    let store = &project.store;
    store.atomically(|| {
        set.into_iter().try_for_each(|edit| store.edit_task(id, edit))?;
        answer.iter().try_for_each(|answer| store.answer(id, answer))?;
        match action {
            Some(Change::Claim) => store.start_timer(id),
            Some(Change::Release) => store.stop_timer(id).map(drop),
            Some(Change::Done) => store.close_task(id, Status::Done, None),
            Some(Change::Skip) => store.close_task(id, Status::Skipped, None),
            Some(Change::Retry) => morning::retry(&project, &[id]).map(drop),
            None => Ok(()),
        }
    })?;
    store.task(id).map(|task| format!("{id} [{}] {}", task.status, show::task_line(&task)))
}

fn decide(ruling: Ruling, caller: Caller) -> Result<String> {
    let project = writing()?;
    let similar = project.store.search_decisions(&ruling.decision, 2)?;
    let id =
        project.store.decide(&ruling, Author { task: None, conversation: Some(conversation(&project, caller)?) })?;
    let others: Vec<_> = similar
        .iter()
        .filter(|old| old.id != id && ruling.supersedes.is_none())
        .map(|old| format!("\n{}", old.line()))
        .collect();
    let warning =
        if others.is_empty() { "" } else { " If it contradicts one of these, record it again with `supersedes`:" };
    Ok(format!("Recorded as {id}.{warning}{}", others.concat()))
}

#[derive(Deserialize, JsonSchema)]
struct Remember {
    text: Option<String>,
    /// Folders or globs where it applies
    paths: Option<Vec<String>>,
    id: Option<MemoryId>,
    #[serde(default)]
    forget: bool,
    /// Keep it beside a near-duplicate
    #[serde(default)]
    force: bool,
}

fn remember(Remember { text, paths, id, forget, force }: Remember, _: Caller) -> Result<String> {
    let store = &writing()?.store;
    match (id, text) {
        (Some(id), _) if forget => store.forget_memory(id).map(|()| format!("Forgot {id}.")),
        (Some(id), None) if paths.is_none() => Ok(store.memory(id)?.text),
        (None, Some(text)) if force => {
            Ok(format!("Saved as {}.", store.insert_memory(&text, &paths.unwrap_or_default(), None)?))
        }
        (Some(id), text) => store.edit_memory(id, text.as_deref(), paths.as_deref()).map(|()| format!("Changed {id}.")),
        (None, Some(text)) if !forget => Ok(match store.remember(&text, &paths.unwrap_or_default(), None)? {
            Saved::New(id) => format!("Saved as {id}."),
            Saved::Resembles(old) => format!(
                "Not saved: {0} is about the same thing. Call again with id {0} to replace it, or with force to keep both.\n{1}",
                old.id, old.text
            ),
        }),
        _ => Err(problem("there is nothing to do", "give `text` to save a memory, or `id` to change or forget one")),
    }
}

#[derive(Deserialize, JsonSchema)]
struct Save {
    #[serde(flatten)]
    handoff: Handoff,
    /// A name for this conversation
    name: Option<String>,
    /// A changed fact that other live conversations should hear now
    share: Option<String>,
    /// Id or name of a conversation whose notes to start from
    fork: Option<String>,
    /// Id or name of one to merge into this
    merge: Option<String>,
}

fn save(Save { handoff, name, share, fork, merge }: Save, caller: Caller) -> Result<String> {
    let project = writing()?;
    let (store, id) = (&project.store, conversation(&project, caller)?);
    store.atomically(|| {
        fork.iter().try_for_each(|from| store.save_handoff(id, store.conversation(from)?.handoff))?;
        merge.iter().try_for_each(|from| store.merge_conversations(from, &id.to_string()))?;
        name.iter().try_for_each(|name| store.name_conversation(id, name))?;
        share.iter().try_for_each(|fact| store.share(Some(id), fact))?;
        store.save_handoff(id, handoff)
    })?;
    Ok(format!("Saved in {id}."))
}

#[derive(Deserialize, JsonSchema)]
struct Spec {
    /// FILE#anchor
    section: Option<String>,
    #[serde(default)]
    tasks: Vec<TaskId>,
    /// The section that it refines
    parent: Option<String>,
    /// File tasks for stale sections
    #[serde(default)]
    file_tasks: bool,
}

fn link_spec(Spec { section, tasks, parent, file_tasks }: Spec, _: Caller) -> Result<String> {
    if let Some(section) = section {
        return Ok(format!("Linked {}.", spec::link(&*writing()?, &section, &tasks, parent.as_deref())?));
    }
    let project = reading()?;
    if file_tasks {
        spec::file_tasks(&project)?;
    }
    let traces = spec::status(&project)?;
    Ok(show::specs(&traces, &spec::uncovered(&project, &traces)).terminal())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Control {
    Plan,
    Start,
    Status,
    Report,
    Pause,
    Resume,
    Stop,
}

#[derive(Deserialize, JsonSchema)]
struct Run {
    action: Control,
    /// Such as "t1,t4-t9"; default all
    ids: Option<String>,
    /// Such as "07:00"
    until: Option<String>,
    budget_usd: Option<Usd>,
}

fn run(Run { action, ids, until, budget_usd }: Run, _: Caller) -> Result<String> {
    let scope = Scope { ids: Selection::parse(ids.as_slice())?, ..Scope::default() };
    match action {
        Control::Status => Ok(show::status(&morning::status(&reading()?)?).terminal()),
        Control::Report => Ok(show::report(&morning::report(&reading()?, None)?, false).terminal()),
        Control::Pause | Control::Resume => block_on(control::pause(&reading()?, matches!(action, Control::Pause))),
        Control::Stop => block_on(control::stop(writing()?)),
        Control::Plan => {
            let until = until
                .map(|time| parse_until(&time).map_err(|hint| problem(format!("`{time}` is not a time"), hint)))
                .transpose()?;
            Ok(show::plan(
                &block_on(forecast(&reading()?, &Options { scope, until, budget: budget_usd, ..Options::default() }))?,
                30,
            )
            .terminal())
        }
        Control::Start => {
            let flags = [
                until.map(|time| format!("--until={time}")),
                budget_usd.map(|budget| format!("--budget={}", budget.0)),
                ids,
            ];
            let arguments: Vec<_> =
                ["run".into()].into_iter().chain(flags.into_iter().flatten().map(Into::into)).collect();
            let mut printed = Vec::new();
            let ended = control::detach(&*writing()?, &arguments, Stdio::null(), &mut printed)?;
            let printed = String::from_utf8_lossy(&printed);
            anyhow::ensure!(ended != Some(2), "The run did not start.\n{printed}");
            Ok(format!(
                "{printed}{}",
                if ended.is_none() { "The run goes on in the background, and outlives this conversation." } else { "" }
            ))
        }
    }
}
