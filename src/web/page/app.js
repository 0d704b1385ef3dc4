// The frame: the address chooses a view, and the view is drawn again whenever its data changes.

import { act, ask, editTask, request } from "./actions.js";
import { board } from "./board.js";
import { calendar } from "./calendar.js";
import { button, byId, fill, h, withParameter } from "./dom.js";
import { graph } from "./graph.js";
import { knowledge } from "./knowledge.js";
import { night } from "./night.js";
import { specs } from "./specs.js";
import { showTask } from "./task.js";
import { usage } from "./usage.js";

const VIEWS = [night, board, graph, calendar, knowledge, specs, usage];
const drawn = { view: "", status: "", name: "" };
let turn = 0;
let timer = 0;

/** @param {View} view @param {URLSearchParams} query */
function drawFrame(view, query) {
  fill(byId("tabs"), VIEWS.map((other, place) =>
    h("a", { href: `#${other.name}`, title: `Press ${place + 1}`, "aria-current": other === view && "page" }, other.label)));
  const input = (/** @type {any} */ event) => location.replace(withParameter("q", event.target.value));
  const search = view.search && h("input.search", { type: "search", id: "search", placeholder: `${view.search}  ( / )`, "aria-label": view.search, value: query.get("q"), input });
  fill(byId("view"), [search, h("div", { id: "content" })]);
}

/** @param {{project: string, status: {live: boolean, run: Run | null}}} state */
function drawControls({ project, status: { live, run } }) {
  const paused = live && run?.remark?.startsWith("paused");
  byId("project").textContent = project;
  document.title = `${project} · nightloop`;
  fill(byId("controls"), [
    live && h("span.live", { "data-held": Boolean(run?.remark) }, paused ? "Paused" : run?.remark ? "Waiting" : "Live"),
    live && button(paused ? "Resume" : "Pause", () => act({ action: paused ? "resume" : "pause" })),
    live && button("Stop", () => ask("Stop the run?", "Stop", [], () => ({ action: "stop" }), "All work is saved, and the next run carries on.")),
    h("button.primary", { type: "button", title: "Press n", click: () => editTask() }, "Add task"),
  ]);
}

/** Keeps the keyboard's place and each scroll position through a redraw. @param {Element} root @param {Child} content */
function redraw(root, content) {
  const focus = root.contains(document.activeElement) ? document.activeElement?.getAttribute("href") ?? document.activeElement?.id : null;
  const scrolls = [...root.querySelectorAll(".scroll")].map((element) => [element.scrollLeft, element.scrollTop]);
  fill(root, content);
  root.querySelectorAll(".scroll").forEach((element, place) => scrolls[place] && element.scrollTo(scrolls[place][0], scrolls[place][1]));
  const again = focus && (byId(focus) ?? [...root.querySelectorAll("a")].find((link) => link.getAttribute("href") === focus));
  if (again) again.focus({ preventScroll: true });
}

async function refresh() {
  const [name, search] = location.hash.slice(1).split("?");
  const [view, query, mine] = [VIEWS.find((one) => one.name === name) ?? night, new URLSearchParams(search), ++turn];
  clearTimeout(timer);
  if (drawn.name !== view.name) drawFrame(view, query);
  drawn.name = view.name;
  let wait = 5000;
  try {
    const began = performance.now();
    const [status, data] = await Promise.all([request("status"), request(`${view.source}?${query}`), showTask(query, redraw)]);
    if (mine !== turn) return;
    const { project, status: { live, run } } = JSON.parse(status);
    const controls = JSON.stringify([live, run?.remark]);
    if (controls !== drawn.status) drawControls({ project, status: { live, run } });
    query.delete("task");
    const content = `${view.name}${query}${data}`;
    if (content !== drawn.view && !document.querySelector(".dragging")) {
      redraw(byId("content"), view.render(JSON.parse(data), query));
      drawn.view = content;
    }
    drawn.status = controls;
    wait = Math.max(live ? 1000 : 3000, 10 * (performance.now() - began));
  } catch (error) {
    drawn.view = "";
    const message = error instanceof TypeError ? "The dashboard's server has stopped. Start it again with `nightloop ui`." : /** @type {Error} */ (error).message;
    fill(byId("content"), h("pre.problem", {}, message));
  }
  if (mine === turn && !document.hidden) timer = setTimeout(refresh, wait);
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open], input:focus, select:focus")) return;
  const view = VIEWS[Number(event.key) - 1];
  if (view) location.hash = view.name;
  else if (event.key === "n") editTask();
  else if (event.key === "/") byId("search")?.focus();
  else return;
  event.preventDefault();
});
byId("drawer").addEventListener("close", () => (location.hash = withParameter("task", null)));
byId("drawer").addEventListener("click", (/** @type {MouseEvent} */ event) => event.target === byId("drawer") && byId("drawer").close());
for (const name of ["hashchange", "changed", "visibilitychange"]) addEventListener(name, refresh);
refresh();
