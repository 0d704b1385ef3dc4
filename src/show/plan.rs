use std::collections::HashMap;

use orchestrator::plan::Forecast;
use store::text::{count, few, line};
use store::{Minutes, TaskId};

use super::Page;

/// Shows at most `most` tasks.
pub fn plan(forecast: &Forecast, most: usize) -> Page {
    let Forecast { tasks, sessions, left_out, pace, .. } = forecast;
    if tasks.is_empty() && left_out.is_empty() {
        return Page::new("Nothing to do. `nightloop add TITLE` or `nightloop import FILE` fills the queue.");
    }
    let mut page = Page::new(format!("{} in {}", count(tasks.len(), "task"), count(sessions.len(), "session")));
    let by_id: HashMap<TaskId, _> = tasks.iter().map(|task| (task.id, task)).collect();
    let several_days = forecast.finish.since(forecast.start).as_secs() > 16 * 3600;
    let mut shown = 0;
    for session in sessions {
        if shown >= most {
            page.text(format!("… and {} more; --json lists all.", tasks.len() - shown));
            break;
        }
        page.heading(format!("Session {}", session.number));
        for task in session.tasks.iter().map(|id| by_id[id]) {
            let when = if several_days { format!(", done {}", task.finish) } else { String::new() };
            page.item(format!("{} {} ({}{when})", task.id, line(&task.title, 160), task.agent_minutes))
                .detail(task.waits.clone().unwrap_or_default());
            shown += 1;
        }
    }
    page.heading(format!("Will not run ({})", left_out.len()));
    for task in left_out.iter().take(most) {
        page.item(format!("{} {}", task.id, line(&task.title, 160))).detail(&task.why);
    }
    let late = tasks
        .iter()
        .filter(|task| task.at_risk)
        .filter_map(|task| Some(format!("{} is due {}, and expected {}", task.id, task.due?, task.finish)));
    let stuck = left_out.iter().filter_map(|task| Some(format!("{} is due {}, and will not run", task.id, task.due?)));
    page.heading("Due dates at risk").items(late.chain(stuck).take(most));
    let large = tasks.iter().filter(|task| task.too_large).take(most);
    page.heading("Longer than `limits.agent_timeout`: split them, or raise it")
        .items(large.map(|task| format!("{} takes about {}", task.id, task.agent_minutes)));
    page.heading("Milestones").items(forecast.milestones.iter().map(|(name, time)| {
        format!(
            "{name}: {}",
            time.map_or("not reached, as some of its tasks will not run".into(), |time| time.to_string())
        )
    }));
    if !tasks.is_empty() {
        let time = Minutes::from(forecast.finish.since(forecast.start));
        page.heading("Forecast")
            .item(format!("Done {}, after {time}, for about {} at list prices.", forecast.finish, forecast.cost_usd));
        page.items(
            (forecast.critical_path.len() > 1).then(|| format!("Critical path: {}.", few(&forecast.critical_path, 12))),
        );
        page.item(match pace.measured {
            0 => "No task has been timed here yet, so agent time is taken as a fifth of each estimate.".into(),
            measured => format!(
                "From the last {}: an hour of estimate takes an agent {}.",
                count(measured, "landed task"),
                Minutes(60.0 * pace.factor)
            ),
        });
    }
    page
}
