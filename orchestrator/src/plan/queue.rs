//! Reads the store into what the scheduler needs, and knows why the rest cannot run.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use store::glob::Glob;
use store::queue::{Condition, Filing, Origin, Profile, Selection, Status, Task};
use store::{RunId, TaskId};

use super::{Guesser, footprint};
use crate::Project;
use crate::git::Commit;
use crate::schedule::{Entry, Progress};

/// Which tasks a run is for. Their open prerequisites come along.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub ids: Selection,
    pub label: Option<String>,
    pub profile: Option<Profile>,
}

/// The open tasks in a scope.
pub struct Queue {
    pub tasks: BTreeMap<TaskId, Task>,
    /// In the user's order.
    pub selected: Vec<TaskId>,
    /// The unfinished prerequisites of each selected task.
    after: HashMap<TaskId, Vec<TaskId>>,
    /// Tasks that are done, but on another branch.
    elsewhere: HashMap<TaskId, String>,
    profile: Option<Profile>,
}

impl Queue {
    /// `tips` are what the work would build on. What `run` has filed for later is left out.
    pub fn load(project: &Project, scope: &Scope, tips: &[Commit], run: Option<RunId>) -> Result<Self> {
        let tasks: BTreeMap<_, _> = project.store.open_tasks()?.into_iter().map(|task| (task.id, task)).collect();
        let mut queue = Self {
            tasks,
            selected: Vec::new(),
            after: HashMap::new(),
            elsewhere: HashMap::new(),
            profile: scope.profile,
        };
        for task in queue.tasks.values().filter(|task| task.status == Status::Done) {
            let Some(landing) = project.store.landing_of(task.id)? else { continue };
            if !project.repo.has_landing(tips, &landing) {
                queue.elsewhere.insert(task.id, landing.branch);
            }
        }
        let is_wanted = |task: &&Task| {
            let for_later = matches!(task.origin, Origin::Run { kind, run: filed, .. } if Some(filed) == run && kind != Filing::Blocker);
            let chosen = (scope.ids.is_empty() || scope.ids.contains(task.id))
                && scope.label.as_ref().is_none_or(|label| task.spec.labels.contains(label));
            !task.status.is_closed() && (is_foundation(task) || (chosen && !for_later))
        };
        let wanted: Vec<TaskId> = queue.tasks.values().filter(is_wanted).map(|task| task.id).collect();
        queue.selected = queue.with_prerequisites(wanted).into_iter().collect();
        queue.after = queue.selected.iter().map(|id| (*id, queue.unfinished_prerequisites(*id))).collect();
        queue.put_foundations_first();
        queue.follow_the_files_order();
        Ok(queue)
    }

    fn with_prerequisites(&self, mut open: Vec<TaskId>) -> BTreeSet<TaskId> {
        let mut found = BTreeSet::new();
        while let Some(id) = open.pop() {
            if !self.tasks[&id].status.is_closed() && found.insert(id) {
                open.extend(self.unfinished_prerequisites(id));
            }
        }
        found
    }

    /// A skipped task holds nobody back, but what it waited for still does.
    fn unfinished_prerequisites(&self, id: TaskId) -> Vec<TaskId> {
        let (mut open, mut seen, mut found) = (self.tasks[&id].after.clone(), HashSet::new(), Vec::new());
        while let Some(task) = open.pop().map(|id| &self.tasks[&id]) {
            match task.status {
                _ if !seen.insert(task.id) => {}
                Status::Done if !self.elsewhere.contains_key(&task.id) => {}
                Status::Skipped => open.extend(&task.after),
                _ => found.push(task.id),
            }
        }
        found.sort();
        found
    }

    /// Nothing can pass on a broken base. Without tests, other work goes on if setting them up fails.
    fn put_foundations_first(&mut self) {
        let holds = |task: &Task| task.filed_as() == Some(Filing::Repair) || task.status.is_runnable();
        let mut first: Vec<TaskId> = self
            .selected
            .iter()
            .copied()
            .filter(|id| is_foundation(&self.tasks[id]) && holds(&self.tasks[id]))
            .collect();
        first.sort_by_key(|id| self.tasks[id].filed_as() != Some(Filing::Repair));
        let mut exempt = BTreeSet::new();
        for foundation in first {
            exempt.extend(self.with_prerequisites(vec![foundation]));
            let others =
                self.after.iter_mut().filter(|(id, after)| !exempt.contains(id) && !after.contains(&foundation));
            others.for_each(|(_, after)| after.push(foundation));
        }
    }

