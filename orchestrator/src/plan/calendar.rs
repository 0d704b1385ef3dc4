//! The windows in which the loop may run, in local time.

use std::cell::RefCell;
use std::ops::Range;

use anyhow::Result;
use jiff::civil::{self, Date};
use jiff::tz::TimeZone;
use store::{Time, problem};

use crate::settings::Schedule;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// How far to look for the next window.
const HORIZON_DAYS: usize = 400;

#[derive(Clone, Debug)]
struct Rule {
    days: Vec<usize>,
    opens: civil::Time,
    /// On the next day, unless it is after `opens`.
    closes: civil::Time,
}

#[derive(Clone, Debug)]
pub struct Calendar {
    rules: Vec<Rule>,
    closed: Vec<Date>,
    zone: TimeZone,
    /// The last answer, and since when it holds. The scheduler asks at every event.
    known: RefCell<Option<(Time, Range<Time>)>>,
}

impl Calendar {
    /// `None` if the settings name no window and no closed day.
    pub fn new(schedule: &Schedule, zone: TimeZone) -> Result<Option<Self>> {
        let rule = |text: &String| {
            parse(text).ok_or_else(|| {
                problem(format!("`{text}` is not a window"), "write it as \"mon-fri 22:00-07:00\" or \"sat,sun\"")
            })
        };
        let mut rules = schedule.windows.iter().map(rule).collect::<Result<Vec<_>>>()?;
        if rules.is_empty() && !schedule.closed.is_empty() {
            rules.extend(parse("mon-sun"));
        }
        Ok((!rules.is_empty()).then(|| Self {
            rules,
            closed: schedule.closed.clone(),
            zone,
            known: RefCell::default(),
        }))
    }

    /// The window that `now` is in, or else the next. Windows that touch are one.
    pub fn window(&self, now: Time) -> Option<Range<Time>> {
        if let Some((_, window)) =
            self.known.borrow().as_ref().filter(|(since, window)| (*since..window.end).contains(&now))
        {
            return Some(window.clone());
        }
        let yesterday = jiff::Timestamp::from(now).to_zoned(self.zone.clone()).date().yesterday().ok()?;
        let days = yesterday.series(jiff::Span::new().days(1)).take(HORIZON_DAYS);
        let mut spans = days.flat_map(|day| self.spans(day)).skip_while(|span| span.end <= now);
        let mut window = spans.next()?;
        while let Some(span) = spans.next().filter(|span| span.start <= window.end) {
            window.end = window.end.max(span.end);
        }
        self.known.replace(Some((now, window.clone())));
        Some(window)
    }

    /// The windows that open on `day`. None opens on a closed day, or reaches into one.
    fn spans(&self, day: Date) -> Vec<Range<Time>> {
        let at =
            |day: Date, time| Some(Time::from(day.to_datetime(time).to_zoned(self.zone.clone()).ok()?.timestamp()));
        let span = |rule: &Rule| {
            let end = match day.tomorrow().ok()? {
                _ if rule.closes > rule.opens => at(day, rule.closes),
                next if self.closed.contains(&next) => at(next, civil::Time::midnight()),
                next => at(next, rule.closes),
            };
            Some(at(day, rule.opens)?..end?)
        };
        let weekday = day.weekday().to_monday_zero_offset() as usize;
        let rules = self.rules.iter().filter(|rule| rule.days.contains(&weekday) && !self.closed.contains(&day));
        let mut spans: Vec<_> = rules.filter_map(span).collect();
        spans.sort_by_key(|span| span.start);
        spans
    }
}

fn parse(text: &str) -> Option<Rule> {
    let text = text.to_lowercase().replace('–', "-").replace(' ', "");
    let (days, hours) = text.split_at(text.find(|c: char| c.is_ascii_digit()).unwrap_or(text.len()));
    let day = |name: &str| DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(name));
    let range = |part: &str| -> Option<Vec<usize>> {
        let (first, last) = match part {
            "" | "daily" => (0, 6),
            "weekdays" | "weeknights" => (0, 4),
            "weekends" => (5, 6),
            _ => (day(part.split('-').next()?)?, day(part.rsplit('-').next()?)?),
        };
        Some((0..=(last + 7 - first) % 7).map(|step| (first + step) % 7).collect())
    };
    let days = days.trim_end_matches(',').split(',').map(range).collect::<Option<Vec<_>>>()?.concat();
    let clock = |text: &str| civil::Time::strptime("%H:%M", if text == "24:00" { "00:00" } else { text }).ok();
    let (opens, closes) = if hours.is_empty() { ("00:00", "24:00") } else { hours.split_once('-')? };
    (!text.is_empty()).then_some(Rule { days, opens: clock(opens)?, closes: clock(closes)? })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn calendar(windows: &[&str]) -> Result<Option<Calendar>> {
        Calendar::new(
            &Schedule { windows: windows.iter().map(|w| (*w).into()).collect(), closed: Vec::new() },
            TimeZone::UTC,
        )
    }

    #[test]
    fn friday_night_runs_into_the_weekend() {
        let time = |text: &str| text.parse::<Time>().unwrap();
        let calendar = calendar(&["Mon–Fri 22:00 - 7:00", "sat, sun"]).unwrap().unwrap();
        assert_eq!(
            calendar.window(time("2030-01-04T12:00Z")),
            Some(time("2030-01-04T22:00Z")..time("2030-01-07T00:00Z"))
        );
        assert_eq!(
            calendar.window(time("2030-01-08T06:00Z")),
            Some(time("2030-01-07T22:00Z")..time("2030-01-08T07:00Z"))
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn a_window_is_refused_or_ends_in_the_future(text in r"(mon|fri|su|-|,| |22:00-07:00|9:30|24:00|é){0,5}", now in 0..4_000_000_000_000i64) {
            if let Ok(Some(calendar)) = calendar(&[&text]) {
                let window = calendar.window(Time(now)).unwrap();
                prop_assert!(window.start < window.end && Time(now) < window.end);
            }
        }
    }
}
