//! Seeded nights with every kind of fault, checked against what the scheduler promises.

use std::collections::{BTreeMap, HashMap, HashSet};

use prompts::{Evidence, Verdict};
use proptest::prelude::*;
use store::glob::Glob;
use store::ledger::{JobKind, Pace};
use store::{Minutes, TaskId, Time, Usd};

use super::MINUTE;
use crate::schedule::simulation::{Fate, World, simulate, success, verdict};
use crate::schedule::*;

/// Plays the jobs, and keeps what the store and git would keep.
#[derive(Default)]
struct Night {
    dice: fastrand::Rng,
    /// The share of jobs that go wrong.
    trouble: f64,
    limits: Limits,
    entries: Vec<Entry>,
    crash_after: Option<usize>,
    /// What a landing takes beyond any other job.
    lane_minutes: u32,
    stored: HashMap<TaskId, Progress>,
    failed: HashSet<TaskId>,
    landed: Vec<TaskId>,
    jobs: BTreeMap<Ticket, Job>,
    /// Worktrees that hold a task's unsaved edits.
    dirty: HashMap<u32, TaskId>,
    versions: u32,
    tested: HashSet<String>,
    approved: HashSet<String>,
    /// The rounds for which a developer has handed in a report.
    paid: HashSet<(TaskId, u32)>,
    limited_until: Time,
    starts: Vec<(Time, TaskId, Option<JobKind>)>,
    sessions: Vec<Vec<TaskId>>,
}

fn head(subject: &Subject) -> String {
    subject.progress.work.as_ref().unwrap().head.0.clone()
}

impl Night {
    fn new(seed: u64, tasks: u32, trouble: f64) -> Self {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut entry = |n: u32| Entry {
            id: TaskId(n),
            after: (0..dice.u32(0..3).min(n))
                .map(|_| TaskId(dice.u32(..n)))
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect(),
            files: (0..dice.u32(0..3))
                .map(|_| Glob::new(["a/**", "a/1", "a/2", "b", "c", "d", "e", "f"][dice.usize(..8)]))
                .collect(),
            estimate: Some(Minutes(f64::from(dice.u32(5..120)))),
            profile: [Profile::Express, Profile::Standard, Profile::Standard, Profile::Full][dice.usize(..4)],
            ..Entry::default()
        };
        let entries = (0..tasks).map(&mut entry).collect();
        let limits =
            Limits { slots: dice.u32(1..6), gate_places: dice.u32(1..6), task_budget: Usd(1e6), ..Limits::default() };
        Self { dice, trouble, limits, entries, ..Self::default() }
    }

    fn entry(&self, id: TaskId) -> &Entry {
        &self.entries[id.0 as usize]
    }

    fn new_work(&mut self) -> Work {
        self.versions += 1;
        Work { base: Default::default(), head: crate::git::Commit(self.versions.to_string()) }
    }

    /// Recovers as a real start does, then runs to the end or to the crash.
    fn run(&mut self, now: Time) -> (Time, Option<String>) {
        (self.jobs, self.limited_until) = Default::default();
        for (_, task) in std::mem::take(&mut self.dirty) {
            let work = self.new_work();
            let progress = self.stored.get_mut(&task).unwrap();
            assert!(progress.unsaved, "edits of {task} would be lost");
            progress.work = Some(work);
        }
        self.stored.values_mut().for_each(|progress| progress.unsaved = false);
        let open =
            self.entries.iter().filter(|entry| !self.landed.contains(&entry.id) && !self.failed.contains(&entry.id));
        let entry = |entry: &Entry| Entry {
            after: entry.after.iter().copied().filter(|id| !self.landed.contains(id)).collect(),
            progress: self.stored.get(&entry.id).cloned().map(Box::new),
            ..entry.clone()
        };
        let entries = open.map(entry).collect();
        let pace = Pace { measured: 1, gate: Minutes(f64::from(self.dice.u8(1..5))), ..Pace::default() };
        simulate(Scheduler::new(self.limits.clone(), pace, Quota::default(), Usd(0.0)), entries, now, self)
    }

    fn assert_complete(&self) {
        for entry in &self.entries {
            let held_back = entry.after.iter().any(|id| !self.landed.contains(id));
            let landed = self.landed.iter().filter(|id| **id == entry.id).count();
            assert_eq!(landed, usize::from(!held_back && !self.failed.contains(&entry.id)), "{}", entry.id);
        }
    }
}

