//! Seeded nights, and two calculated times to hold a schedule against. All times are in minutes.

pub const SLOTS: u32 = 5;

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

pub struct Workload {
    pub tasks: Vec<Task>,
    pub gate: f64,
}

/// Each has a name, the share of tasks with prerequisites, how far back those lie, and the gate's time.
pub const SHAPES: [(&str, f64, usize, f64); 4] = [
    ("independent", 0.0, 1, 0.75),
    ("wide", 0.5, 40, 0.75),
    ("deep", 0.9, 8, 0.75),
    ("wide, 10-minute gate", 0.5, 40, 10.0),
];

impl Workload {
    pub fn new((_, dependent, reach, gate): (&str, f64, usize, f64), seed: u64) -> Self {
        let mut dice = fastrand::Rng::with_seed(seed);
        let task = |place: usize| {
            let mut spread = |sigma: f64| (sigma * ((0..12).map(|_| dice.f64()).sum::<f64>() - 6.0)).exp();
            let develop = 8.0 * spread(0.7);
            let estimate = develop * spread(0.5);
            let count = if place > 0 && dice.f64() < dependent { 1 + usize::from(dice.u8(..3) == 0) } else { 0 };
            let mut after: Vec<usize> = (0..count).map(|_| dice.usize(place.saturating_sub(reach)..place)).collect();
            after.dedup();
            // A quarter of all edits go to six busy files.
            let files =
                (0..dice.u8(1..4)).map(|_| if dice.u8(..4) == 0 { dice.u32(..6) } else { dice.u32(..200) }).collect();
            Task { after, files, develop, estimate, red: dice.f64() < 0.25, refused: dice.f64() < 0.15 }
        };
        Self { tasks: (0..40).map(task).collect(), gate }
    }

    /// The usual design at no overhead: a batch develops, is tested once, reviewed once, and reworked, while nothing else runs.
    pub fn with_barriers(&self) -> f64 {
        let (mut done, mut total) = (vec![false; self.tasks.len()], 0.0);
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
            total += longest(&|task| task.develop) + self.gate + review;
            total += longest(&|task| f64::from(task.red) * (task.rework() + self.gate));
            total += longest(&|task| f64::from(task.refused) * (task.rework() + self.gate + review));
            batch.into_iter().for_each(|place| done[place] = true);
        }
        total
    }

    /// No schedule that tests each change before its review can beat the longest chain, the agents' time over
    /// the slots, or the gates' time over their places.
    pub fn bound(&self, gate_places: u32) -> f64 {
        let (mut green, mut chain, mut agents, mut gates) = (Vec::<f64>::new(), 0.0_f64, 0.0, 0.0);
        for task in &self.tasks {
            let (red, refused) = (f64::from(task.red), f64::from(task.refused));
            let ready = task.after.iter().map(|earlier| green[*earlier]).fold(0.0, f64::max);
            let passed = ready + task.develop + self.gate + red * (task.rework() + self.gate);
            chain = chain.max(passed + task.review() + refused * (task.rework() + self.gate + task.review()));
            agents += task.develop + (red + refused) * task.rework() + (1.0 + refused) * task.review();
            gates += (1.0 + red + refused) * self.gate;
            green.push(passed);
        }
        chain.max(agents / f64::from(SLOTS)).max(gates / f64::from(gate_places))
    }
}
