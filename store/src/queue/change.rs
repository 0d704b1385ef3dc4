//! Adding and changing tasks. Every front door ends here, so each rule exists once.

use anyhow::Result;
use jiff::civil::Date;
use petgraph::prelude::DiGraphMap;
use serde::Deserialize;

use super::{Guess, NoteKind, Origin, Priority, Profile, Spec, Status, Task};
use crate::knowledge::words;
use crate::{Minutes, Store, TaskId, Time, problem, text};

/// The fields to set on a task. An empty text clears its field.
#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Edit {
    pub title: Option<String>,
    pub notes: Option<String>,
    /// Ids of prerequisites
    pub after: Option<Vec<TaskId>>,
    /// Paths or globs it will change
    pub files: Option<Vec<String>>,
    pub criteria: Option<Vec<String>>,
    pub labels: Option<Vec<String>>,
    pub priority: Option<Priority>,
    /// A person's time
    pub estimate_minutes: Option<Option<Minutes>>,
    pub model: Option<String>,
    pub profile: Option<Option<Profile>>,
    /// Hold until: a date, "$ command", or words
    pub when: Option<String>,
    pub not_before: Option<String>,
    /// YYYY-MM-DD
    pub due: Option<String>,
    pub milestone: Option<String>,
}

impl Edit {
    fn apply(self, spec: Spec) -> Result<Spec> {
        let replace = |new: Option<String>, old| new.map_or(old, |new| Some(new).filter(|new| !new.is_empty()));
        let bad_date = |text: &str| problem(format!("`{text}` is not a date"), "write it as 2030-01-31");
        let not_before = replace(self.not_before, spec.not_before.map(|time| jiff::Timestamp::from(time).to_string()));
        let due = replace(self.due, spec.due.map(|date| date.to_string()));
        Ok(Spec {
            title: self.title.unwrap_or(spec.title),
            notes: self.notes.unwrap_or(spec.notes),
            files: self.files.unwrap_or(spec.files),
            criteria: self.criteria.unwrap_or(spec.criteria),
            labels: self.labels.unwrap_or(spec.labels),
            priority: self.priority.unwrap_or(spec.priority),
            estimate_minutes: self.estimate_minutes.unwrap_or(spec.estimate_minutes),
            profile: self.profile.unwrap_or(spec.profile),
            model: replace(self.model, spec.model),
            when: replace(self.when, spec.when),
            milestone: replace(self.milestone, spec.milestone),
            not_before: not_before.map(|text| text.parse::<Time>().map_err(|_| bad_date(&text))).transpose()?,
            due: due.map(|text| text.parse::<Date>().map_err(|_| bad_date(&text))).transpose()?,
        })
    }
}

impl Store {
    pub fn add_task(&self, mut edit: Edit) -> Result<TaskId> {
        let after = edit.after.take().unwrap_or_default();
        let spec = edit.apply(Spec::default())?;
        self.change_queue(|| {
            let id = self.insert_task(spec, &Origin::User)?;
            after.iter().try_for_each(|&prerequisite| self.depend(id, prerequisite))?;
            Ok(id)
        })
    }

    pub fn edit_task(&self, id: TaskId, mut edit: Edit) -> Result<()> {
        self.change_queue(|| {
            let task = self.task(id)?;
            if let Some(after) = edit.after.take() {
                self.execute("DELETE FROM dependencies WHERE task = ?", [id])?;
                after.iter().try_for_each(|&prerequisite| self.depend(id, prerequisite))?;
            }
            let spec = edit.apply(task.spec.clone())?.checked()?;
            self.respecify(&task, spec)
        })
    }

    /// Gives a task new words, and holds or frees it if its start condition changed.
    pub(crate) fn respecify(&self, task: &Task, spec: Spec) -> Result<()> {
        match (task.status, &task.spec.when, &spec.when) {
            (Status::Todo | Status::Held, old, Some(new)) if old.as_ref() != Some(new) => self.hold(task.id, new)?,
            _ if task.planners_question().is_some() && task.spec.prose() != spec.prose() => {
                self.set_status(task.id, Status::Todo, None)?
            }
            (Status::Held, Some(_), None) => self.set_status(task.id, Status::Todo, None)?,
            _ => {}
        }
        self.write_spec(task.id, &spec)
    }

