//! Everything that holds agents back: money, quota, the clock, outages and the user.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use store::{Time, Usd};

use crate::plan::Calendar;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// No task starts above this share of the week.
pub const WEEK_CEILING: f64 = 0.9;
/// Above this share of a window the next request could be paid overage, so agents are interrupted.
const BRIM: f64 = 0.98;
/// The share that a run may take of the five-hour window which reaches past its deadline.
const MORNING_SHARE: f64 = 0.5;

#[derive(Clone, Debug)]
pub struct Limits {
    pub slots: u32,
    pub gate_places: u32,
    /// As many as there may be while the machine has room. Worktrees with lower numbers are the gates'.
    pub most_gate_places: u32,
    pub rounds: u32,
    pub budget: Option<Usd>,
    pub task_budget: Usd,
    /// The share of the week's quota to use in a day.
    pub daily_share: f64,
    pub deadline: Option<Time>,
    pub spare_morning: bool,
    pub calendar: Option<Calendar>,
    /// Wait for more tasks when the queue is empty.
    pub watch: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            slots: 3,
            gate_places: 2,
            most_gate_places: 12,
            rounds: 3,
            budget: None,
            task_budget: Usd(15.0),
            daily_share: 0.25,
            deadline: None,
            spare_morning: false,
            calendar: None,
            watch: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// From 0 to 1.
    pub used: f64,
    pub resets: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    pub five_hour: Option<Window>,
    pub week: Option<Window>,
    /// Requests are being billed as overage, until then.
    pub overage: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Force {
    /// What is in flight is finished and landed.
    NoNewTasks,
    NoNewAgents,
    /// Running agents are interrupted, to resume later.
    NoAgents,
    /// Gates and landings stop as well.
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Release {
    At(Time),
    /// When something outside changes.
    Awaited,
    Never,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Brake {
    pub force: Force,
    pub release: Release,
    pub why: String,
}

#[derive(Default)]
pub struct Brakes {
    pub spent: Usd,
    pub stopped: Option<Brake>,
    pub paused: bool,
    pub disk_low: bool,
    outage: Option<(Time, String)>,
    outages: u32,
    quota: Quota,
    /// When the run's current day began, and the share of the week that has gone since.
    day: Option<(Time, f64)>,
}

impl Brakes {
    pub fn stop(&mut self, force: Force, why: String) {
        if self.stopped.as_ref().is_none_or(|brake| brake.force < force) {
            self.stopped = Some(Brake { force, release: Release::Never, why });
        }
    }

    pub fn limit(&mut self, now: Time, until: Time) {
        let why = "the usage limit is reached".to_owned();
        if until <= now {
            return self.back_off(now, why);
        }
        // The server's clock may be a little behind ours.
        self.outage = self.outage.take().max(Some((until + Duration::from_secs(1), why)));
    }

    /// Agents that fail together in one outage lengthen the wait only once.
    pub fn back_off(&mut self, now: Time, why: String) {
        if self.outage.as_ref().is_none_or(|(until, _)| *until <= now) {
            self.outage = Some((now + Duration::from_secs((2 << self.outages.min(9)).min(600)), why));
            self.outages += 1;
        }
    }

    pub fn recovered(&mut self) {
        self.outages = 0;
    }

    /// What an earlier run last saw. It counts against the ceilings, but not against this run's share.
    pub fn recall(&mut self, quota: Quota) {
        self.quota = quota;
    }

    pub fn observe(&mut self, now: Time, seen: Quota) {
        // Parallel agents report out of order, and use within a window only grows.
        let latest = |old: Option<Window>, new: Option<Window>| match (old, new) {
            (Some(old), Some(new)) if old.resets > now && old.used > new.used && self.day.is_some() => Some(old),
            _ => new.or(old),
        };
        let quota = Quota {
            five_hour: latest(self.quota.five_hour, seen.five_hour),
            week: latest(self.quota.week, seen.week),
            ..seen
        };
        if let Some(week) = quota.week {
            let before = self.quota.week.filter(|old| old.resets > now).map_or(0.0, |old| old.used);
            self.day = Some(match self.day.filter(|(began, _)| now < *began + DAY) {
                Some((began, used)) => (began, used + (week.used - before).max(0.0)),
                None => (now, 0.0),
            });
        }
        self.quota = Quota { overage: quota.overage.or(self.quota.overage), ..quota };
    }

    fn used_today(&self, now: Time) -> f64 {
        self.day.filter(|(began, _)| now < *began + DAY).map_or(0.0, |(_, used)| used)
    }

    /// Whether so little is left that none should be risked on stacked work.
    pub fn is_short(&self, now: Time, limits: &Limits) -> bool {
        let above =
            |window: Option<Window>, share| window.is_some_and(|window| window.resets > now && window.used >= share);
        above(self.quota.five_hour, 0.85)
            || above(self.quota.week, WEEK_CEILING - 0.1)
            || self.used_today(now) >= 0.8 * limits.daily_share
            || limits.budget.is_some_and(|budget| self.spent.0 >= 0.8 * budget.0)
    }

    /// The brakes that are on. `reserve` is what it would cost to start a task and finish all in flight.
    pub fn engaged(&self, now: Time, limits: &Limits, reserve: Usd) -> Vec<Brake> {
        use {Force::*, Release::*};
        let mut brakes: Vec<Brake> = self.stopped.iter().cloned().collect();
        let mut engage = |force, release, why: &str| match release {
            At(time) if time <= now => {}
            At(time) if limits.deadline.is_some_and(|deadline| deadline <= time) => {
                brakes.push(Brake { force, release: Never, why: format!("{why}, until after the run's end") });
            }
            _ => brakes.push(Brake { force, release, why: why.into() }),
        };
        // A plain run is for one night. One that was given longer waits for the next day's quota.
        let patiently = |time| if limits.watch || limits.deadline.is_some() { At(time) } else { Never };
        if limits.deadline.is_some_and(|deadline| deadline <= now) {
            engage(NoAgents, Never, "the time is up");
        }
        match limits.budget {
            Some(budget) if self.spent >= budget => {
                engage(NoAgents, Never, &format!("the budget of {budget} is spent"))
            }
            Some(budget) if self.spent + reserve > budget => {
                engage(NoNewTasks, Never, &format!("the budget of {budget} has no room for another task"));
            }
            _ => {}
        }
        if self.disk_low {
            engage(Everything, Awaited, "the disk is nearly full; free some space");
        }
        if self.paused {
            engage(NoNewAgents, Awaited, "paused; `nightloop resume` carries on");
        }
        if let Some((until, why)) = &self.outage {
            engage(NoNewAgents, At(*until), why);
        }
        if let Some(until) = self.quota.overage {
            engage(NoAgents, At(until), "more use would be billed as overage");
        }
        if let Some(week) = self.quota.week.filter(|week| week.resets > now && week.used >= WEEK_CEILING) {
            let why = format!("{:.0}% of the week's quota is used", week.used * 100.0);
            engage(if week.used >= BRIM { NoAgents } else { NoNewTasks }, patiently(week.resets), &why);
        }
        if let Some(hours) = self.quota.five_hour.filter(|hours| hours.resets > now) {
            if hours.used >= BRIM {
                engage(NoAgents, At(hours.resets), "the five-hour window is used up");
            } else if limits.spare_morning && limits.deadline < Some(hours.resets) && hours.used >= MORNING_SHARE {
                engage(NoNewTasks, Never, "the rest of this five-hour window is left for your morning");
            }
        }
        if let Some((began, _)) = self.day.filter(|_| self.used_today(now) + 1e-9 >= limits.daily_share) {
            let why = format!("today's {:.0}% of the week's quota is used", limits.daily_share * 100.0);
            engage(NoNewTasks, patiently(began + DAY), &why);
        }
        if let Some(calendar) = &limits.calendar {
            engage(
                NoAgents,
                calendar.window(now).map_or(Never, |window| At(window.start)),
                "outside the working windows",
            );
        }
        brakes
    }
}
