//! Owns the scheduler: feeds it every event in order, stores what it decides, then starts the jobs.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use store::glob::Glob;
use store::ledger::{Pace, QuotaSample, Run};
use store::queue::Status;
use store::{JobId, TaskId, Time, Usd};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use super::conclude::{conclude, waits_for_command};
use super::control::{POLL, Request, Stop};
use super::journal::Journal;
use super::{LAST_QUOTA, Watcher};
use crate::Project;
use crate::git::Commit;
use crate::plan::{Guesser, Queue, Scope, footprint};
use crate::process::Gauge;
use crate::schedule::{Action, Chore, Event, Job, Limits, Order, Outcome, Outlook, Scheduler, Ticket};
use crate::work::{Signal, Site, Watch, release};

/// How often the commands of held tasks are tried.
const CONDITIONS: Duration = Duration::from_secs(300);

/// How long jobs get to end after a stop.
const LAST_CALL: Duration = Duration::from_secs(30);

type News = (Ticket, Update);

enum Update {
    Signal(Signal),
    Ended(Outcome),
}

struct Live {
    job: Job,
    /// Its rows in the ledger, one for each task.
    rows: Vec<JobId>,
    cancel: CancellationToken,
    action: String,
    cost: Usd,
}

pub struct Dispatcher {
    site: Rc<Site>,
    project: Rc<Project>,
    scope: Scope,
    scheduler: Scheduler,
    pub journal: Journal,
    updates: (UnboundedSender<News>, UnboundedReceiver<News>),
    live: HashMap<Ticket, Live>,
    /// Decided and stored, and to be started once that is committed.
    starting: Vec<Ticket>,
    guesser: Guesser,
    pace: Pace,
    gauge: Gauge,
    /// Every task that the run has been for.
    selected: HashSet<TaskId>,
    queue_version: Option<u64>,
    last_request: u32,
    disk_low: bool,
    conditions_tried: Option<Instant>,
    /// As last seen, in a run that watches.
    users_refs: Option<(Option<Commit>, bool)>,
}

impl Dispatcher {
    pub fn new(site: Rc<Site>, scope: Scope, limits: Limits, watcher: Rc<dyn Watcher>) -> Result<Self> {
        let project = site.workshop.project.clone();
        let (quota, (_, spent)) =
            (project.store.fact(LAST_QUOTA)?.unwrap_or_default(), project.store.run_totals(site.run)?);
        let pace = project.store.pace()?;
        Ok(Self {
            users_refs: limits.watch.then(|| (site.branch.borrow().base.clone(), true)),
            scheduler: Scheduler::new(limits, pace, quota, spent),
            journal: Journal::new(&site, watcher),
            site,
            project,
            scope,
            updates: unbounded_channel(),
            live: HashMap::new(),
            starting: Vec::new(),
            guesser: Guesser::default(),
            pace,
            gauge: Gauge::default(),
            selected: HashSet::new(),
            queue_version: None,
            last_request: 0,
            disk_low: false,
            conditions_tried: None,
        })
    }

    pub fn was_for(&self, task: TaskId) -> bool {
        self.selected.contains(&task)
    }

    /// Runs until nothing more can be done. Returns why, if that is early.
    pub async fn work(&mut self, run: &mut Run, mut stop: Stop) -> Result<Option<String>> {
        let project = self.project.clone();
        let (mut updates, mut events, mut wake, mut stopping) = (Vec::new(), Vec::new(), None, None);
        loop {
            events.extend(self.look_around()?);
            stopping = stopping.or(events.iter().any(|event| matches!(event, Event::Stop(_))).then(Instant::now));
            if stopping.is_some_and(|since| since.elapsed() > LAST_CALL) {
                crate::process::keeper::end_orphans(&project.state);
                bail!("a job would not stop, and was killed; the next run recovers its work");
            }
            let changed = self.queue_has_changed()?;
            if changed {
                self.refresh_guesser().await?;
            }
            if changed || !events.is_empty() || !updates.is_empty() || wake.is_some_and(|time| time <= Time::now()) {
                project.store.atomically(|| self.step(std::mem::take(&mut events), std::mem::take(&mut updates)))?;
                std::mem::take(&mut self.starting).into_iter().for_each(|ticket| self.start(ticket));
                if self.queue_has_changed()? {
                    continue;
                }
                match self.scheduler.outlook(Time::now()) {
                    Outlook::Alive { wake: next, held_by } => {
                        wake = next;
                        self.journal.held(run, held_by, self.disk_low)?;
                    }
                    Outlook::Finished { early } => {
                        let actions = self.scheduler.wind_up();
                        project.store.atomically(|| self.apply(actions))?;
                        return Ok(early);
                    }
                }
            }
            tokio::select! {
                _ = self.updates.1.recv_many(&mut updates, 64) => {}
                () = stop.signalled() => events.push(Event::Stop("interrupted; all work is saved".into())),
                () = tokio::time::sleep(POLL) => {}
            }
        }
    }