impl World for Night {
    fn start(&mut self, now: Time, job: &Job) -> Fate {
        let is_agent = |job: &Job| job.order.kind().is_some_and(JobKind::needs_model);
        assert!(self.jobs.values().all(|other| other.worktree != job.worktree), "two jobs share a worktree");
        assert!(job.worktree < self.limits.most_gate_places + self.limits.worktrees());
        assert!(
            self.jobs.values().filter(|other| is_agent(other)).count() + usize::from(is_agent(job))
                <= self.limits.slots as usize
        );
        assert!(!is_agent(job) || now >= self.limited_until, "an agent started during a limit");
        assert!(
            matches!(job.order, Order::Save(_)) || !self.dirty.contains_key(&job.worktree),
            "unsaved work was overwritten"
        );
        self.starts.extend(job.order.subjects().iter().map(|subject| (now, subject.task, job.order.kind())));
        let (wrong, mut outcome) = (self.dice.f64() < self.trouble, success(job));
        match &job.order {
            Order::Develop(subject) => {
                assert!(!self.paid.contains(&(subject.task, subject.progress.round())), "a round was paid for twice");
                assert!(subject.progress.round() <= self.limits.rounds);
                let unlanded = self.entry(subject.task).after.iter().filter(|id| !self.landed.contains(id));
                for candidate in unlanded.map(|id| self.stored[id].candidate.as_ref().unwrap()) {
                    assert!(subject.under.contains(candidate), "it started without a prerequisite's work");
                }
                self.dirty.insert(job.worktree, subject.task);
            }
            Order::Save(_) => outcome = Outcome::Saved(Some(self.new_work())),
            Order::Test(group) if wrong && group.len() > 1 && self.dice.bool() => {
                outcome = Outcome::RedBatch(String::new())
            }
            Order::Test(group) if wrong && !group[0].under.is_empty() && self.dice.bool() => {
                outcome = Outcome::CannotStack(group[0].task)
            }
            Order::Test(group) if wrong => {
                let subject = &group[self.dice.usize(..group.len())];
                outcome = Outcome::SentBack(
                    subject.task,
                    Evidence::Red(self.dice.alphabetic().to_string().repeat(self.versions as usize)),
                )
            }
            Order::Review(subject) | Order::Probe(subject) => {
                assert!(self.tested.contains(&head(subject)), "untested work was reviewed");
                outcome = if wrong { verdict(Verdict::RequestChanges) } else { outcome };
            }
            Order::Rehearse(_) => outcome = Outcome::Rehearsed(!wrong),
            Order::Land(_) if wrong => outcome = Outcome::RedBatch("x".repeat(self.versions as usize)),
            _ => {}
        }
        if is_agent(job) && self.dice.f64() < self.trouble / 2.0 {
            outcome = match self.dice.u8(..3) {
                0 => Outcome::Limited { until: now + 300 * MINUTE },
                1 => Outcome::Unavailable("overloaded".into()),
                _ => Outcome::Answered(Answer::Stalled("s".repeat(self.versions as usize))),
            };
        }
        self.jobs.insert(job.ticket, job.clone());
        let minutes = match job.order {
            Order::Develop(_) => self.dice.u32(1..30),
            Order::Land(_) => self.lane_minutes + self.dice.u32(0..4),
            _ => self.dice.u32(0..4),
        };
        Fate {
            takes: minutes * MINUTE,
            cost: Usd(if matches!(job.order, Order::Develop(_)) { 1.0 } else { 0.0 }),
            outcome,
        }
    }

    fn end(&mut self, _: Time, job: &Job, outcome: &Outcome) {
        self.jobs.remove(&job.ticket);
        match (&job.order, outcome) {
            (_, Outcome::Limited { until }) => self.limited_until = self.limited_until.max(*until),
            (Order::Develop(subject), Outcome::Answered(Answer::Developed(_))) => {
                self.paid.extend([(subject.task, subject.progress.round())])
            }
            (Order::Save(_), _) => drop(self.dirty.remove(&job.worktree)),
            (Order::Test(group), Outcome::Green(_)) => self.tested.extend(group.iter().map(head)),
            (Order::Review(subject), Outcome::Answered(Answer::Judged(report)))
                if report.verdict == Verdict::Approve =>
            {
                self.approved.insert(head(subject));
            }
            (Order::Land(batch), Outcome::Moved(_)) => {
                for subject in batch {
                    let entry = self.entry(subject.task);
                    assert!(entry.after.iter().all(|id| self.landed.contains(id)), "it landed before a prerequisite");
                    assert!(self.tested.contains(&head(subject)));
                    assert!(entry.profile == Profile::Express || self.approved.contains(&head(subject)));
                    self.landed.push(subject.task);
                }
            }
            _ => {}
        }
    }

    fn act(&mut self, _: Time, action: Action) {
        match action {
            Action::Record(id, progress) => drop(self.stored.insert(id, *progress)),
            Action::Conclude(id, _) => drop(self.failed.insert(id)),
            Action::CloseSession { tasks, .. } => self.sessions.push(tasks),
            _ => {}
        }
    }

