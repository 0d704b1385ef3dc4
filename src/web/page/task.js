// One task in a drawer: its rounds with their findings and test output, its diff, and its live log.

import { act, editTask, request, taskButtons } from "./actions.js";
import { badge, button, byId, card, dollars, h, span, taskLink } from "./dom.js";
import { decisionRow, landingFacts } from "./night.js";

/** What the drawer shows, and the job whose log the user chose. */
const shown = { content: "", task: "", job: "" };

/** @param {string} patch */
function diff(patch) {
  const kinds = /** @type {Record<string, string>} */ ({ "+": "added", "-": "removed", "@": "muted", d: "file" });
  const lines = patch.trimEnd().split("\n").filter((line) => !/^(index |--- [a/]|\+\+\+ [b/]|new file mode|deleted file mode)/.test(line));
  return h("pre.diff.scroll", {}, lines.slice(0, 4000).map((line) => h(`span.${kinds[line[0]] ?? ""}`, {}, line.replace(/^diff --git .* b\//, "") || " ")));
}

/** @param {Job} job @param {boolean} chosen */
function round(job, chosen) {
  const choose = () => {
    shown.job = job.id;
    dispatchEvent(new Event("changed"));
  };
  const time = job.ended ? span((Date.parse(job.ended) - Date.parse(job.started)) / 60000) : "";
  return h("div.row", {},
    h("div", {}, h("p", {}, h("b", {}, `${job.kind} `), h("span.muted", {}, `round ${job.round} `), badge(job.ended ? job.result : "running")),
      job.detail && h(["test", "land"].includes(job.kind) ? "pre.scroll" : "p.muted.prose", {}, job.detail)),
    h("div.buttons", {}, h("span.muted", {}, time, job.cost_usd > 0 && ` · ${dollars(job.cost_usd)}`), h("button", { type: "button", id: job.id, "aria-pressed": String(chosen), click: choose }, "Log")));
}

/** @param {Story} task @param {string} patch @param {Job | undefined} job @param {string} log */
function page(task, patch, job, log) {
  const rows = (/** @type {Child[]} */ items) => items.map((item) => h("div.row.prose", {}, item));
  return h("div.sheet", {},
    h("div.title", {}, h("div", {}, h("p", {}, h("span.id", {}, task.id), badge(task.status)), h("h1", {}, task.title)), button("Close", () => byId("drawer").close())),
    h("p.facts", {}, task.after.length > 0 && h("span", {}, "after ", task.after.slice(0, 12).map((id) => taskLink(id, ""))), task.files.slice(0, 8).map((file) => h("code", {}, file)),
      task.estimate_minutes !== null && h("span", {}, `estimate ${span(task.estimate_minutes)}`), task.actual_minutes > 0 && h("span", {}, `actual ${span(task.actual_minutes)}, ${dollars(task.cost_usd)}`),
      task.due && h("span", {}, `due ${task.due}`)),
    task.reason && h("p.notice.prose", {}, task.reason), task.notes && h("p.prose", {}, task.notes),
    task.status === "done" && h(task.doubts.length ? "p.warning" : "p.added", {}, task.doubts.length ? `It cannot be called done yet: ${task.doubts.join("; ")}.` : "It can be called done."),
    task.landing && [landingFacts(task.landing), task.landing.warnings.map((warning) => h("p.warning", {}, warning))],
    h("div.buttons", {}, taskButtons(task.id, task.landing ? "landed" : task.status, task.reason ?? ""),
      !["done", "running"].includes(task.status) && [
        button("Edit", () => editTask(task)),
        button(task.claimed ? "Stop timer" : "Start timer", () => act({ action: task.claimed ? "stop_timer" : "start_timer", id: task.id })),
      ]),
    card("Criteria", rows(task.criteria)),
    card("Spec sections", task.sections.map((section) => h("div.row", {}, section.section, badge(section.state)))),
    card("Rounds", task.jobs.slice(-40).map((one) => round(one, one === job))),
    card(`Log of ${job?.kind}, round ${job?.round}`, job ? [h("div.tail", {}, h("pre", {}, log || "It printed nothing."))] : []),
    card("Change", patch ? [diff(patch)] : []),
    card("Decisions", task.decisions.map((made) => decisionRow(made))),
    card("History", rows(task.history.map((note) => `${note.kind}: ${note.text}`))));
}

/** Opens, updates or closes the drawer. @param {URLSearchParams} query @param {(root: Element, content: Child) => void} redraw */
export async function showTask(query, redraw) {
  const [id, drawer] = [query.get("task"), byId("drawer")];
  if (!id) return drawer.open && drawer.close();
  if (shown.task !== id) Object.assign(shown, { task: id, job: "" });
  /** @type {Story} */
  const task = JSON.parse(await request(`task?task=${encodeURIComponent(id)}`));
  const job = task.jobs.find((one) => one.id === shown.job) ?? task.jobs.findLast((one) => one.kind !== "land");
  const [patch, log] = await Promise.all([task.landing || task.ref ? request(`diff?task=${task.id}`) : '""', job ? request(`log?job=${job.id}`) : '""']);
  const content = JSON.stringify([task, patch, job?.id, log]);
  if (shown.task !== id || !location.hash.includes("task=")) return;
  if (content !== shown.content) {
    document.body.append(byId("toast"));
    redraw(drawer, page(task, JSON.parse(patch), job, JSON.parse(log)));
  }
  shown.content = content;
  if (!drawer.open) drawer.showModal();
}