    /// Makes `id` wait for `prerequisite`, unless that closes a cycle.
    pub fn depend(&self, id: TaskId, prerequisite: TaskId) -> Result<()> {
        self.task(prerequisite)?;
        if self.would_cycle(id, prerequisite)? {
            let cause = format!("{id} cannot wait for {prerequisite}: that makes a dependency cycle");
            return Err(problem(cause, format!("`nightloop show {prerequisite}` shows what it waits for")));
        }
        self.execute("INSERT OR IGNORE INTO dependencies VALUES (?, ?, 0)", (id, prerequisite)).map(drop)
    }

    pub fn would_cycle(&self, id: TaskId, prerequisite: TaskId) -> Result<bool> {
        Ok(id == prerequisite || self.dependents(id)?.contains(&prerequisite))
    }

    /// Puts a task back in the queue with all its rounds. Its last attempt is the starting point.
    pub fn retry(&self, id: TaskId) -> Result<()> {
        self.change_queue(|| {
            let mut task = self.idle_task(id)?;
            task.spec.when = None;
            self.write_spec(id, &task.spec)?;
            self.set_status(id, Status::Todo, None)
        })
    }

    /// Closes a task without a run: `Skipped`, or `Done` by hand.
    pub fn close_task(&self, id: TaskId, status: Status, why: Option<&str>) -> Result<()> {
        self.change_queue(|| {
            if self.idle_task(id)?.status == Status::Done {
                return Err(problem(format!("{id} is already done"), format!("`nightloop reject {id}` takes it out")));
            }
            self.stop_timer(id)?;
            self.withdraw_proposals(id)?;
            self.set_status(id, status, why)
        })
    }

    pub fn answer(&self, id: TaskId, answer: &str) -> Result<()> {
        self.change_queue(|| {
            let task = self.idle_task(id)?;
            if answer.trim().is_empty() || !matches!(task.status, Status::Blocked | Status::Failed | Status::Held) {
                let cause = match answer.trim() {
                    "" => "the answer is empty".into(),
                    _ => format!("{id} asks nothing: it is {}", task.status),
                };
                return Err(problem(cause, "`nightloop report` lists the questions; `nightloop edit` changes a task"));
            }
            let question = text::clip(task.reason.as_deref().unwrap_or_default(), 1000);
            self.note(id, NoteKind::Answer, &format!("Asked: {question}\nAnswer: {answer}"))?;
            self.retry(id)
        })
    }

    /// Queues a correction on top of a task that has landed.
    pub fn revise(&self, id: TaskId, correction: &str) -> Result<TaskId> {
        let task = self.task(id)?;
        let Some(landing) = self.landing_of(id)? else {
            return Err(problem(format!("{id} has not landed"), format!("`nightloop edit {id}` changes an open task")));
        };
        let context = format!("This corrects {id}, \"{}\". Keep the rest of that work as it is.", task.spec.title);
        self.add_task(Edit {
            title: Some(correction.into()),
            notes: Some(format!("{context}\n\n{}", text::clip(&task.spec.notes, 4000))),
            after: Some(vec![id]),
            files: Some(landing.files.into_iter().take(200).collect()),
            labels: Some(task.spec.labels),
            priority: Some(task.spec.priority),
            ..Edit::default()
        })
    }

    pub fn delete_task(&self, id: TaskId) -> Result<()> {
        self.change_queue(|| {
            self.idle_task(id)?;
            self.withdraw_proposals(id)?;
            self.execute("DELETE FROM task_words WHERE rowid = ?", [id])?;
            self.execute("DELETE FROM tasks WHERE id = ?", [id]).map(drop)
        })
    }

    /// Claims a task for a person, so that runs leave it alone, and starts its clock.
    pub fn start_timer(&self, id: TaskId) -> Result<()> {
        self.change_queue(|| {
            if self.idle_task(id)?.status.is_closed() {
                return Err(problem(format!("{id} is closed"), format!("`nightloop retry {id}` opens it again")));
            }
            self.execute("UPDATE tasks SET claimed = coalesce(claimed, ?) WHERE id = ?", (Time::now(), id)).map(drop)
        })
    }

    /// Gives a claimed task back, and returns the time that was added to it.
    pub fn stop_timer(&self, id: TaskId) -> Result<Option<Minutes>> {
        self.change_queue(|| {
            let Some(since) = self.task(id)?.claimed else { return Ok(None) };
            let spent = Time::now().since(since).into();
            self.add_time(id, spent)?;
            self.execute("UPDATE tasks SET claimed = NULL WHERE id = ?", [id])?;
            Ok(Some(spent))
        })
    }

