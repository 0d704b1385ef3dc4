// The dependency graph, with a column for each session. Every edge then runs from left to right.

import { card, count, dollars, empty, h, span, stats, taskLink, when, withParameter } from "./dom.js";

const [WIDTH, HEIGHT, ACROSS, DOWN, TOP] = [190, 58, 246, 76, 44];

export const noPlan = () => empty("Nothing is planned", "Once tasks are queued, this shows how a run would go through them.", "nightloop add \"What to do\"");

/** @param {Plan} plan */
export const leftOut = ({ forecast }) => card("Will not run", forecast.left_out.map((task) => h("div.row", {}, taskLink(task.id, task.title), h("span.muted", {}, task.why))));

/** @param {Plan} plan */
export const planStats = ({ forecast, total }) => stats([
  [total.toLocaleString(), total > forecast.tasks.length ? `planned; the first ${forecast.tasks.length} are drawn` : "planned"],
  [when(forecast.finish), "expected finish"], [dollars(forecast.cost_usd), "at list prices"],
  [`×${forecast.pace.factor.toPrecision(2)}`, forecast.pace.measured ? `agent time to estimate, from ${count(forecast.pace.measured, "task")}` : "agent time to estimate, assumed"],
]);

/** @type {View} */
export const graph = {
  name: "graph", label: "Graph", source: "plan",
  /** @param {Plan} plan */
  render(plan) {
    const { tasks, critical_path: path } = plan.forecast;
    if (!tasks.length) return [noPlan(), leftOut(plan)];
    const drawn = new Set(tasks.map((task) => task.id));
    const sessions = plan.forecast.sessions.filter((session) => session.tasks.some((id) => drawn.has(id)));
    const places = new Map(sessions.flatMap((session, column) => session.tasks.map((id, row) => [id, { x: 12 + column * ACROSS, y: TOP + row * DOWN }])));
    const before = new Map(path.slice(1).map((id, place) => [id, path[place]]));
    const edges = tasks.flatMap((task) => [...new Set([...task.after, before.get(task.id) ?? ""])].map((id) => {
      const [from, to] = [places.get(id), places.get(task.id)];
      if (!from || !to || !drawn.has(id)) return null;
      const [x, y, endY] = [from.x + WIDTH, from.y + HEIGHT / 2, to.y + HEIGHT / 2];
      return h(`path.${before.get(task.id) === id ? "critical" : ""}.${task.after.includes(id) ? "" : "shared"}`, { d: `M${x} ${y}C${x + 40} ${y} ${to.x - 40} ${endY} ${to.x} ${endY}` });
    }));
    const [width, height] = [sessions.length * ACROSS - 32, TOP + DOWN * Math.max(...sessions.map((session) => session.tasks.length))];
    const nodes = tasks.map((task) => {
      const place = places.get(task.id);
      return place && h(`a.node.${path.includes(task.id) ? "critical" : ""}`, {
        href: withParameter("task", task.id), title: `${task.title}\n${task.waits ?? ""}`, style: `left:${place.x}px;top:${place.y}px;width:${WIDTH}px;height:${HEIGHT}px`,
      }, h("p.clip", {}, task.title), h("p.muted", {}, h("span.id", {}, task.id), span(task.agent_minutes)));
    });
    const bands = sessions.map((session, column) => h("div.session", { style: `left:${column * ACROSS}px;width:${WIDTH + 24}px` }, `Session ${session.number}`));
    const legend = h("div.legend", {}, h("span", {}, h("i.critical"), "critical path"), h("span", {}, "dashed: a shared file"));
    const drawing = h("div.graph", { style: `width:${width}px;height:${height}px` }, bands, h("svg.edges", { width, height }, edges), nodes);
    return [planStats(plan), card("Sessions and dependencies", [h("div.scroll", {}, drawing)], legend), leftOut(plan)];
  },
};
