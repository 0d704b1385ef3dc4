//! Does the scheduler's jobs on this machine. A job goes in; signals and one outcome come out.

mod brief;
mod develop;
mod review;
mod stack;
mod test;
mod watch;
mod workshop;

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use recipe::Recipe;
use serde::de::DeserializeOwned;
use store::{RunId, text};

pub(crate) use develop::{Thread, end_conversation, release, save};
pub(crate) use stack::Stack;
pub(crate) use watch::{Signal, Watch};
pub(crate) use workshop::{Use, Workshop};

use crate::agent::{Crew, Reply};
use crate::git::{Commit, Tree};
use crate::land::Branch;
use crate::process::Interrupted;
use crate::run::Lock;
use crate::schedule::{Answer, Chore, Job, Order, Outcome};

/// All that the jobs of one run share.
pub(crate) struct Site {
    pub run: RunId,
    pub lock: Lock,
    pub workshop: Rc<Workshop>,
    pub crew: Crew,
    pub recipe: RefCell<Recipe>,
    pub branch: RefCell<Branch>,
    /// The last batch that failed in the merge lane, and how.
    pub last_red: RefCell<Option<(Tree, String)>>,
}

impl Site {
    pub fn tip(&self) -> Commit {
        self.branch.borrow().tip.clone()
    }

    /// `tip` is the branch's as the scheduler knew it when it gave out the job.
    pub async fn perform(&self, job: &Job, tip: &Commit, watch: &Watch) -> Outcome {
        let result = match &job.order {
            Order::Develop(subject) => self.develop(job, subject, tip, watch).await,
            Order::Save(subject) => save(&self.workshop, subject.task, job.worktree, watch).await.map(Outcome::Saved),
            Order::Test(group) => self.test(job, group, tip, watch).await,
            Order::Probe(subject) | Order::Review(subject) => self.review(job, subject, watch).await,
            Order::Land(batch) => self.land(job, batch, watch).await,
            Order::Rehearse(changes) => {
                Ok(self.rehearse(job, changes, tip, watch).await.map_or(Outcome::Interrupted, Outcome::Rehearsed))
            }
            Order::Audit(tasks) => self.audit(job, tasks, tip, watch).await,
            Order::Chore(chore) => {
                let done = match chore {
                    Chore::Errand(number) => self.errand(job, *number, watch).await,
                    Chore::Conditions => crate::run::release_held(self, job.worktree, watch).await,
                    Chore::Follow => self.follow(job, watch).await,
                };
                Ok(done.map_or(Outcome::Interrupted, |()| Outcome::Moved(self.tip())))
            }
        };
        result.unwrap_or_else(|error| match job.order {
            _ if error.is::<Interrupted>() || self.workshop.is_disk_low() => Outcome::Interrupted,
            Order::Save(_) | Order::Land(_) => Outcome::Fatal(format!("{error:#}")),
            Order::Test(ref group) if group.len() > 1 => Outcome::RedBatch(format!("{error:#}")),
            // One task's trouble is no reason to end the night.
            _ => Outcome::Answered(Answer::Stalled(text::clip(&format!("{error:#}"), 2_000).into())),
        })
    }
}

/// What an agent's reply means to the scheduler.
fn outcome<T: DeserializeOwned>(reply: Reply, answer: impl Fn(T) -> Answer) -> Outcome {
    match reply {
        Reply::Report(report) => Outcome::Answered(match serde_json::from_value(report) {
            Ok(report) => answer(report),
            Err(error) => Answer::NoReport(format!("Its report was malformed: {error}")),
        }),
        Reply::NoReport(why) | Reply::DeadEnd(why) => Outcome::Answered(Answer::NoReport(why)),
        Reply::Stalled(why) => Outcome::Answered(Answer::Stalled(why)),
        Reply::NoConversation => Outcome::Answered(Answer::Stalled("Claude Code found no conversation.".into())),
        Reply::Limited(until) => Outcome::Limited { until },
        Reply::Unavailable(why) => Outcome::Unavailable(why),
        Reply::Fatal(why) => Outcome::Fatal(why),
        Reply::UnknownModel(why) => Outcome::Fatal(format!("a model is unknown ({why}); see the `models` settings")),
        Reply::Interrupted => Outcome::Interrupted,
    }
}

impl crate::schedule::Subject {
    pub(crate) fn work(&self) -> Result<&crate::schedule::Work> {
        self.progress.work.as_ref().ok_or_else(|| anyhow::anyhow!("{} has no work to judge", self.task))
    }
}
