// The night: what needs a person, the timeline, and what landed.

import { ask, taskButtons } from "./actions.js";
import { badge, button, card, count, dollars, empty, h, span, stats, taskLink, timeAxis, when, withParameter } from "./dom.js";

const GOOD = ["done", "passed", "untested", "approved", "landed", "planned"];

/** @param {Job} job */
function phase({ kind, round }) {
  if (kind === "develop") return round > 1 ? "rework" : "develop";
  return kind === "test" || kind === "land" ? kind : "review";
}

/** @param {Night} night */
function timeline({ report: { run, live }, jobs, titles }) {
  const end = (/** @type {Job} */ job) => (job.ended ? Date.parse(job.ended) : live ? Date.now() : Date.parse(job.started));
  const from = Date.parse(run.started);
  const { place, ticks } = timeAxis(from, Math.max(from + 1000, live ? Date.now() : 0, ...jobs.map(end)));
  const bar = (/** @type {Job} */ job) => {
    const [left, title] = [place(Date.parse(job.started)), job.task ? titles[job.task] : job.kind];
    const about = `${job.task ?? ""} ${title}\n${job.kind}, round ${job.round}: ${job.result}`;
    const state = job.ended ? (GOOD.includes(job.result) ? "" : "faulted") : "running";
    return h(`a.bar.${phase(job)}.${state}`, {
      href: job.task && withParameter("task", job.task), title: about, "aria-label": about, style: `left:${left}%;width:${place(end(job)) - left}%`,
    }, h("span", {}, h("b", {}, job.task), h("i", {}, title)));
  };
  const lanes = (/** @type {string} */ name, /** @type {boolean} */ gates, /** @type {number} */ least) => {
    const own = jobs.filter((job) => ["test", "land"].includes(job.kind) === gates);
    return Array.from({ length: Math.max(least, ...own.map((job) => job.lane + 1)) }, (_, lane) =>
      h("div.lane", {}, h("span.name", {}, `${name} ${lane + 1}`), h("div.track", {}, own.filter((job) => job.lane === lane).map(bar))));
  };
  const legend = ["develop", "rework", "test", "review", "land", "faulted", "waiting"].map((name) => h("span", {}, h(`i.${name}`), name === "faulted" ? "sent back" : name));
  return card("Timeline", [h("div.scroll", {}, h("div.timeline", {}, lanes("Agent", false, run.slots), lanes("Gate", true, 1), h("div.lane", {}, h("span"), ticks)))], h("div.legend", {}, legend));
}

/** @param {Landing} landing */
export const landingFacts = (landing) => h("p.facts", {},
  h("span.added", {}, `+${landing.added}`), h("span.removed", {}, `−${landing.removed}`), h("span", {}, count(landing.files.length, "file")),
  h("span", {}, count(landing.rounds, "round")), h("span", {}, landing.gates.length ? `passed ${landing.gates.join(", ")}` : "no gates"),
  h("span", { title: landing.verdict }, landing.verdict === null ? "not reviewed" : "approved"), h("span.id", {}, landing.commit.slice(0, 8)));

/** @param {Decision} made @param {Child} buttons */
export const decisionRow = (made, buttons = null) => h("div.row", {},
  h("div", {}, h("p", {}, h("span.id", {}, made.id), made.decision, " ", made.confidence !== "confirmed" && badge(made.confidence)),
    made.reason && h("p.muted", {}, made.reason), made.rejected.length > 0 && h("p.muted", {}, `Rejected: ${made.rejected.join("; ")}`)), buttons);

/** @param {Night} night */
export const runPicker = ({ runs, report: { run } }) => runs.length > 1 && h("select", {
  id: "run", "aria-label": "Run", change: (event) => (location.hash = withParameter("run", event.target.value === runs[0].id ? null : event.target.value)),
}, runs.map(({ id, started }) => h("option", { value: id, selected: id === run.id }, `${id} · ${when(started)}`)));

/** @type {View} */
export const night = {
  name: "night", label: "Night", source: "night",
  /** @param {Night | null} data */
  render(data) {
    if (!data) return empty("No night yet", "Queue some tasks and start a run. Its timeline appears here as it happens.", "nightloop run TODO.md");
    const { report, report: { run, needs_you: needs, awaiting_accept: awaiting, lingering } } = data;
    const offer = awaiting > 0 ? `Accept ${count(awaiting, "task")}` : "Accept the revert";
    const accept = () => ask(`${offer}?`, "Accept", [], () => ({ action: "accept" }), `This brings ${run.branch} into your branch. Uncommitted work is never overwritten.`);
    const working = data.jobs.filter((job) => report.live && !job.ended && job.task);
    return [
      h("div.title", {},
        h("div", {}, h("h1", {}, report.live ? "Working through the queue" : `${count(data.landed, "task")} landed`), h("p.muted", {}, `${when(run.started)} · ${run.branch}`)),
        h("div.buttons", {}, runPicker(data), (awaiting > 0 || lingering.some(({ command }) => command === "nightloop accept")) && button(offer, accept, "primary"))),
      ...lingering.map(({ notice }) => h("p.notice", {}, notice)),
      run.remark && h("p.notice", {}, `${report.live ? "Holding back" : "It ended early"}: ${run.remark}.`),
      stats([[data.landed, "landed"], [needs.length, "need you"], [span(report.minutes), "elapsed"],
        report.quota.length ? [report.usage.split(" ")[0], "of the week's quota"] : [dollars(report.cost_usd), "at list prices"]]),
      card("Needs you", needs.map((need) => h("div.row", {},
        h("div", {}, h("p", {}, taskLink(need.id, need.title), " ", badge(need.status)), h(need.status === "blocked" ? "p.prose" : "pre.scroll", {}, need.evidence)),
        taskButtons(need.id, need.status, need.evidence)))),
      timeline(data),
      card("Now", working.map((job) => h("div.row", {},
        h("div", {}, taskLink(String(job.task), data.titles[String(job.task)]), h("p.muted.clip", {}, job.result)), h("span.muted", {}, `${phase(job)} · round ${job.round}`)))),
      card("Landed", report.landed.map((landing) => h("div.row", {},
        h("div", {}, h("p", {}, taskLink(landing.task, landing.title), " ", landing.state !== "landed" && badge(landing.state)),
          h("p.muted", {}, landing.summary), landingFacts(landing), landing.warnings.map((warning) => h("p.warning", {}, warning))),
        landing.state !== "rejected" && taskButtons(landing.task, "landed")))),
      card("Decisions", report.decisions.map((made) => decisionRow(made))),
      card("Filed", report.filed.map((task) => h("div.row", {}, taskLink(task.id, task.title), badge(task.status)))),
      card("Did not run", report.not_run.map((task) => h("div.row", {}, taskLink(task.id, task.title), h("span.muted", {}, task.why)))),
      card("Specs to look at", report.sections.map((section) => h("div.row", {}, h("a", { href: "#specs" }, section.section), badge(section.state)))),
    ];
  },
};
