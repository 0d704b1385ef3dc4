//! Decides what starts, and hands out the agent slots.

use store::ledger::JobKind;
use store::queue::Profile;
use store::{TaskId, Time, Usd};

use super::brakes::{Brake, Force};
use super::{Action, Ending, Flight, Job, Order, Running, Scheduler, Stage, Subject, Ticket};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Agent(u32),
    Gate(u32),
    /// A gate place, and the merge lane with it.
    Lane(u32),
}

impl Place {
    pub fn gate(self) -> Option<u32> {
        match self {
            Self::Gate(number) | Self::Lane(number) => Some(number),
            Self::Agent(_) => None,
        }
    }
}

impl Scheduler {
    pub(super) fn dispatch(&mut self, now: Time) {
        let force = self.force(now);
        if force < Some(Force::Everything) {
            self.resume(now);
        }
        while self.tidy() {}
        self.interrupt(force);
        if force < Some(Force::Everything) {
            self.fill_gates(now);
        }
        while self.fill_slot(now) {}
    }

    pub(super) fn brakes(&self, now: Time) -> Vec<Brake> {
        let pace = &self.pace;
        let to_finish = |stage, profile| match (stage, profile) {
            (Stage::Develop, Profile::Express) => pace.develop_cost,
            (Stage::Develop, _) => pace.develop_cost + pace.review_cost,
            (Stage::Land, _) | (_, Profile::Express) => Usd(0.0),
            _ => pace.review_cost,
        };
        let left = |flight: &Flight| {
            let so_far = flight.job.map_or(Usd(0.0), |ticket| self.running[&ticket].cost);
            let stage = if flight.progress.answer.is_some() {
                flight.progress.stage.max(Stage::Test)
            } else {
                flight.progress.stage
            };
            to_finish(stage, self.graph[flight.id].entry.profile) - so_far
        };
        // The first task always gets its chance, since the cost of a task here is only a guess until then.
        let reserve = match self.limits.budget.is_none()
            || (self.flights.is_empty() && (pace.measured == 0 || self.tickets == 0))
        {
            true => Usd(0.0),
            false => self.flights.iter().map(left).sum::<Usd>() + to_finish(Stage::Develop, Profile::Standard),
        };
        self.brakes.engaged(now, &self.limits, reserve)
    }

    pub(super) fn force(&self, now: Time) -> Option<Force> {
        self.brakes(now).iter().map(|brake| brake.force).reduce(|a, b| if a > b { a } else { b })
    }

    /// Does one thing that needs no slot: saves work, acts on an answer, or lets a task go.
    fn tidy(&mut self) -> bool {
        for place in 0..self.flights.len() {
            let flight = &self.flights[place];
            let id = flight.id;
            if flight.job.is_some() || (flight.progress.unsaved && self.brakes.disk_low) {
                continue;
            } else if flight.progress.unsaved {
                self.start(None, Order::Save(self.subject(id)));
            } else if let Some(answer) = self.flights[place].progress.answer.take() {
                match self.flights[place].progress.hear(answer, self.limits.rounds) {
                    Some(ending) => self.conclude(id, ending),
                    None => self.record(id),
                }
            } else if self.has_lost_prerequisite(&self.flights[place]) {
                if self.flights[place].outdated {
                    self.flights[place].progress.lose_footing();
                    self.flights
                        .iter_mut()
                        .for_each(|other| other.outdated |= self.graph[other.id].entry.after.contains(&id));
                    self.record(id);
                }
                self.park(id);
            } else if self.is_over_budget(&self.flights[place]) && self.flights[place].progress.stage == Stage::Develop
            {
                let cause = format!("it used up the {} that a task may cost", self.limits.task_budget);
                self.conclude(
                    id,
                    Ending::Failed { cause, evidence: "Split it, or raise `limits.task_budget`.".into() },
                );
            } else {
                continue;
            }
            return true;
        }
        false
    }

    fn has_lost_prerequisite(&self, flight: &Flight) -> bool {
        self.graph[flight.id].entry.after.iter().any(|id| !self.landed.contains(id) && !flight.under.contains(id))
    }

    fn is_over_budget(&self, flight: &Flight) -> bool {
        flight.progress.spent >= self.limits.task_budget
    }

    fn interrupt(&mut self, force: Option<Force>) {
        let is_futile = |flight: &&Flight| {
            self.has_lost_prerequisite(flight)
                || (flight.progress.stage == Stage::Develop && self.is_over_budget(flight))
        };
        let futile: Vec<_> = self.flights.iter().filter(is_futile).filter_map(|flight| flight.job).collect();
        let overtaken = self.overtaken(force);
        for (ticket, job) in self.running.iter_mut().filter(|(_, job)| !job.cancelled) {
            job.cancelled = match job.place {
                Some(Place::Agent(_)) => force >= Some(Force::NoAgents) || futile.contains(ticket),
                Some(_) => force == Some(Force::Everything) || overtaken == Some(*ticket),
                None => false,
            };
            self.actions.extend(job.cancelled.then_some(Action::Cancel(*ticket)));
        }
    }

