use orchestrator::spec::Trace;
use store::knowledge::SectionState;

use super::Page;

/// Each section under its parent, with its tasks and their commits.
pub fn specs(traces: &[Trace], uncovered: &[String]) -> Page {
    if traces.is_empty() {
        return Page::new("No section is linked. `nightloop spec link FILE#SECTION ID` ties one to a task.");
    }
    let verified = traces.iter().filter(|trace| trace.section.state == SectionState::Verified).count();
    let mut page = Page::new(format!(
        "{verified} of {} linked sections verified; {} more in those files have no link",
        traces.len(),
        uncovered.len()
    ));
    let is_root =
        |trace: &&Trace| traces.iter().all(|other| Some(&other.section.name) != trace.section.parent.as_ref());
    let mut open: Vec<(usize, &Trace)> = traces.iter().rev().filter(is_root).map(|trace| (0, trace)).collect();
    while let Some((depth, Trace { section, tasks })) = open.pop() {
        let indent = "    ".repeat(depth);
        page.item(
            format!("{indent}{} [{}] {}", section.name, section.state, section.reason.as_deref().unwrap_or_default())
                .trim_end(),
        );
        for task in tasks {
            let commit = task.commit.as_ref().map(|commit| format!(", {commit:.8}")).unwrap_or_default();
            page.detail(format!("{indent}{} {} ({}{commit})", task.id, task.title, task.status));
        }
        open.extend(
            traces
                .iter()
                .rev()
                .filter(|child| child.section.parent.as_ref() == Some(&section.name))
                .map(|child| (depth + 1, child)),
        );
    }
    page.heading("Not linked").items(uncovered.iter().take(50));
    page
}
