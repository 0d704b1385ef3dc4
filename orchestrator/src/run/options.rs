//! What the user asked of a run, and the limits that follow from it.

use anyhow::Result;
use store::{Minutes, Time, Usd};

use super::{Notice, Watcher};
use crate::plan::Scope;
use crate::schedule::{Limits, WEEK_CEILING};
use crate::settings::Settings;

/// What a run on a metered key may spend unless the user says otherwise.
const METERED_BUDGET: Usd = Usd(20.0);

#[derive(Clone, Default)]
pub struct Options {
    pub scope: Scope,
    pub jobs: Option<u32>,
    pub test: Option<store::ledger::Gate>,
    pub budget: Option<Usd>,
    /// Per cent of the week in a day.
    pub quota: Option<f64>,
    pub until: Option<Time>,
    pub lasting: Option<Minutes>,
    pub watch: bool,
    pub repair: bool,
    /// Look for the gates of the whole project, whatever an earlier preflight has found.
    pub afresh: bool,
}

impl Options {
    pub fn limits(&self, settings: &Settings, metered: bool) -> Result<Limits> {
        Ok(Limits {
            slots: self.jobs.unwrap_or(settings.jobs),
            gate_places: *settings.gate_places().start(),
            most_gate_places: *settings.gate_places().end(),
            rounds: settings.limits.rounds,
            budget: self.budget.or(metered.then_some(METERED_BUDGET)),
            task_budget: settings.limits.task_budget,
            daily_share: self.quota.unwrap_or(settings.limits.quota) / 100.0,
            deadline: self.until.into_iter().chain(self.lasting.map(|lasting| Time::now() + lasting.duration())).min(),
            spare_morning: self.until.is_some(),
            calendar: settings.calendar()?.filter(|_| self.watch),
            watch: self.watch,
        })
    }

    pub(super) fn announce(&self, limits: &Limits, metered: bool, watcher: &dyn Watcher) {
        let say = |text: String| watcher.notice(Notice::Info(&text));
        match (limits.budget, self.budget) {
            (Some(budget), None) => {
                say(format!("Budget: capped at {budget}, as the key is metered; --budget changes that."))
            }
            (Some(budget), _) => say(format!("Budget: {budget}.")),
            (None, _) => {}
        }
        if !metered {
            say(format!(
                "Quota: at most {:.0}% of the week's quota a day (--quota), no new task above {:.0}% of the week, no overage.",
                limits.daily_share * 100.0,
                WEEK_CEILING * 100.0
            ));
        }
        let until = limits.deadline.map(|time| format!(", until {time}")).unwrap_or_default();
        let watching = if limits.watch { ", watching for new tasks" } else { "" };
        say(format!("Running up to {} at once{until}{watching}.", store::text::count(limits.slots as usize, "agent")));
    }
}