    /// The tasks that could take their next step now.
    pub(super) fn idle(&self) -> impl Iterator<Item = &Flight> {
        self.flights.iter().filter(|flight| {
            let builds = flight.progress.stage <= Stage::Test;
            let footing = flight.under.iter().all(|under| !flight.wary && self.candidate(*under).is_some());
            flight.job.is_none() && !flight.progress.unsaved && (footing || !builds)
        })
    }

    /// Starts one agent, if it can. Finishing comes before starting, except on the critical path.
    fn fill_slot(&mut self, now: Time) -> bool {
        let is_free = |slot: &u32| self.running.values().all(|job| job.place != Some(Place::Agent(*slot)));
        let Some(slot) = (0..self.limits.slots).find(is_free) else { return false };
        let force = self.force(now);
        if force >= Some(Force::NoNewAgents) {
            return false;
        }
        // An idle run first catches up with the user, whose commits a new task may need.
        let is_catching_up = self.flights.is_empty() && self.lane_job().is_some();
        let fresh = (force.is_none() && self.has_worktree() && !is_catching_up).then(|| self.next_fresh(now)).flatten();
        let needs_agent =
            |flight: &&Flight| matches!(flight.progress.stage, Stage::Develop | Stage::Probe | Stage::Review);
        // Rework comes first, since more waits on it; near a limit, reviews do, so that something lands.
        let begun = self.idle().filter(needs_agent).min_by_key(|flight| {
            ((flight.progress.stage == Stage::Develop) == force.is_some(), self.graph[flight.id].rank)
        });
        let id = match (begun, fresh) {
            (Some(flight), Some((id, _))) if !self.goes_first(id, flight) => flight.id,
            (Some(flight), None) => flight.id,
            (None, _) if self.has_worktree() && !self.audits.is_empty() => {
                let tasks = self.audits.remove(0);
                self.start(Some(Place::Agent(slot)), Order::Audit(tasks));
                return true;
            }
            (_, Some((id, under))) => {
                self.admit(id, under);
                id
            }
            (None, None) => return false,
        };
        if self.flight_mut(id).progress.answer.is_some() {
            return self.tidy();
        }
        let order = match self.flight_mut(id).progress.stage {
            Stage::Develop => {
                self.flight_mut(id).progress.unsaved = true;
                self.record(id);
                Order::Develop
            }
            Stage::Probe => Order::Probe,
            Stage::Review => Order::Review,
            Stage::Test | Stage::Land => {
                self.fill_gates(now);
                return true;
            }
        };
        self.start(Some(Place::Agent(slot)), order(self.subject(id)));
        true
    }

    /// Whether a new task should start before a review: when its chain would otherwise outlast all other work.
    fn goes_first(&self, fresh: TaskId, begun: &Flight) -> bool {
        let (ours, theirs) = (&self.graph[fresh], &self.graph[begun.id]);
        let rest = self.backlog / f64::from(self.limits.slots);
        begun.progress.stage != Stage::Develop
            && !theirs.rank.is_more_urgent_than(ours.rank)
            && ours.chain >= 0.5 * rest
    }

    fn subject(&self, id: TaskId) -> Subject {
        let flight = self.flight(id).expect("it is in flight");
        let under = flight.under.iter().filter_map(|under| self.candidate(*under).cloned()).collect();
        Subject { task: id, progress: Box::new(flight.progress.clone()), under }
    }

    pub(super) fn subjects(&self, ids: Vec<TaskId>) -> Vec<Subject> {
        ids.into_iter().map(|id| self.subject(id)).collect()
    }

    pub(super) fn start(&mut self, place: Option<Place>, order: Order) {
        self.tickets += 1;
        let ticket = Ticket(self.tickets);
        let progress = order.subjects().first().map(|subject| &subject.progress);
        let own = || progress.and_then(|progress| progress.worktree).unwrap_or_else(|| self.free_worktree(None));
        let (lane, worktree) = match place {
            Some(Place::Gate(number) | Place::Lane(number)) => (number, number),
            Some(Place::Agent(slot)) => (slot, own()),
            None => (0, own()),
        };
        // A finished change gets its review even if developing it took all that the task may cost.
        let used =
            progress.filter(|_| order.kind() == Some(JobKind::Develop)).map_or(Usd(0.0), |progress| progress.spent);
        let of_run = self.limits.budget.map_or(f64::MAX, |budget| (budget - self.brakes.spent).0);
        let allowance = Usd((self.limits.task_budget - used).0.min(of_run));
        let tasks: Vec<TaskId> = order.subjects().iter().map(|subject| subject.task).collect();
        tasks.iter().for_each(|id| self.flight_mut(*id).job = Some(ticket));
        let audit = if let Order::Audit(session) = &order { Some(session.clone()) } else { None };
        self.running.insert(
            ticket,
            Running { kind: order.kind(), tasks, audit, place, worktree, cost: Usd(0.0), cancelled: false },
        );
        self.actions.push(Action::Start(Job { ticket, lane, worktree, allowance, order }));
    }
}
