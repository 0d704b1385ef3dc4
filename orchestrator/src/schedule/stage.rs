//! The life of a task. Read this first: the rest of the scheduler moves tasks through these stages.

use prompts::{DeveloperReport, Evidence, Lesson, ReviewReport};
use serde::{Deserialize, Serialize};
use store::Usd;
use store::queue::Profile;

use crate::git::Commit;

/// How often in a row an agent may stall, or a reviewer give no verdict, before that counts.
const MOST_STRIKES: u32 = 2;

/// What a task needs next. It keeps its stage while it waits, and from one run to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// A developer works on it. Every fault found later sends it back here, at the cost of a round.
    #[default]
    Develop,
    /// The gates judge it. Once they pass it is a candidate, and other tasks may start on top of it.
    Test,
    /// A tester agent tries to break it; only in the `full` profile.
    Probe,
    Review,
    /// It is approved, and waits for the merge lane.
    Land,
}

/// A change: the difference between two commits, which can be applied to any other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub base: Commit,
    pub head: Commit,
}

/// What an agent came back with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Developed(DeveloperReport),
    Judged(ReviewReport),
    /// It ran to its end or its limit, and gave no report.
    NoReport(String),
    /// It crashed or went silent, which is no fault of the work.
    Stalled(String),
}

/// All that is known about an unfinished task. It is stored before anything is done about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub stage: Stage,
    /// How many times it has been sent back.
    pub setbacks: u32,
    pub strikes: u32,
    pub spent: Usd,
    /// The worktree that it has, or had last.
    pub worktree: Option<u32>,
    /// A developer may have written there since `work` was taken.
    pub unsaved: bool,
    pub work: Option<Work>,
    /// The last work that passed the gates.
    pub candidate: Option<Work>,
    /// Not yet acted on, because the work that goes with it must be saved first.
    pub answer: Option<Answer>,
    pub evidence: Option<Evidence>,
    pub summary: String,
    pub lessons: Vec<Lesson>,
    pub warnings: Vec<String>,
    /// The last review, and the work that it saw.
    pub review: Option<(Work, ReviewReport)>,
}

/// Why a task leaves the loop without landing.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Failed { cause: String, evidence: String },
    Blocked(DeveloperReport),
}

impl Progress {
    pub fn round(&self) -> u32 {
        self.setbacks + 1
    }

    pub fn is_begun(&self) -> bool {
        self.work.is_some() || self.answer.is_some()
    }

    pub(super) fn pass(&mut self, profile: Profile, warnings: Vec<String>) {
        (self.candidate, self.warnings) = (self.work.clone(), warnings);
        self.stage = match profile {
            Profile::Express => Stage::Land,
            Profile::Standard => Stage::Review,
            Profile::Full => Stage::Probe,
        };
    }

    pub(super) fn send_back(&mut self, evidence: Evidence, rounds: u32) -> Option<Ending> {
        let ending = (self.round() >= rounds).then(|| Ending::Failed {
            cause: format!("{} in round {} of {rounds}", evidence.headline(), self.round()),
            evidence: evidence.text().into(),
        });
        (self.stage, self.evidence, self.strikes) = (Stage::Develop, Some(evidence), 0);
        self.setbacks += 1;
        ending
    }

    /// What it was built on has been taken out, so its developer must look again. That costs no round.
    pub fn lose_footing(&mut self) {
        if self.work.is_some() {
            let why = "A prerequisite was taken out or added, and has been built since. Make your change fit it as it is now.";
            (self.stage, self.candidate, self.answer) = (Stage::Develop, None, None);
            self.evidence = self.evidence.take().or(Some(Evidence::Findings(why.into())));
        }
    }

    /// Acts on an agent's answer.
    pub(super) fn hear(&mut self, answer: Answer, rounds: u32) -> Option<Ending> {
        match answer {
            Answer::Developed(report) => {
                (self.evidence, self.strikes) = (None, 0);
                self.summary.clone_from(&report.summary);
                self.lessons.extend(report.lessons.iter().cloned());
                if report.outcome == prompts::Outcome::Blocked
                    || report.blockers.iter().any(|blocker| blocker.needs_human)
                {
                    return Some(Ending::Blocked(report));
                }
                if self.work.is_none() {
                    return self.send_back(Evidence::Empty(String::new()), rounds);
                }
                self.stage = Stage::Test;
                None
            }
            Answer::Judged(report) => {
                let (objections, reviewed) = (report.objections(), self.stage == Stage::Review);
                if reviewed {
                    self.review = self.work.clone().map(|work| (work, report));
                }
                if !objections.is_empty() {
                    return self.send_back(
                        Evidence::Findings(store::text::clip(&objections.join("\n"), 12_000).into()),
                        rounds,
                    );
                }
                (self.stage, self.strikes) = (if reviewed { Stage::Land } else { Stage::Review }, 0);
                None
            }
            Answer::NoReport(why) if self.stage == Stage::Develop => self.lapse(why, rounds),
            Answer::NoReport(why) | Answer::Stalled(why) => {
                self.strikes += 1;
                match self.stage {
                    _ if self.strikes <= MOST_STRIKES => None,
                    Stage::Develop => self.lapse(why, rounds),
                    Stage::Probe | Stage::Review => Some(Ending::Failed { cause: "no verdict".into(), evidence: why }),
                    Stage::Test | Stage::Land => {
                        Some(Ending::Failed { cause: "it could not be tested".into(), evidence: why })
                    }
                }
            }
        }
    }

    /// A round with no report. What the developer was meant to mend is still to be mended.
    fn lapse(&mut self, why: String, rounds: u32) -> Option<Ending> {
        let open = self.evidence.take().filter(|evidence| !matches!(evidence, Evidence::NoReport(_)));
        let why =
            open.map_or(why.clone(), |open| format!("{why}\n\nBefore that, {}:\n{}", open.headline(), open.text()));
        self.send_back(Evidence::NoReport(why), rounds)
    }

    /// Keeps the work and the evidence, and gives the next attempt all its rounds. Only a failure, which
    /// takes a person to retry, also clears what it has cost.
    pub(super) fn start_over(&mut self, ending: &Ending) {
        (self.setbacks, self.strikes, self.candidate) = (0, 0, None);
        if matches!(ending, Ending::Failed { .. }) {
            self.spent = Usd(0.0);
        }
    }
}
