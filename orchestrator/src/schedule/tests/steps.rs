//! Single rules, with the scheduler driven one event at a time.

use store::Minutes;
use store::glob::Glob;

use super::MINUTE;
use crate::schedule::simulation::success;
use crate::schedule::*;

fn entries(count: u32) -> Event {
    Event::Queue((0..count).map(|n| Entry { id: TaskId(n), ..Entry::default() }).collect())
}

fn started(actions: &[Action]) -> Vec<&Job> {
    actions.iter().filter_map(|action| if let Action::Start(job) = action { Some(job) } else { None }).collect()
}

/// A scheduler whose jobs end when a test says so.
struct ByHand {
    scheduler: Scheduler,
    jobs: Vec<Job>,
    cancelled: Vec<Ticket>,
}

impl ByHand {
    fn new(limits: Limits, pace: Pace) -> Self {
        Self {
            scheduler: Scheduler::new(limits, pace, Quota::default(), Usd(0.0)),
            jobs: Vec::new(),
            cancelled: Vec::new(),
        }
    }

    /// Three tasks whose changes are saved and being tested by a slow gate.
    fn in_test() -> Self {
        let mut night =
            Self::new(Limits { gate_places: 5, ..Limits::default() }, Pace { gate: Minutes(10.0), ..Pace::default() });
        night.tell(entries(3));
        for task in 0..3 {
            assert!(night.job(&[]).is_none(), "a change is still being written");
            (0..2).for_each(|_| night.pass(&[task]));
        }
        night
    }

    fn tell(&mut self, event: Event) {
        for action in self.scheduler.handle(Time(0), [event]) {
            match action {
                Action::Start(job) => self.jobs.push(job),
                Action::Cancel(ticket) => self.cancelled.push(ticket),
                _ => {}
            }
        }
    }

    /// The running job for these tasks. A rehearsal has none.
    fn job(&self, tasks: &[u32]) -> Option<&Job> {
        self.jobs.iter().find(|job| job.order.subjects().iter().map(|subject| subject.task.0).eq(tasks.iter().copied()))
    }

    fn end(&mut self, tasks: &[u32], outcome: Outcome) {
        let ticket = self.job(tasks).unwrap().ticket;
        self.jobs.retain(|job| job.ticket != ticket);
        self.tell(Event::Ended(ticket, outcome));
    }

    fn pass(&mut self, tasks: &[u32]) {
        self.end(tasks, success(self.job(tasks).unwrap()));
    }
}

#[test]
fn quota_is_left_for_the_day() {
    let later = Time(0) + 3_000 * MINUTE;
    let quota = |hours, week| {
        Event::Quota(Quota {
            five_hour: Some(Window { used: hours, resets: Time(0) + 200 * MINUTE }),
            week: Some(Window { used: week, resets: later }),
            overage: None,
        })
    };
    let until_morning = Limits { deadline: Some(Time(0) + 100 * MINUTE), spare_morning: true, ..Limits::default() };
    for (limits, seen, expected) in [
        (Limits::default(), vec![quota(0.6, 0.3), quota(0.6, 0.5)], None),
        (Limits::default(), vec![quota(0.1, 0.3), quota(0.1, 0.55), quota(0.1, 0.4)], Some("today's 25%")),
        (Limits::default(), vec![quota(0.1, 0.91)], Some("91% of the week")),
        (until_morning, vec![quota(0.6, 0.1)], Some("your morning")),
    ] {
        let mut scheduler = Scheduler::new(limits, Pace::default(), Quota::default(), Usd(0.0));
        let actions = scheduler.handle(Time(0), seen.into_iter().chain([entries(1)]));
        assert_eq!(started(&actions).is_empty(), expected.is_some());
        if let Some(words) = expected {
            assert!(
                matches!(scheduler.outlook(Time(0)), Outlook::Finished { early: Some(why) } if why.contains(words))
            );
        }
    }
}

#[test]
fn overage_interrupts_agents_until_the_reset() {
    let mut scheduler = Scheduler::new(Limits::default(), Pace::default(), Quota::default(), Usd(0.0));
    let ticket = started(&scheduler.handle(Time(0), [entries(1)]))[0].ticket;
    let actions = scheduler.handle(Time(1), [Event::Quota(Quota { overage: Some(Time(9_000)), ..Quota::default() })]);
    assert!(matches!(actions[..], [Action::Cancel(cancelled)] if cancelled == ticket));
    let save = started(&scheduler.handle(Time(2), [Event::Ended(ticket, Outcome::Interrupted)]))[0].clone();
    assert!(started(&scheduler.handle(Time(3), [Event::Ended(save.ticket, success(&save))])).is_empty());
    let actions = scheduler.handle(Time(9_000), [Event::Tick]);
    assert!(matches!(&started(&actions)[0].order, Order::Develop(subject) if subject.progress.round() == 1));
}

#[test]
fn a_file_that_an_agent_touches_holds_back_a_task_that_declares_it() {
    let mut scheduler = Scheduler::new(Limits::default(), Pace::default(), Quota::default(), Usd(0.0));
    scheduler.handle(Time(0), [entries(1), Event::Tick]);
    scheduler.handle(Time(1), [Event::Touched(TaskId(0), vec![Glob::path("src/a.rs")])]);
    let task = |n, file| Entry { id: TaskId(n), files: vec![Glob::new(file)], ..Entry::default() };
    let actions = scheduler.handle(Time(2), [Event::Queue(vec![task(1, "src/**"), task(2, "docs/**")])]);
    assert_eq!(started(&actions).iter().map(|job| job.order.subjects()[0].task).collect::<Vec<_>>(), [TaskId(2)]);
}

