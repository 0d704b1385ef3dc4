//! The morning page, which puts first what needs a person, and the status of a live run.

use orchestrator::morning::{Report, RunStatus};
use store::ledger::{Landing, LandingState};
use store::text::{count, line, list};
use store::{Minutes, Time};

use super::Page;

/// With `brief`, only what the end of a run has not already shown.
pub fn report(report: &Report, brief: bool) -> Page {
    let Report { run, landed, needs_you, .. } = report;
    let mut page =
        Page::new(format!("Run {}, {}: {} landed on {}", run.id, run.started, count(landed.len(), "task"), run.branch));
    match (report.live, run.ended, &run.remark) {
        (true, ..) => page.text("It is still running."),
        (false, None, _) => page.text("It was killed. Nothing is lost: `nightloop run` carries on."),
        (false, _, Some(why)) => page.text(format!("It ended early: {why}.")),
        _ => &mut page,
    };
    report.lingering.iter().fold(&mut page, |page, rejected| page.text(&rejected.notice));
    page.heading(format!("Needs you ({})", needs_you.len()));
    for need in needs_you {
        let evidence = prompts::trim_log(&need.evidence, if brief { 600 } else { 2_000 });
        page.item(format!("{} {} ({})", need.id, need.title, need.status)).evidence(evidence);
        need.commands.iter().fold(&mut page, |page, command| page.command(command));
    }
    page.heading(if brief { "Landed with warnings".into() } else { format!("Landed ({})", landed.len()) });
    for entry in landed.iter().filter(|entry| !brief || !entry.item.warnings.is_empty()) {
        let landing = &entry.item;
        let state = if landing.state == LandingState::Landed { String::new() } else { format!(" ({})", landing.state) };
        page.item(format!("{} {}{state}", landing.task, entry.title));
        if !brief {
            page.detail(line(&landing.summary, 600)).detail(facts(landing));
        }
        landing.warnings.iter().fold(&mut page, |page, warning| page.detail(format!("Warning: {warning}")));
    }
    if !brief {
        page.heading("Decisions").items(report.decisions.iter().map(|decision| decision.line()));
    }
    page.heading("Filed")
        .items(report.filed.iter().map(|task| format!("{} {} ({})", task.id, task.spec.title, task.status)));
    let shown = if brief { 10 } else { 100 };
    page.heading(format!("Did not run ({})", report.not_run.len()));
    for entry in report.not_run.iter().take(shown) {
        page.item(format!("{} {}", entry.item.id, entry.title)).detail(&entry.item.why);
    }
    page.items((report.not_run.len() > shown).then_some("… and more; `nightloop plan` lists them."));
    let drift = |section: &store::knowledge::Section| {
        format!("{} is {}: {}", section.name, section.state, section.reason.as_deref().unwrap_or_default())
    };
    page.heading("Specs").items(report.sections.iter().map(drift));
    page.heading("Time and cost").item(format!("{}; {}.", report.minutes, report.usage));
    if report.awaiting_accept > 0 {
        let earlier = if report.awaiting_accept > landed.len() {
            ", with those of earlier runs (`nightloop report --list`)"
        } else {
            ""
        };
        page.heading("Next").item(format!("{} to accept or reject{earlier}.", count(report.awaiting_accept, "task")));
        let commands = ["nightloop report", "nightloop try", "nightloop accept", "nightloop reject ID --why \"…\""];
        commands[usize::from(!brief)..].iter().fold(&mut page, |page, command| page.command(*command));
    }
    page
}

pub(super) fn facts(landing: &Landing) -> String {
    let gates = if landing.gates.is_empty() { "no gates".into() } else { format!("passed {}", list(&landing.gates)) };
    let verdict =
        landing.verdict.as_ref().map_or("not reviewed".into(), |verdict| format!("approved: {}", line(verdict, 200)));
    let (commit, files) = (&landing.commit[..landing.commit.len().min(8)], count(landing.files.len(), "file"));
    format!(
        "{commit}, {files}, +{} -{}, {}; {gates}; {verdict}",
        landing.added,
        landing.removed,
        count(landing.rounds as usize, "round")
    )
}

pub fn status(status: &RunStatus) -> Page {
    let mut page = Page::new(match (&status.run, status.live) {
        (Some(run), true) if run.ended.is_none() => {
            format!("Run {} is live on {}, for {}", run.id, run.branch, Minutes::from(Time::now().since(run.started)))
        }
        (_, true) => "A run is starting".into(),
        (Some(run), false) if run.ended.is_none() => format!("Run {} was killed; `nightloop run` carries on", run.id),
        (Some(run), false) => format!("No run is live. The last, {}, began {}", run.id, run.started),
        (None, false) => "There has been no run yet".into(),
    });
    if let Some(run) = status.run.as_ref().filter(|run| !status.live || run.ended.is_none()) {
        page.text(format!("{} landed; {}.", count(status.landed, "task"), status.usage));
        page.text(
            run.remark
                .as_ref()
                .filter(|_| status.live || run.ended.is_some())
                .map(|why| format!("{}: {why}.", if status.live { "Holding back" } else { "It ended early" }))
                .unwrap_or_default(),
        );
    }
    if !status.tasks.is_empty() {
        page.text(format!("Queue: {}.", list(status.tasks.iter().map(|(status, count)| format!("{count} {status}")))));
    }
    status.lingering.iter().fold(&mut page, |page, rejected| page.text(&rejected.notice));
    page.heading("Working");
    for job in &status.jobs {
        let (record, time) = (&job.item, Minutes::from(Time::now().since(job.item.started)));
        let task = record.task.map(String::from).unwrap_or_default();
        page.item(format!(
            "{task} {}: {}, round {}, {time}, {}",
            job.title, record.kind, record.round, record.cost_usd
        ))
        .detail(&record.result);
    }
    page
}
