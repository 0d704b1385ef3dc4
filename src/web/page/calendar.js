// The forecast as a Gantt chart, and the load of each day. Dragging a task sets its earliest start.

import { act } from "./actions.js";
import { card, h, span, taskLink, timeAxis, when } from "./dom.js";
import { leftOut, noPlan, planStats } from "./graph.js";

const [ROW, DAY] = [32, 86400000];

/** @param {Planned} task @param {number} start */
const startAt = (task, start) => act({ action: "edit", id: task.id, task: { not_before: start > Date.now() ? new Date(start).toISOString() : "" } });

/** @param {Planned} task @param {number} length The time that the whole track stands for. @returns {Attributes} */
function draggable(task, length) {
  const start = Date.parse(task.start);
  /** @type {number | null} */
  let grabbed = null;
  const moved = (/** @type {any} */ event) => (event.clientX - Number(grabbed)) / event.currentTarget.parentElement.clientWidth;
  const drop = (/** @type {any} */ event) => {
    event.currentTarget.classList.remove("dragging");
    event.currentTarget.style.translate = "";
    grabbed = null;
  };
  return {
    id: `bar-${task.id}`, tabindex: 0, role: "button", "aria-label": `${task.title} starts ${when(start)}. Arrow keys move it by an hour, with Shift by a day.`,
    pointerdown(event) {
      grabbed = event.clientX;
      event.currentTarget.setPointerCapture(event.pointerId);
      event.currentTarget.classList.add("dragging");
    },
    pointermove(event) {
      if (grabbed !== null) event.currentTarget.style.translate = `${event.clientX - grabbed}px`;
    },
    pointerup(event) {
      if (grabbed !== null && Math.abs(moved(event)) > 0.005) startAt(task, start + moved(event) * length);
      drop(event);
    },
    pointercancel: drop,
    keydown(event) {
      const way = ["ArrowLeft", "", "ArrowRight"].indexOf(event.key) - 1;
      if (Math.abs(way) === 1) startAt(task, start + way * (event.shiftKey ? DAY : DAY / 24));
    },
  };
}

/** @param {Planned[]} tasks */
function gantt(tasks) {
  const from = Math.min(Date.now(), Date.parse(tasks[0].start));
  const length = 1.3 * (Math.max(...tasks.map((task) => Date.parse(task.finish))) - from) + 1000;
  const { place, ticks } = timeAxis(from, from + length);
  const at = (/** @type {string} */ time) => place(Date.parse(time));
  const rows = new Map(tasks.map((task, row) => [task.id, row]));
  const lines = tasks.flatMap((task, row) => task.after.map((id) => {
    const above = rows.get(id);
    return above !== undefined && h("path", { d: `M${(at(tasks[above].start) + at(tasks[above].finish)) / 2} ${above * ROW + 25}V${row * ROW + 16}H${at(task.start)}` });
  }));
  const lanes = tasks.map((task) => {
    const due = task.due ? at(`${task.due}T23:59`) : Infinity;
    return h("div.lane", {}, h("span.name.clip", {}, taskLink(task.id, task.title)), h("div.track", {},
      h(`div.bar.${task.at_risk ? "late" : "develop"}`, {
        style: `left:${at(task.start)}%;width:${at(task.finish) - at(task.start)}%`, "data-start": task.start,
        title: `${when(task.start)} to ${when(task.finish)}${task.due ? `\ndue ${task.due}` : ""}\n${task.waits ?? ""}`, ...draggable(task, length),
      }),
      due < 100 && h("i.due", { style: `left:${Math.max(0, due)}%`, title: `Due ${task.due}` })));
  });
  const edges = h("svg.edges", { viewBox: `0 0 100 ${tasks.length * ROW}`, preserveAspectRatio: "none", height: tasks.length * ROW }, lines);
  const legend = h("div.legend", {}, h("span", {}, h("i.develop"), "planned"), h("span", {}, h("i.late"), "past its due date"), h("span", {}, "drag a bar to set its earliest start"));
  return card("Plan", [h("div.scroll", {}, h("div.gantt", {}, h("div.lane", {}, h("span"), ticks), h("div.rows", {}, edges, lanes)))], legend);
}

/** @param {Planned[]} done */
function againstActual(done) {
  const longest = Math.max(...done.flatMap((task) => [task.agent_minutes, task.actual_minutes ?? 0]));
  const bar = (/** @type {string} */ kind, /** @type {number} */ minutes) => h("div", {}, h(`i.${kind}`, { style: `width:${(80 * minutes) / longest}%` }), span(minutes));
  const rows = done.map((task) => h("div.lane.pair", {}, h("span.name.clip", {}, taskLink(task.id, task.title)), h("div", {}, bar("waiting", task.agent_minutes), bar("land", task.actual_minutes ?? 0))));
  return card("Plan against actual", rows.length ? [h("div.scroll", {}, h("div.gantt", {}, rows))] : [], h("div.legend", {}, h("span", {}, h("i.waiting"), "expected"), h("span", {}, h("i.land"), "actual")));
}

/** Three weeks back and five ahead. @param {Record<string, number>} load */
function heatMap(load) {
  const [today, most] = [new Date(), Math.max(1, ...Object.values(load))];
  const days = Array.from({ length: 56 }, (_, n) => new Date(today.getFullYear(), today.getMonth(), today.getDate() - ((today.getDay() + 6) % 7) - 21 + n));
  const cell = (/** @type {Date} */ day) => {
    const minutes = load[day.toLocaleDateString("sv")] ?? 0;
    return h(`div.${day.toDateString() === today.toDateString() ? "today" : ""}`, { style: `--load:${minutes && 12 + (48 * minutes) / most}%` },
      h("span", {}, day.toLocaleDateString([], { day: "numeric", month: day.getDate() === 1 || day === days[0] ? "short" : undefined })), minutes > 0 && h("b", {}, span(minutes)));
  };
  return card("Agent time each day", [h("div.heat", {}, days.slice(0, 7).map((day) => h("span.muted", {}, day.toLocaleDateString([], { weekday: "short" }))), days.map(cell))]);
}

/** @type {View} */
export const calendar = {
  name: "calendar", label: "Calendar", source: "plan",
  /** @param {Plan} plan */
  render: (plan) => [
    plan.total ? [planStats(plan), gantt(plan.forecast.tasks)] : noPlan(),
    card("Milestones", Object.entries(plan.forecast.milestones).map(([name, time]) => h("div.row", {}, name, h("span.muted", {}, time ? when(time) : "not reached")))),
    leftOut(plan), againstActual(plan.done), heatMap(plan.load),
  ],
};