    /// What has changed outside: requests, the disk, the load, the time for conditions, and the user's branch.
    fn look_around(&mut self) -> Result<Vec<Event>> {
        let (store, mut events) = (&self.project.store, Vec::new());
        for (number, request) in store.requests(self.last_request)? {
            self.last_request = number;
            let (event, reply) = match request {
                Request::Pause => (Event::Paused(true), Some("Paused. Running agents finish; no new one starts.")),
                Request::Resume => (Event::Paused(false), Some("Resumed.")),
                Request::Stop => (Event::Stop("stopped on request".into()), Some("Stopping.")),
                Request::Errand(..) => (Event::Chore(Chore::Errand(number)), None),
            };
            if let Some(reply) = reply {
                store.reply(number, &Ok(reply.into()))?;
            }
            events.push(event);
        }
        if self.disk_low != self.site.workshop.is_disk_low() {
            self.disk_low = !self.disk_low;
            events.push(Event::DiskLow(self.disk_low));
        }
        let gates = self.live.values().filter(|live| live.job.order.kind().is_some_and(|kind| !kind.needs_model()));
        events.extend(self.gauge.read(gates.count(), self.pace.gate.duration()).map(Event::Load));
        if self.conditions_tried.take_if(|tried| tried.elapsed() > CONDITIONS).is_some() {
            self.conditions_tried = Some(Instant::now());
            events.push(Event::Chore(Chore::Conditions));
        }
        if let Some(seen) = &mut self.users_refs {
            let now = users_refs(&self.site);
            events.extend((std::mem::replace(seen, now) != *seen).then_some(Event::Chore(Chore::Follow)));
        }
        Ok(events)
    }

    fn queue_has_changed(&self) -> Result<bool> {
        Ok(Some(self.project.store.queue_version()?) != self.queue_version)
    }

    fn queue(&self) -> Result<Queue> {
        Queue::load(&self.project, &self.scope, &[self.site.tip()], Some(self.site.run))
    }

    async fn refresh_guesser(&mut self) -> Result<()> {
        let queue = self.queue()?;
        if queue.undeclared().any(|task| !self.selected.contains(&task.id)) {
            self.guesser = queue.guesser(&self.project, Some(&self.site.tip())).await?;
        }
        Ok(())
    }

    /// Runs inside one transaction, so nobody can claim or skip a task between its being read and started.
    fn step(&mut self, mut events: Vec<Event>, updates: Vec<News>) -> Result<()> {
        if self.queue_has_changed()? {
            self.queue_version = Some(self.project.store.queue_version()?);
            let queue = self.queue()?;
            self.selected.extend(queue.runnable().filter(|task| task.status != Status::Held).map(|task| task.id));
            self.conditions_tried =
                queue.tasks.values().any(waits_for_command).then(|| self.conditions_tried.unwrap_or_else(Instant::now));
            events.push(Event::Queue(queue.entries(&self.project, &self.guesser)?));
            // On its own, because the queue was read before what the updates below will store.
            let actions = self.scheduler.handle(Time::now(), events.drain(..));
            self.apply(actions)?;
            self.journal.tally(self.selected.len())?;
        }
        for (ticket, update) in updates {
            match update {
                Update::Signal(signal) => events.extend(self.hear(ticket, signal)?),
                Update::Ended(outcome) => events.extend(self.end(ticket, outcome)?),
            }
        }
        let actions = self.scheduler.handle(Time::now(), events);
        self.apply(actions)
    }