    /// The tasks of one backlog keep their places among the others, in the order that the file has now.
    fn follow_the_files_order(&mut self) {
        let mut places: HashMap<&str, Vec<usize>> = HashMap::new();
        for (place, id) in self.selected.iter().enumerate() {
            if let Some(source) = &self.tasks[id].source {
                places.entry(source).or_default().push(place);
            }
        }
        for places in places.into_values() {
            let mut ids: Vec<TaskId> = places.iter().map(|place| self.selected[*place]).collect();
            ids.sort_by_key(|id| self.tasks[id].position);
            places.into_iter().zip(ids).for_each(|(place, id)| self.selected[place] = id);
        }
    }

    /// The selected tasks that a run can work on, now or from a known date.
    pub fn runnable(&self) -> impl Iterator<Item = &Task> {
        let dated = |task: &Task| task.status == Status::Held && start_date(task).is_some();
        self.selected
            .iter()
            .map(|id| &self.tasks[id])
            .filter(move |task| (task.status.is_runnable() || dated(task)) && task.claimed.is_none())
    }

    /// The runnable tasks whose files nobody has named.
    pub fn undeclared(&self) -> impl Iterator<Item = &Task> {
        self.runnable().filter(|task| task.spec.files.is_empty())
    }

    pub async fn guesser(&self, project: &Project, tip: Option<&Commit>) -> Result<Guesser> {
        let specs: Vec<_> = self.undeclared().map(|task| &task.spec).collect();
        match tip.filter(|_| !specs.is_empty()) {
            Some(tip) => Guesser::new(&project.git(), tip, &specs).await,
            None => Ok(Guesser::default()),
        }
    }

    pub fn entries(&self, project: &Project, guesser: &Guesser) -> Result<Vec<Entry>> {
        let mut progress: HashMap<TaskId, Progress> = project.store.all_progress()?.into_iter().collect();
        let entry = |task: &Task| {
            let planned = task.guess.iter().map(|guess| &guess.files).find(|files| !files.is_empty());
            let files = match (&task.spec.files, planned) {
                (declared, _) if !declared.is_empty() => declared.clone(),
                (_, Some(planned)) => planned.clone(),
                _ => guesser.guess(&task.spec),
            };
            Entry {
                id: task.id,
                after: self.after[&task.id].clone(),
                files: footprint(files.iter().map(|file| Glob::new(file))),
                priority: task.spec.priority,
                estimate: task.estimate(),
                profile: task.spec.profile.or(self.profile).unwrap_or_default(),
                not_before: task.spec.not_before.max(start_date(task)),
                foundation: is_foundation(task),
                progress: progress.remove(&task.id).map(Box::new),
            }
        };
        Ok(self.runnable().map(entry).collect())
    }

    pub fn prerequisites(&self, id: TaskId) -> &[TaskId] {
        self.after.get(&id).map_or(&[], Vec::as_slice)
    }

    /// Why a selected task did not or will not land, if the queue says so. `unfinished` are all such tasks.
    pub fn obstacle(&self, id: TaskId, unfinished: impl Fn(TaskId) -> bool) -> Option<String> {
        let task = &self.tasks[&id];
        if task.claimed.is_some() {
            return Some(format!("claimed by a person; `nightloop timer stop {id}` gives it back"));
        }
        if !task.status.is_runnable() {
            return Some(format!(
                "{}: {}",
                task.status,
                store::text::line(task.reason.as_deref().unwrap_or_default(), 200)
            ));
        }
        if let Some((done, branch)) = self.prerequisites(id).iter().find_map(|id| Some((id, self.elsewhere.get(id)?))) {
            return Some(format!(
                "needs {done}, which landed on {branch} and is not on this branch; merge that, or `nightloop retry {done}`"
            ));
        }
        let earlier = self.prerequisites(id).iter().find(|id| unfinished(**id)).map(|id| &self.tasks[id]);
        let waits = earlier.map(|earlier| {
            format!("waits for {}, which is {}", earlier.id, earlier.status).replace("is todo", "has not landed")
        });
        waits.or(task
            .spec
            .not_before
            .filter(|time| *time > store::Time::now())
            .map(|time| format!("starts no earlier than {time}")))
    }
}

fn is_foundation(task: &Task) -> bool {
    matches!(task.filed_as(), Some(Filing::Repair | Filing::TestSetup))
}

fn start_date(task: &Task) -> Option<store::Time> {
    match Condition::read(task.spec.when.as_deref()?) {
        Condition::Date(date) => Some(date),
        _ => None,
    }
}
