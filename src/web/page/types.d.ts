// The shapes that the server sends. Times are RFC 3339 text.

type Child = Node | string | number | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | null | undefined | ((event: any) => void)>;

interface Task {
  id: string; title: string; status: string; reason: string | null; notes: string; after: string[]; files: string[];
  criteria: string[]; labels: string[]; due?: string; milestone?: string; claimed: string | null; estimate_minutes: number | null;
}
interface Job {
  id: string; task: string | null; kind: string; round: number; lane: number; started: string; ended: string | null;
  cost_usd: number; result: string; detail: string;
}
interface Landing {
  task: string; title: string; state: string; summary: string; commit: string; files: string[]; added: number;
  removed: number; rounds: number; gates: string[]; verdict: string | null; warnings: string[];
}
interface Decision { id: string; decision: string; reason: string; confidence: string; rejected: string[]; task: string | null }
interface Memory { id: string; text: string; paths: string[] }
interface Section {
  section: string; state: string; reason: string | null; parent: string | null;
  tasks: { id: string; title: string; status: string; commit: string | null }[];
}
interface Story extends Task {
  jobs: Job[]; landing: Landing | null; ref: string | null; decisions: Decision[]; sections: Section[]; doubts: string[];
  history: { kind: string; text: string }[]; expected_agent_minutes: number; actual_minutes: number; cost_usd: number;
}
interface Run { id: string; started: string; ended: string | null; branch: string; slots: number; remark: string | null }
interface Night {
  report: {
    run: Run; live: boolean; landed: Landing[]; decisions: Decision[]; filed: Task[]; minutes: number; cost_usd: number;
    usage: string; awaiting_accept: number; lingering: { task: string; command: string | null; notice: string }[]; sections: Section[];
    needs_you: { id: string; title: string; status: string; evidence: string }[];
    not_run: { id: string; title: string; why: string }[];
    quota: { at: string; five_hour: number | null; week: number | null }[];
  };
  landed: number; jobs: Job[]; titles: Record<string, string>; runs: { id: string; started: string }[];
}
interface Planned {
  id: string; title: string; after: string[]; start: string; finish: string; agent_minutes: number;
  waits?: string | null; due?: string | null; at_risk?: boolean; actual_minutes?: number;
}
interface Plan {
  forecast: {
    tasks: Planned[]; sessions: { number: number; tasks: string[] }[]; critical_path: string[]; start: string; finish: string;
    cost_usd: number; milestones: Record<string, string | null>; left_out: { id: string; title: string; why: string }[];
    pace: { factor: number; measured: number };
  };
  total: number; done: Planned[]; load: Record<string, number>;
}
interface Field { name: string; label: string; value?: string; long?: boolean; required?: boolean; options?: string[]; type?: string; half?: boolean }
interface View { name: string; label: string; source: string; search?: string; render(data: any, query: URLSearchParams): Child }
