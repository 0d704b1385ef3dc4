use orchestrator::morning::Story;
use store::Minutes;
use store::queue::{Status, Task};
use store::text::{few, line, list};

use super::Page;

/// The title, and what else a listing needs to say.
pub fn task_line(task: &Task) -> String {
    let key = task.key.as_ref().filter(|key| **key != task.id.to_string());
    let title = line(&task.spec.title, 160) + &key.map(|key| format!(" [{}]", line(key, 40))).unwrap_or_default();
    let remark = match &task.reason {
        _ if task.claimed.is_some() => "claimed".into(),
        Some(reason) => line(reason.lines().next().unwrap_or_default(), 80),
        None if task.after.is_empty() || task.status != Status::Todo => return title,
        None => format!("after {}", few(&task.after, 4)),
    };
    format!("{title} ({remark})")
}

pub fn task(story: &Story) -> Page {
    let (task, spec) = (&story.task, &story.task.spec);
    let mut page = Page::new(format!("{} {}", task.id, spec.title));
    let some = |text: String| Some(text).filter(|text| !text.is_empty());
    let estimate =
        task.estimate().map(|estimate| format!("{estimate}, so about {} for an agent", story.expected_agent_minutes));
    let fields = [
        (
            "Status",
            Some(
                task.status.to_string()
                    + &story.stage.map(|stage| format!(" ({stage:?})").to_lowercase()).unwrap_or_default(),
            ),
        ),
        ("After", some(list(&task.after))),
        ("Files", some(list(&spec.files))),
        ("Planned files", task.guess.as_ref().and_then(|guess| some(list(&guess.files)))),
        ("Labels", some(list(&spec.labels))),
        ("Priority", (spec.priority != Default::default()).then(|| spec.priority.0.to_string())),
        ("Model", spec.model.clone()),
        ("Profile", spec.profile.map(|profile| profile.to_string())),
        ("Not before", spec.not_before.map(|time| time.to_string())),
        ("Due", spec.due.map(|date| date.to_string())),
        ("Milestone", spec.milestone.clone()),
        ("Estimate", estimate),
        ("Actual", (task.actual_minutes.0 > 0.0).then(|| format!("{}, {}", task.actual_minutes, story.cost_usd))),
        ("Claimed", task.claimed.map(|time| time.to_string())),
        ("From", task.source.as_ref().map(|source| format!("{source} {}", task.key.as_deref().unwrap_or_default()))),
        ("Filed as", task.filed_as().map(|kind| kind.to_string())),
        ("Last attempt", story.attempt.clone()),
    ];
    page.items(fields.into_iter().filter_map(|(name, value)| Some(format!("{name:13} {}", value?))));
    page.heading("Can this be called done?").item(if story.doubts.is_empty() {
        "Yes.".into()
    } else {
        format!("No: {}.", story.doubts.join("; "))
    });
    page.heading("Why").item(task.reason.clone().unwrap_or_default());
    page.heading("Notes").item(&spec.notes);
    page.heading("Criteria").items(&spec.criteria);
    page.heading("Spec sections")
        .items(story.sections.iter().map(|section| format!("{} ({})", section.name, section.state)));
    page.heading("Rounds");
    for job in &story.jobs[story.jobs.len().saturating_sub(30)..] {
        let time = job.ended.map_or("running".into(), |ended| Minutes::from(ended.since(job.started)).to_string());
        page.item(format!("{} {:7} {} ({time})", job.round, job.kind, job.result)).detail(line(&job.detail, 300));
    }
    if let Some(landing) = &story.landing {
        page.heading(format!("Landed on {}", landing.branch))
            .item(super::report::facts(landing))
            .items(&landing.warnings);
    }
    page.heading("Decisions").items(story.decisions.iter().map(|decision| decision.line()));
    page.heading("History").items(story.history.iter().map(|note| format!("{}: {}", note.kind, note.text)));
    page
}
