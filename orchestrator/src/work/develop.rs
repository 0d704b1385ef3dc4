//! The developer's turn, and saving what it wrote.

use std::time::{Duration, Instant};

use anyhow::Result;
use prompts::{Assignment, DeveloperReport, Prompt};
use serde::{Deserialize, Serialize};
use store::knowledge::{Author, Ruling};
use store::queue::{Filing, NoteKind, Spec, Task};
use store::{Store, TaskId, Time, text};

use super::{Site, Use, Watch, Workshop, outcome};
use crate::agent::{Call, Conversation, Reply};
use crate::gate::AGENT_SETTINGS;
use crate::git::{Commit, Merge, Worktree, task_ref};
use crate::schedule::{Answer, Job, Outcome, Subject, Work};

/// Of each kind, from one report.
const MOST_RECORDS: usize = 10;

/// A task's conversation with its developer.
#[derive(Serialize, Deserialize)]
pub struct Thread {
    pub conversation: Conversation,
    pub worktree: u32,
    round: u32,
    /// The digest of the task's words when it began; `None` once it cannot be carried on.
    about: Option<String>,
}

impl Thread {
    pub fn of(store: &Store, task: TaskId) -> Result<Option<Self>> {
        store.fact(&format!("conversation {task}"))
    }

    fn store(&self, store: &Store, task: TaskId) -> Result<()> {
        store.set_fact(&format!("conversation {task}"), self)
    }

    pub fn forget(store: &Store, task: TaskId) -> Result<()> {
        store.forget_fact(&format!("conversation {task}"))
    }
}

/// The next developer starts afresh. A person can still take the old conversation over.
pub fn end_conversation(store: &Store, task: TaskId) -> Result<()> {
    Thread::of(store, task)?.map_or(Ok(()), |thread| Thread { about: None, ..thread }.store(store, task))
}

impl Site {
    pub(super) async fn develop(&self, job: &Job, subject: &Subject, tip: &Commit, watch: &Watch) -> Result<Outcome> {
        let (workshop, progress) = (&self.workshop, &subject.progress);
        let (project, task) = (&workshop.project, workshop.project.store.task(subject.task)?);
        let stack = workshop.stack(tip, job.worktree, Use::Agent, watch);
        let Some(footing) = stack.footing(&subject.under).await? else { return Ok(Outcome::CannotStack(task.id)) };
        let base = if subject.under.is_empty() {
            tip.clone()
        } else {
            project.git().draft(&footing, &[tip], "Work that is about to land").await?
        };
        let Merge { tree, mut conflicts } = match &progress.work {
            Some(work) => stack.apply(&footing, work).await?,
            None => Merge { tree: footing.clone(), conflicts: Vec::new() },
        };
        let worktree = workshop.furnish(job.worktree, Use::Agent, &base, &tree).await?;
        // A lock file cannot be regenerated until its manifest is resolved, but nobody should merge it by hand.
        let mut lock_commands = Vec::new();
        for (path, command) in conflicts.clone().iter().filter_map(|path| Some((path, super::stack::regenerate(path)?)))
        {
            if worktree.restore(&footing, &[path]).await? {
                conflicts.retain(|other| other != path);
                lock_commands.push(command);
            }
        }
        if !task.names(AGENT_SETTINGS) {
            worktree.put(AGENT_SETTINGS, project.repo.read(&base, AGENT_SETTINGS).as_ref().map(String::as_bytes))?;
        }
        // If the set-up fails, that is for the developer to mend, and for the gates to insist on.
        let recipe = self.recipe.borrow().clone();
        let _serving = workshop.set_up(&worktree, Use::Agent, &recipe, watch).await?;
        project.store.durably(|| workshop.note_bench(job.worktree, |bench| bench.holder = Some((task.id, base))))?;

        let assignment = Assignment {
            round: progress.round(),
            rounds: workshop.settings.limits.rounds,
            evidence: progress.evidence.clone(),
            has_work: tree != footing,
            rebased: progress
                .work
                .as_ref()
                .is_some_and(|work| project.repo.tree(&work.base).is_ok_and(|old| old != footing)),
            conflicts,
            earlier: progress.work.as_ref().map(|work| work.head.0.clone()),
            lock_commands,
            task: Default::default(),
        };
        tokio::select! {
            reply = self.converse(job, &task, assignment, &worktree, watch) => Ok(match reply? {
                // The task's own choice is no reason to end the run.
                Reply::UnknownModel(why) if task.spec.model.is_some() => {
                    let summary = format!("Its model is unknown ({why}). `nightloop edit {} --model NAME`, then `retry` it.", task.id);
                    Outcome::Answered(Answer::Developed(DeveloperReport { outcome: prompts::Outcome::Blocked, summary, ..Default::default() }))
                }
                reply => outcome(reply, Answer::Developed),
            }),
            never = follow_footprint(&worktree, watch) => match never {},
        }
    }