    fn crashes(&mut self) -> bool {
        self.crash_after = self.crash_after.and_then(|steps| steps.checked_sub(1));
        self.crash_after == Some(0)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(4), cases: 200, ..Default::default() })]

    #[test]
    fn every_task_lands_once_or_fails_whatever_goes_wrong(seed: u64, tasks in 1..30u32, trouble in 0.0..0.4) {
        let mut night = Night::new(seed, tasks, trouble);
        while let (_, Some(why)) = night.run(Time(0)) {
            prop_assert!(why.contains("the same way"), "{}", why);
        }
        night.assert_complete();
    }

    #[test]
    fn so_it_does_when_a_slow_lane_makes_tasks_lend_their_worktrees(seed: u64, trouble in 0.0..0.4) {
        let mut night = Night { lane_minutes: 200, ..Night::new(seed, 25, trouble) };
        night.limits.slots = 1;
        while night.run(Time(0)).1.is_some() {}
        night.assert_complete();
    }

    #[test]
    fn a_session_has_no_dependency_and_no_shared_file(seed: u64) {
        let mut night = Night::new(seed, 25, 0.0);
        night.run(Time(0));
        prop_assert_eq!(night.sessions.concat().len(), 25);
        for session in &night.sessions {
            prop_assert!(session.len() <= night.limits.slots as usize);
            for (a, b) in session.iter().flat_map(|a| session.iter().map(move |b| (*a, *b))).filter(|(a, b)| a != b) {
                let (a, b) = (night.entry(a), night.entry(b));
                prop_assert!(!a.after.contains(&b.id) && !a.files.iter().any(|x| b.files.iter().any(|y| x.overlaps(y))));
            }
        }
    }
}

#[test]
fn a_crash_at_every_step_loses_nothing_and_repeats_nothing() {
    for seed in 0..12 {
        for step in 1.. {
            let mut night = Night { crash_after: Some(step), ..Night::new(seed, 10, 0.2) };
            let crashed = night.run(Time(0)).1.is_some_and(|why| why == "crashed");
            night.crash_after = None;
            while night.run(Time(0)).1.is_some() {}
            night.assert_complete();
            if !crashed {
                break;
            }
        }
    }
}

#[test]
fn a_budget_finishes_what_it_starts() {
    let mut night = Night::new(1, 20, 0.0);
    night.limits.budget = Some(Usd(6.0));
    assert!(night.run(Time(0)).1.unwrap().contains("budget"));
    assert_eq!((night.paid.len(), night.landed.len()), (5, 5));
}

#[test]
fn a_fortnight_keeps_to_its_windows_across_a_clock_change() {
    let zone = jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let schedule =
        crate::settings::Schedule { windows: vec!["22:00-06:00".into()], closed: vec![jiff::civil::date(2030, 3, 27)] };
    let mut night = Night::new(7, 500, 0.0);
    night.limits =
        Limits { slots: 1, calendar: crate::plan::Calendar::new(&schedule, zone.clone()).unwrap(), ..night.limits };
    let start = jiff::civil::date(2030, 3, 24).at(12, 0, 0, 0).to_zoned(zone.clone()).unwrap();
    assert_eq!(night.run(start.timestamp().into()).1, None);

    let agents = night.starts.iter().filter(|(.., kind)| kind.is_some_and(JobKind::needs_model));
    let times: Vec<_> = agents.map(|(time, ..)| jiff::Timestamp::from(*time).to_zoned(zone.clone())).collect();
    assert!(times.iter().all(|time| !(6..22).contains(&time.hour()) && time.date() != schedule.closed[0]));
    let opens = |day| times.iter().any(|time| time.datetime() == jiff::civil::date(2030, 3, day).at(22, 0, 0, 0));
    assert!(opens(30) && opens(31), "the window opens at 22:00 on both sides of the change");
    assert!(times[times.len() - 1].date() >= jiff::civil::date(2030, 4, 7));
}

#[test]
fn what_is_approved_lands_whenever_the_time_is_up() {
    for (seed, minutes) in (0..20).flat_map(|seed| [20, 35, 50].map(|minutes| (seed, minutes))) {
        let mut night = Night::new(seed, 20, 0.0);
        night
            .entries
            .iter_mut()
            .for_each(|entry| (entry.after, entry.files, entry.estimate) = (vec![], vec![], Some(Minutes(1.0))));
        night.limits = Limits { slots: 5, gate_places: 1, deadline: Some(Time(0) + minutes * MINUTE), ..night.limits };
        night.run(Time(0));
        assert!(night.stored.iter().all(|(id, progress)| progress.stage != Stage::Land || night.landed.contains(id)));
    }
}
