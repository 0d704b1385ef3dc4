//! Seeded nights, and two calculated times to hold a schedule against. All times are in minutes.

pub const SLOTS: u32 = 5;
const TASKS: usize = 40;
const FILES: u32 = 200;

pub struct Task {
    pub after: Vec<usize>,
    pub files: Vec<u32>,
    pub develop: f64,
    /// What its author thinks `develop` will be.
    pub estimate: f64,
    /// Its first attempt fails the gate, or its first review.
    pub red: bool,
    pub refused: bool,
}

impl Task {
    pub fn rework(&self) -> f64 {
        self.develop / 3.0
    }

    pub fn review(&self) -> f64 {
        1.0 + self.develop / 8.0
    }
}

/// The form of a dependency graph.
#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    /// The share of tasks with prerequisites, and how far back those lie.
    dependent: f64,
    reach: usize,
}

pub const SHAPES: [Shape; 3] = [
    Shape { name: "Independent", dependent: 0.0, reach: 1 },
    Shape { name: "Wide", dependent: 0.5, reach: TASKS },
    Shape { name: "Deep", dependent: 0.9, reach: 8 },
];

#[derive(Clone, Copy)]
pub struct Gate {
    pub name: &'static str,
    pub minutes: f64,
    /// How many runs of it the machine has room for.
    pub places: u32,
    /// The share of tasks whose first attempt fails it.
    red: f64,
}

pub const GATES: [Gate; 4] = [
    Gate { name: "45 seconds", minutes: 0.75, places: 2, red: 0.25 },
    Gate { name: "10 minutes, leaving cores idle", minutes: 10.0, places: 12, red: 0.25 },
    Gate { name: "10 minutes, room for two", minutes: 10.0, places: 2, red: 0.25 },
    Gate { name: "The same, and only 5% fail it", minutes: 10.0, places: 2, red: 0.05 },
];

pub struct Workload {
    pub tasks: Vec<Task>,
    pub gate: Gate,
}

impl Workload {
    pub fn new(shape: Shape, gate: Gate, seed: u64) -> Self {
        let mut dice = fastrand::Rng::with_seed(seed);
        let task = |place: usize| {
            let mut spread = |sigma: f64| (sigma * ((0..12).map(|_| dice.f64()).sum::<f64>() - 6.0)).exp();
            let develop = 8.0 * spread(0.7);
            let estimate = develop * spread(0.5);
            let count = if place > 0 && dice.f64() < shape.dependent { 1 + usize::from(dice.u8(..3) == 0) } else { 0 };
            let mut after: Vec<usize> =
                (0..count).map(|_| dice.usize(place.saturating_sub(shape.reach)..place)).collect();
            after.dedup();
            // A quarter of all edits go to six busy files.
            let files =
                (0..dice.u8(1..4)).map(|_| if dice.u8(..4) == 0 { dice.u32(..6) } else { dice.u32(..FILES) }).collect();
            Task { after, files, develop, estimate, red: dice.f64() < gate.red, refused: dice.f64() < 0.15 }
        };
        Self { tasks: (0..TASKS).map(task).collect(), gate }
    }

    /// The usual design at no overhead: a batch develops, is tested once, reviewed once, and reworked, while nothing else runs.
    pub fn with_barriers(&self) -> f64 {
        let (mut done, mut total, gate) = (vec![false; self.tasks.len()], 0.0, self.gate.minutes);
        while done.contains(&false) {
            let mut batch: Vec<usize> = Vec::new();
            for (place, task) in self.tasks.iter().enumerate() {
                let clashes =
                    batch.iter().any(|other| self.tasks[*other].files.iter().any(|file| task.files.contains(file)));
                if !done[place]
                    && task.after.iter().all(|earlier| done[*earlier])
                    && !clashes
                    && batch.len() < SLOTS as usize
                {
                    batch.push(place);
                }
            }
            let members = || batch.iter().map(|place| &self.tasks[*place]);
            let longest = |time: &dyn Fn(&Task) -> f64| members().map(time).fold(0.0, f64::max);
            let review = 1.0 + members().map(|task| task.review() - 1.0).sum::<f64>();
            total += longest(&|task| task.develop) + gate + review;
            total += longest(&|task| f64::from(task.red) * (task.rework() + gate));
            total += longest(&|task| f64::from(task.refused) * (task.rework() + gate + review));
            batch.into_iter().for_each(|place| done[place] = true);
        }
        total
    }

    /// From a task's start until it is green, and others may build on it.
    fn to_green(&self, task: &Task) -> f64 {
        task.develop + self.gate.minutes + f64::from(task.red) * (task.rework() + self.gate.minutes)
    }

    /// No schedule can beat the agents' time over the slots, the longest chain of prerequisites, or the tasks that
    /// share a file one after another. It knows the future, and has every gate place that it wants.
    pub fn bound(&self) -> f64 {
        // The least time before each task can start, and after it is green.
        let mut before: Vec<f64> = Vec::new();
        for task in &self.tasks {
            let ready = task.after.iter().map(|&earlier| before[earlier] + self.to_green(&self.tasks[earlier]));
            before.push(ready.fold(0.0, f64::max));
        }
        let second_round = |task: &Task| f64::from(task.refused) * (task.rework() + self.gate.minutes + task.review());
        let mut after: Vec<f64> = self.tasks.iter().map(|task| task.review() + second_round(task)).collect();
        for (place, task) in self.tasks.iter().enumerate().rev() {
            task.after
                .iter()
                .for_each(|&earlier| after[earlier] = after[earlier].max(self.to_green(task) + after[place]));
        }
        // Of tasks that exclude each other, those that start no earlier and end no later than a given two.
        let in_turn = |places: &[usize]| {
            let pairs = places.iter().flat_map(|first| places.iter().map(|last| (before[*first], after[*last])));
            let span = |(head, tail): (f64, f64)| {
                let between = places.iter().filter(|place| before[**place] >= head && after[**place] >= tail);
                between
                    .map(|place| self.to_green(&self.tasks[*place]))
                    .reduce(|a, b| a + b)
                    .map_or(0.0, |sum| head + sum + tail)
            };
            pairs.map(span).fold(0.0, f64::max)
        };
        let sharing = |file| (0..TASKS).filter(|place| self.tasks[*place].files.contains(&file)).collect::<Vec<_>>();
        let agent_time = |task: &Task| {
            let (red, refused) = (f64::from(task.red), f64::from(task.refused));
            task.develop + (red + refused) * task.rework() + (1.0 + refused) * task.review()
        };
        // Every task has a file, so the files cover the chains as well.
        let agents = self.tasks.iter().map(agent_time).sum::<f64>() / f64::from(SLOTS);
        (0..FILES).map(|file| in_turn(&sharing(file))).fold(agents, f64::max)
    }
}
