//! The agents that judge: the reviewer, the tester, and the reviewer of a whole session.

use anyhow::Result;
use prompts::{Change, Prompt, ReviewReport, SessionWork, Severity, trim_diff};
use serde::Deserialize;
use store::knowledge::{Section, SectionState};
use store::queue::{Filing, Spec};
use store::{TaskId, text};

use super::{Site, Use, Watch, outcome};
use crate::agent::{Call, Conversation};
use crate::git::{Commit, Worktree};
use crate::schedule::{Answer, Job, Order, Outcome, Subject, Work};

const DIFF_BYTES: usize = 60_000;

impl Site {
    pub(super) async fn review(&self, job: &Job, subject: &Subject, watch: &Watch) -> Result<Outcome> {
        let (workshop, progress, work) = (&self.workshop, &subject.progress, subject.work()?);
        let (project, git, probing) = (&workshop.project, workshop.project.git(), matches!(job.order, Order::Probe(_)));
        let mut worktree = Worktree::at(project, job.worktree);
        if workshop.bench(job.worktree)?.is_some_and(|bench| bench.shows.as_ref() == Some(&work.head))
            && worktree.is_sound()
        {
            workshop.copy_in(&worktree, &work.base)?;
        } else {
            worktree = workshop.furnish(job.worktree, Use::Agent, &work.base, &project.repo.tree(&work.head)?).await?;
        }
        let mut _serving = None;
        if probing {
            workshop.note_bench(job.worktree, |bench| bench.shows = None)?;
            let recipe = self.recipe.borrow().clone();
            _serving = workshop.set_up(&worktree, Use::Agent, &recipe, watch).await?.ok();
        }
        let earlier = progress.review.as_ref().filter(|_| !probing);
        let ((files, ..), whole, since) = tokio::try_join!(
            git.changes(&work.base.0, &work.head.0),
            git.diff(&work.base.0, &work.head.0),
            self.diff_since(earlier.map(|(old, _)| old), work)
        )?;
        let diff = trim_diff(since.as_ref().unwrap_or(&whole), DIFF_BYTES);
        let temp = workshop.temp_folder(&worktree)?;
        let full_diff = (diff != whole).then(|| temp.join("change.diff"));
        if let Some(path) = &full_diff {
            crate::process::remove_folder(&temp)?;
            workshop.make_temp_folder(&worktree)?;
            std::fs::write(path, &whole)?;
        }
        let mut conversation = Conversation::new();
        let edited = |section: &Section| {
            files.iter().any(|file| file == section.file_and_anchor().0).then(|| section.read_in(&worktree.path))?
        };
        let change = Change {
            task: self.brief(&project.store.task(subject.task)?, &conversation.id, &files, edited)?,
            summary: text::clip(&progress.summary, 3_000).into(),
            files: text::within(files.iter().cloned(), 4_000),
            diff,
            full_diff: full_diff.map(|path| path.to_string_lossy().into()),
            warnings: progress.warnings.clone(),
            earlier_findings: since.and(earlier).map(|(_, review)| match review.objections() {
                none if none.is_empty() => "None: you approved. It was then adapted to other work.".into(),
                objections => text::clip(&objections.join("\n"), 8_000).into(),
            }),
        };
        let models = &workshop.settings.models;
        let call = Call {
            prompt: if probing { Prompt::Probe(&change) } else { Prompt::Review(&change) },
            task: Some(subject.task),
            model: if probing { &models.tester } else { &models.reviewer },
            worktree: &worktree,
            conversation: &mut conversation,
            allowance: job.allowance,
            on_report: &|report| {
                ReviewReport::deserialize(report).map_or(Ok(()), |report| self.take_review(subject.task, report, watch))
            },
        };
        Ok(outcome(self.crew.call(call, watch).await?, Answer::Judged))
    }

    /// What the developer changed since `old` was reviewed, without what landed under it meanwhile.
    async fn diff_since(&self, old: Option<&Work>, new: &Work) -> Result<Option<String>> {
        let (project, git) = (&self.workshop.project, self.workshop.project.git());
        let Some(old) = old.filter(|old| project.repo.resolve(&old.head.0).is_some()) else { return Ok(None) };
        let seen = git.apply(&project.repo, &project.repo.tree(&new.base)?, old).await?;
        git.diff(&seen.tree.0, &new.head.0).await.map(Some)
    }

    fn take_review(&self, task: TaskId, report: ReviewReport, watch: &Watch) -> Result<()> {
        let store = &self.workshop.project.store;
        store.durably(|| {
            for section in store.sections_of(task)? {
                if let Some(verdict) =
                    report.sections.iter().find(|verdict| verdict.section == section.name && !verdict.holds)
                {
                    let reason = Some(text::line(&verdict.problem, 500));
                    store.save_section(&Section { state: SectionState::NeedsFix, reason, ..section })?;
                }
            }
            watch.keep(&self.workshop.project, &Answer::Judged(report))
        })
    }

    pub(super) async fn audit(&self, job: &Job, tasks: &[TaskId], tip: &Commit, watch: &Watch) -> Result<Outcome> {
        let (workshop, project, mut work) = (&self.workshop, &self.workshop.project, SessionWork::default());
        for &task in tasks {
            let Some(landing) = project.store.landing_of(task)? else { continue };
            work.landed.push(format!(
                "{task} {}: {}",
                project.store.task(task)?.spec.title,
                text::line(&landing.summary, 500)
            ));
            work.decisions.extend(project.store.decisions_of(task)?.iter().map(|decision| decision.line()));
            work.diff += &project.git().diff(&landing.base, &landing.commit).await?;
        }
        work.diff = trim_diff(&work.diff, DIFF_BYTES);
        let call = Call {
            prompt: Prompt::Audit(&work),
            task: None,
            model: &workshop.settings.models.reviewer,
            worktree: &workshop.furnish(job.worktree, Use::Agent, tip, &project.repo.tree(tip)?).await?,
            conversation: &mut Conversation::new(),
            allowance: job.allowance,
            on_report: &|_| Ok(()),
        };
        let outcome = outcome(self.crew.call(call, watch).await?, Answer::Judged);
        if let Outcome::Answered(Answer::Judged(report)) = &outcome {
            for finding in report
                .findings
                .iter()
                .filter(|finding| finding.severity != Severity::Minor && !finding.problem.trim().is_empty())
            {
                let title = text::line(finding.problem.split(". ").next().unwrap_or_default(), 120);
                let notes = format!("{finding}\n\nFound in the review of {} together.", text::list(tasks));
                project.store.file_task(
                    Filing::FollowUp,
                    self.run,
                    tasks.first().copied(),
                    Spec { notes, ..Spec::titled(title) },
                )?;
            }
        }
        Ok(outcome)
    }
}
