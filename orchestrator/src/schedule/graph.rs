//! The dependency graph, and the order in which its tasks deserve a slot.

use petgraph::prelude::DiGraphMap;
use rustc_hash::FxHashMap;
use store::TaskId;
use store::ledger::Pace;

use super::Entry;

/// Lower goes first: the user's priority, then the longest remaining chain, then the user's order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    priority: u8,
    chain: std::cmp::Reverse<u64>,
    pub place: usize,
}

pub struct Node {
    pub entry: Entry,
    pub dependents: Vec<TaskId>,
    pub rank: Rank,
    /// Minutes of its own agents' time, and from its start to the end of its last dependent.
    pub minutes: f64,
    pub chain: f64,
    /// How many prerequisites have neither landed nor a candidate.
    pub unmet: usize,
    /// It has landed or left the loop.
    pub ended: bool,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    places: FxHashMap<TaskId, usize>,
}

impl Graph {
    pub fn new(entries: Vec<Entry>, pace: &Pace) -> Self {
        let places: FxHashMap<_, _> = entries.iter().enumerate().map(|(place, entry)| (entry.id, place)).collect();
        let node = |(place, entry): (usize, Entry)| Node {
            dependents: Vec::new(),
            rank: Rank { priority: entry.priority.0, place, ..Rank::default() },
            minutes: pace.agent_time(entry.estimate).0 + pace.review.0,
            chain: 0.0,
            unmet: entry.after.len(),
            ended: false,
            entry,
        };
        let mut graph = Self { nodes: entries.into_iter().enumerate().map(node).collect(), places };
        graph.rank(pace);
        graph
    }

    fn rank(&mut self, pace: &Pace) {
        let mut edges: DiGraphMap<usize, ()> = DiGraphMap::new();
        // From its start until others may build on it.
        let holds_files = |node: &Node| node.minutes - pace.review.0 + pace.gate.0;
        let mut load: FxHashMap<String, f64> = FxHashMap::default();
        for (place, node) in self.nodes.iter().enumerate() {
            edges.add_node(place);
            for earlier in node.entry.after.iter().filter_map(|id| self.places.get(id)) {
                edges.add_edge(*earlier, place, ());
            }
            for file in &node.entry.files {
                *load.entry(file.text().into()).or_default() += holds_files(node);
            }
        }
        // Tasks in a cycle never become ready, so their rank does not matter.
        let order = petgraph::algo::toposort(&edges, None).unwrap_or_else(|_| edges.nodes().collect());
        for &place in order.iter().rev() {
            let later: Vec<&Node> = edges.neighbors(place).map(|later| &self.nodes[later]).collect();
            let chain = later.iter().map(|node| node.chain).fold(pace.review.0, f64::max);
            let priority = later.iter().map(|node| node.rank.priority).min();
            let dependents = later.iter().map(|node| node.entry.id).collect();
            let node = &mut self.nodes[place];
            node.chain = holds_files(node) + chain;
            // Tasks that share a file run one after another, and most of them after this one. Its other files
            // count too, since several are seldom free at once later on.
            let queues = node.entry.files.iter().map(|file| load[file.text()] - holds_files(node));
            let queued = 0.5 * queues.clone().fold(0.0, f64::max) + 0.25 * queues.sum::<f64>();
            node.rank.chain.0 = ((node.chain + queued) * 60_000.0) as u64;
            node.rank.priority = node.rank.priority.min(priority.unwrap_or(u8::MAX));
            node.dependents = dependents;
        }
    }

    pub fn get(&self, id: TaskId) -> Option<&Node> {
        self.places.get(&id).map(|place| &self.nodes[*place])
    }

    /// Tells the dependents of `id` that they can, or no longer can, build on it. Returns those now ready.
    pub fn offer(&mut self, id: TaskId, available: bool) -> Vec<Rank> {
        let mut ready = Vec::new();
        for dependent in self[id].dependents.clone() {
            let node = &mut self[dependent];
            node.unmet = if available { node.unmet - 1 } else { node.unmet + 1 };
            ready.extend((node.unmet == 0).then_some(node.rank));
        }
        ready
    }
}

impl Rank {
    pub fn is_more_urgent_than(self, other: Self) -> bool {
        self.priority < other.priority
    }
}

impl std::ops::Index<TaskId> for Graph {
    type Output = Node;
    fn index(&self, id: TaskId) -> &Node {
        &self.nodes[self.places[&id]]
    }
}

impl std::ops::IndexMut<TaskId> for Graph {
    fn index_mut(&mut self, id: TaskId) -> &mut Node {
        &mut self.nodes[self.places[&id]]
    }
}
