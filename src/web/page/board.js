// The task board. The server sends one page of each column, however long the queue is.

import { badge, empty, h, withParameter } from "./dom.js";

const COLUMNS = { "To do": ["todo"], Running: ["running"], "Needs you": ["blocked", "failed"], Held: ["held"], Done: ["done", "skipped"] };

/** @param {Task} task @param {boolean} mixed */
const tile = (task, mixed) => h("a.tile", { href: withParameter("task", task.id) },
  h("p", {}, h("span.id", {}, task.id), task.title),
  task.reason && h("p.muted.clip", {}, task.reason),
  h("p.facts", {}, mixed && badge(task.status), task.status === "todo" && task.after.length > 0 && h("span", {}, `after ${task.after.slice(0, 3).join(", ")}`),
    task.due && h("span", {}, `due ${task.due}`), task.labels.slice(0, 3).map(badge)));

/** @type {View} */
export const board = {
  name: "board", label: "Board", source: "board", search: "Search tasks",
  /** @param {{tasks: Task[], counts: Record<string, number>}} data */
  render({ tasks, counts }, query) {
    if (!tasks.length) {
      return query.get("q") ? empty("No task matches", "Search goes by whole words, or by id.", "t12")
        : empty("The queue is empty", "Add a task with the button above, or bring in the backlog that you already have.", "nightloop import TODO.md");
    }
    return h("div.board", {}, Object.entries(COLUMNS).map(([title, statuses]) => {
      const own = tasks.filter((task) => statuses.includes(task.status));
      const total = Math.max(own.length, statuses.reduce((sum, status) => sum + (counts[status] ?? 0), 0));
      return h("section", {}, h("h2", {}, title, h("span.muted", {}, total.toLocaleString())),
        own.map((task) => tile(task, title === "Needs you" || task.status === "skipped")), !own.length && h("p.none", {}, "Nothing here"),
        total > own.length && h("a.more", { href: withParameter("more", String(Number(query.get("more")) + 1)) }, "Show more"));
    }));
  },
};