#[test]
fn the_gate_pool_grows_while_changes_wait_and_the_machine_has_room() {
    let limits = Limits { slots: 6, gate_places: 2, most_gate_places: 4, ..Limits::default() };
    let mut scheduler = Scheduler::new(limits, Pace::default(), Quota::default(), Usd(0.0));
    let mut start = |event| started(&scheduler.handle(Time(0), [event])).into_iter().cloned().collect::<Vec<_>>();
    let finish = |job: &Job| Event::Ended(job.ticket, success(job));
    assert!(start(Event::Load(Load::Light)).is_empty());
    let mut tests = Vec::new();
    for developer in start(entries(6)) {
        let save = start(finish(&developer));
        tests.extend(start(finish(&save[0])));
    }
    assert_eq!(tests.len(), 2, "room that nobody needed is not kept");
    let third = start(Event::Load(Load::Light));
    assert!(matches!(&third[..], [Job { order: Order::Test(_), worktree: 2, .. }]));
    assert!(start(Event::Load(Load::Heavy)).is_empty());
    let red_group = Event::Ended(third[0].ticket, Outcome::RedBatch(String::new()));
    assert!(start(red_group).is_empty(), "its place is given up");
}

#[test]
fn no_test_starts_once_the_time_is_up() {
    let limits = Limits { deadline: Some(Time(5)), ..Limits::default() };
    let mut scheduler = Scheduler::new(limits, Pace::default(), Quota::default(), Usd(0.0));
    let developer = started(&scheduler.handle(Time(0), [entries(1)]))[0].clone();
    let save = started(&scheduler.handle(Time(4), [Event::Ended(developer.ticket, success(&developer))]))[0].clone();
    assert!(started(&scheduler.handle(Time(6), [Event::Ended(save.ticket, success(&save))])).is_empty());
    assert_eq!(scheduler.outlook(Time(6)), Outlook::Finished { early: Some("the time is up".into()) });
}

#[test]
fn a_landing_of_some_gives_way_once_all_have_passed_together_and_are_approved() {
    let mut night = ByHand::in_test();
    night.pass(&[]);
    for task in [0, 0, 1, 1, 2] {
        night.pass(&[task]);
    }
    assert!(night.cancelled.is_empty(), "approved work does not wait for a review of other work");
    night.pass(&[2]);
    assert_eq!(night.cancelled, [night.job(&[0]).unwrap().ticket]);
    night.end(&[0], Outcome::Interrupted);
    night.end(&[0, 1, 2], Outcome::RedBatch(String::new()));
    assert!(night.job(&[0]).is_some() && night.jobs.len() == 1 && night.cancelled.len() == 1, "it is bisected as ever");
}

#[test]
fn a_rehearsal_stops_when_one_of_its_changes_goes_back_and_starts_again_with_the_rework() {
    let mut night = ByHand::in_test();
    night.end(&[1], Outcome::SentBack(TaskId(1), Evidence::Red(String::new())));
    assert_eq!(night.cancelled, [night.job(&[]).unwrap().ticket]);
    night.end(&[], Outcome::Interrupted);
    assert!(night.job(&[]).is_none());
    (0..2).for_each(|_| night.pass(&[1]));
    assert!(matches!(&night.job(&[]).unwrap().order, Order::Rehearse(changes) if changes.len() == 3));
}

#[test]
fn approved_tasks_lend_their_worktrees_and_get_one_back_for_rework() {
    let mut night = ByHand::new(Limits { slots: 1, gate_places: 2, ..Limits::default() }, Pace::default());
    night.tell(entries(7));
    // The lane never finishes the first landing, and all else goes well.
    while let Some(job) = night.jobs.iter().find(|job| !matches!(job.order, Order::Land(_))) {
        assert!(job.worktree < 12 + 5);
        night.pass(&[job.order.subjects()[0].task.0]);
    }
    assert_eq!(night.scheduler.flights.iter().filter(|flight| flight.progress.stage == Stage::Land).count(), 7);
    night.tell(entries(8));
    night.end(&[0], Outcome::RedBatch(String::new()));
    let worktree = |id| night.scheduler.flight(TaskId(id)).unwrap().progress.worktree;
    assert_eq!([worktree(7), worktree(0)], [Some(12), Some(13)]);
}

#[test]
fn a_rehearsal_stops_when_no_review_will_come_or_the_user_has_moved_the_branch() {
    let mut paused = ByHand::in_test();
    paused.tell(Event::Paused(true));
    assert_eq!(paused.cancelled, [paused.job(&[]).unwrap().ticket]);

    let mut night = ByHand::in_test();
    for (tip, cancelled) in [("", 0), ("new", 1)] {
        night.tell(Event::Chore(Chore::Follow));
        let chore = night.jobs.pop().unwrap();
        night.tell(Event::Ended(chore.ticket, Outcome::Moved(crate::git::Commit(tip.into()))));
        assert_eq!(night.cancelled.len(), cancelled);
    }
}