    pub fn claimed_tasks(&self) -> Result<Vec<Task>> {
        self.tasks_where("WHERE claimed IS NOT NULL", [])
    }

    pub fn add_time(&self, id: TaskId, spent: Minutes) -> Result<()> {
        self.execute("UPDATE tasks SET actual_minutes = actual_minutes + ? WHERE id = ?", (spent, id)).map(drop)
    }

    pub fn set_guess(&self, id: TaskId, guess: &Guess) -> Result<()> {
        self.execute("UPDATE tasks SET guess = ? WHERE id = ?", (guess, id)).map(drop)
    }

    /// Sets a status without telling a live run; wrap it in [`Self::change_queue`] to do that.
    pub fn set_status(&self, id: TaskId, status: Status, reason: Option<&str>) -> Result<()> {
        self.execute(
            "UPDATE tasks SET status = ?, reason = ?, updated = ? WHERE id = ?",
            (status, reason, Time::now(), id),
        )?;
        if status.is_closed() || status == Status::Todo {
            self.close_failure_tasks(id)?;
        }
        Ok(())
    }

    /// A transaction after which a live run reads the queue again.
    pub fn change_queue<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        self.atomically(|| {
            self.execute("UPDATE facts SET value = value + 1 WHERE name = 'queue_version'", [])?;
            change()
        })
    }

    pub(crate) fn insert_task(&self, spec: Spec, origin: &Origin) -> Result<TaskId> {
        let spec = spec.checked()?;
        let id = TaskId(self.insert(
            "INSERT INTO tasks (status, spec, priority, origin, created, updated) VALUES ('todo', ?1, ?2, ?3, ?4, ?4)",
            (&spec, spec.priority.0, origin, Time::now()),
        )?);
        self.index_task(id, &spec)?;
        if let Some(when) = &spec.when {
            self.hold(id, when)?;
        }
        Ok(id)
    }

    pub(crate) fn write_spec(&self, id: TaskId, spec: &Spec) -> Result<()> {
        let sql = "UPDATE tasks SET spec = ?, priority = ?, updated = ? WHERE id = ?";
        self.execute(sql, (spec, spec.priority.0, Time::now(), id))?;
        self.index_task(id, spec)
    }

    pub(crate) fn index_task(&self, id: TaskId, spec: &Spec) -> Result<()> {
        let text = format!("{} {}", spec.title, text::clip(&spec.notes, 400));
        self.execute("REPLACE INTO task_words (rowid, words) VALUES (?, ?)", (id, words::indexed(&text))).map(drop)
    }

    fn hold(&self, id: TaskId, when: &str) -> Result<()> {
        self.set_status(id, Status::Held, Some(&format!("starts when: {when}")))
    }

    fn idle_task(&self, id: TaskId) -> Result<Task> {
        let task = self.task(id)?;
        if task.status == Status::Running {
            let hint = "wait for it, or `nightloop stop`, which also tidies up after a run that was killed";
            return Err(problem(format!("{id} is running"), hint));
        }
        Ok(task)
    }

    /// Fails with the tasks of one cycle, if the queue has any.
    pub(crate) fn refuse_cycles(&self) -> Result<()> {
        let edges: Vec<(TaskId, TaskId)> =
            self.rows("SELECT task, prerequisite FROM dependencies", [], |row| row.try_into())?;
        let graph: DiGraphMap<TaskId, ()> = DiGraphMap::from_edges(edges);
        let is_cycle = |ids: &Vec<TaskId>| ids.len() > 1 || graph.contains_edge(ids[0], ids[0]);
        let Some(mut cycle) = petgraph::algo::kosaraju_scc(&graph).into_iter().find(is_cycle) else { return Ok(()) };
        cycle.sort();
        let name = |id: &TaskId| self.task(*id).map(|task| format!("\"{}\"", task.key.unwrap_or(task.spec.title)));
        let names = cycle.iter().map(name).collect::<Result<Vec<_>>>()?;
        Err(problem(
            format!("these tasks wait for each other in a cycle: {}", text::few(&names, 12)),
            "remove one of those dependencies; nothing was imported",
        ))
    }
}