    fn hear(&mut self, ticket: Ticket, signal: Signal) -> Result<Option<Event>> {
        let (store, Some(live)) = (&self.project.store, self.live.get_mut(&ticket)) else { return Ok(None) };
        let mut event = None;
        match signal {
            Signal::Doing(action) => live.action = action,
            Signal::Spent(cost) => (live.cost, event) = (cost, Some(Event::Spent(ticket, cost))),
            Signal::Touched(files) => {
                let files = footprint(files.iter().take(200).map(|file| Glob::path(file)));
                return Ok(live.job.order.subjects().first().map(|subject| Event::Touched(subject.task, files)));
            }
            Signal::Quota(quota) => {
                let sample = QuotaSample {
                    at: Time::now(),
                    five_hour: quota.five_hour.map(|w| w.used),
                    week: quota.week.map(|w| w.used),
                };
                if sample.five_hour.or(sample.week).is_some() {
                    store.record_quota(self.site.run, sample)?;
                    store.set_fact(LAST_QUOTA, &crate::schedule::Quota { overage: None, ..quota })?;
                }
                return Ok(Some(Event::Quota(quota)));
            }
        }
        if let Some(&row) = live.rows.first() {
            self.journal.doing(row, &live.action, live.cost)?;
        }
        Ok(event)
    }

    fn end(&mut self, ticket: Ticket, outcome: Outcome) -> Result<Vec<Event>> {
        let (store, Some(live)) = (&self.project.store, self.live.remove(&ticket)) else { return Ok(Vec::new()) };
        self.journal.ended(&live.rows, &live.job.order, &outcome)?;
        let mut events = Vec::new();
        match (&live.job.order, &outcome) {
            (Order::Save(_), Outcome::Saved(work)) => release(&self.site.workshop, live.job.worktree, work.as_ref())?,
            (Order::Save(_), Outcome::Fatal(why)) => bail!("work could not be saved, and stays in its worktree: {why}"),
            (Order::Land(_), Outcome::Moved(tip)) => {
                let mut branch = self.site.branch.borrow_mut();
                (branch.at, branch.tip) = (Some(tip.clone()), tip.clone());
                crate::land::settle_pending(&self.project)?;
                let before = std::mem::replace(&mut self.pace, store.pace()?);
                // Ranks rest on the pace, so they are made anew each time its evidence has doubled.
                self.queue_version.take_if(|_| self.pace.measured.checked_ilog2() > before.measured.checked_ilog2());
                events.push(Event::Pace(self.pace));
            }
            _ => {}
        }
        if !live.rows.is_empty() {
            self.journal.tally(self.selected.len())?;
        }
        events.push(Event::Ended(ticket, outcome));
        Ok(events)
    }

    fn apply(&mut self, actions: Vec<Action>) -> Result<()> {
        let (project, run) = (self.project.clone(), self.site.run);
        let store = &project.store;
        for action in actions {
            match action {
                Action::Record(task, progress) => store.save_progress(task, &progress)?,
                Action::Running(task, running) => {
                    store.set_status(task, if running { Status::Running } else { Status::Todo }, None)?
                }
                Action::CloseSession { number, tasks } => drop(store.close_session(run, number, &tasks)?),
                Action::Cancel(ticket) => {
                    if let Some(live) = self.live.get(&ticket) {
                        live.cancel.cancel();
                    }
                }
                Action::Conclude(id, ending) => self.journal.concluded(&conclude(store, run, id, ending)?),
                Action::Start(job) => {
                    let rows = self.journal.started(&job)?;
                    self.starting.push(job.ticket);
                    self.live.insert(
                        job.ticket,
                        Live { job, rows, cancel: CancellationToken::new(), action: String::new(), cost: Usd(0.0) },
                    );
                }
            }
        }
        Ok(())
    }

    fn start(&self, ticket: Ticket) {
        let (live, site, tip) = (&self.live[&ticket], self.site.clone(), self.site.tip());
        let (job, signals, ending) = (live.job.clone(), self.updates.0.clone(), self.updates.0.clone());
        let mut watch = Watch::new(&self.project, Some(site.run), live.rows.first().copied(), move |signal| {
            drop(signals.send((ticket, Update::Signal(signal))))
        });
        watch.cancel = live.cancel.clone();
        let work = tokio::task::spawn_local(async move { site.perform(&job, &tip, &watch).await });
        // A job that panics must still end, or the run would wait for it all night.
        tokio::task::spawn_local(async move {
            let outcome = work.await.unwrap_or_else(|error| Outcome::Fatal(error.to_string()));
            drop(ending.send((ticket, Update::Ended(outcome))));
        });
    }
}

/// Where the user's branch is, and whether the landing branch is still there.
fn users_refs(site: &Site) -> (Option<Commit>, bool) {
    let (branch, repo) = (site.branch.borrow(), &site.workshop.project.repo);
    (repo.tip_of(&branch.base_name), repo.tip_of(&branch.name()).is_some())
}