    /// Resumes the task's conversation with only what is new, except that the last round starts afresh.
    async fn converse(
        &self,
        job: &Job,
        task: &Task,
        mut assignment: Assignment,
        worktree: &Worktree,
        watch: &Watch,
    ) -> Result<Reply> {
        let (store, models) = (&self.workshop.project.store, &self.workshop.settings.models);
        let (round, about) = (assignment.round, Some(text::digest(task.spec.prose())));
        let is_last = round > 1 && round >= assignment.rounds;
        let mut earlier = Thread::of(store, task.id)?.filter(|thread| {
            thread.about == about && thread.worktree == worktree.number && (!is_last || thread.round == round)
        });
        loop {
            let mut conversation = earlier.take().map_or_else(Conversation::new, |thread| thread.conversation);
            let resumed = conversation.begun;
            if resumed {
                assignment.task.id = task.id;
            } else {
                assignment.task = self.brief(task, &conversation.id, &[], |_| None)?;
            }
            let thread = |conversation, about| Thread { conversation, worktree: worktree.number, round, about };
            // As it must be found if this process is killed.
            thread(Conversation { begun: true, total: None, ..conversation.clone() }, about.clone())
                .store(store, task.id)?;
            let session = conversation.id.clone();
            let call = Call {
                prompt: if resumed { Prompt::Rework(&assignment) } else { Prompt::Develop(&assignment) },
                task: Some(task.id),
                model: task.spec.model.as_ref().unwrap_or(if is_last { &models.last_round } else { &models.developer }),
                worktree,
                conversation: &mut conversation,
                allowance: job.allowance,
                on_report: &|report| {
                    DeveloperReport::deserialize(report)
                        .map_or(Ok(()), |report| self.take_report(task.id, &session, report, watch))
                },
            };
            match self.crew.call(call, watch).await? {
                Reply::NoConversation if resumed => {}
                reply => {
                    // A first request that was turned away leaves nothing worth resuming.
                    let dead = matches!(reply, Reply::DeadEnd(_))
                        || (!resumed
                            && watch.cost().0 == 0.0
                            && !matches!(reply, Reply::Report(_) | Reply::Interrupted));
                    thread(conversation, about.filter(|_| !dead)).store(store, task.id)?;
                    return Ok(reply);
                }
            }
        }
    }

    /// Stores a report as it arrives. A record that the store refuses costs only that record.
    fn take_report(&self, task: TaskId, session: &str, report: DeveloperReport, watch: &Watch) -> Result<()> {
        let store = &self.workshop.project.store;
        store.durably(|| {
            let author = Author { task: Some(task), conversation: Some(store.join_conversation(session)?) };
            for ruling in report.decisions.iter().take(MOST_RECORDS) {
                let _ = store
                    .decide(ruling, author)
                    .or_else(|_| store.decide(&Ruling { supersedes: None, ..ruling.clone() }, author));
            }
            let passed_by = report
                .blockers
                .iter()
                .filter(|blocker| report.outcome == prompts::Outcome::Done && !blocker.needs_human);
            let later = report
                .follow_ups
                .iter()
                .map(|one| (&one.title, &one.detail))
                .chain(passed_by.map(|one| (&one.title, &one.detail)));
            for (title, detail) in later.take(MOST_RECORDS) {
                let _ = store.file_task(
                    Filing::FollowUp,
                    self.run,
                    Some(task),
                    Spec { notes: detail.clone(), ..Spec::titled(title) },
                );
            }
            watch.keep(&self.workshop.project, &Answer::Developed(report))
        })
    }
}

/// Tells the scheduler which files the agent has really changed, at a twentieth of a core at most.
async fn follow_footprint(worktree: &Worktree, watch: &Watch) -> std::convert::Infallible {
    let mut pause = Duration::ZERO;
    loop {
        tokio::time::sleep(pause + Duration::from_secs(1)).await;
        let began = Instant::now();
        worktree.touched().await.into_iter().filter(|files| !files.is_empty()).for_each(|files| watch.touched(files));
        pause = 20 * began.elapsed();
    }
}

/// Takes what a developer wrote in worktree `number` into a commit on the task's ref.
pub async fn save(workshop: &Workshop, task: TaskId, number: u32, watch: &Watch) -> Result<Option<Work>> {
    let (project, worktree) = (&workshop.project, Worktree::at(&workshop.project, number));
    let holder = workshop.bench(number)?.and_then(|bench| bench.holder);
    let Some((_, base)) = holder.filter(|(holder, _)| *holder == task) else { return Ok(None) };
    let snapshot = async {
        let head = worktree.git.draft(&worktree.snapshot().await?, &[&base], &format!("Work on {task}")).await?;
        let name = task_ref(task);
        let ((), (files, ..)) =
            tokio::try_join!(worktree.git.set_ref(&name, &head), worktree.git.changes(&base.0, &head.0))?;
        watch.touched(files);
        Ok::<_, anyhow::Error>(head)
    };
    match snapshot.await {
        Ok(head) => Ok(Some(Work { base: base.clone(), head })),
        Err(error) if workshop.is_disk_low() => Err(error),
        Err(error) => {
            let kept = project.state.join(format!("rescued-{task}-{}", Time::now().0));
            if worktree.path.exists() {
                std::fs::rename(&worktree.path, &kept)?;
                project.store.note(
                    task,
                    NoteKind::Remark,
                    &format!("An attempt could not be saved ({error}); its files are in {}", kept.display()),
                )?;
            }
            workshop.discard(&worktree)?;
            Ok(None)
        }
    }
}

/// Frees the worktree for other work. It belongs in the transaction that stores `work` as the task's.
pub fn release(workshop: &Workshop, number: u32, work: Option<&Work>) -> Result<()> {
    work.map_or(Ok(()), |work| {
        workshop.note_bench(number, |bench| (bench.holder, bench.shows) = (None, Some(work.head.clone())))
    })
}
