// Builds elements. Text only ever becomes text nodes, so nothing that a task or an agent says is markup.

const SVG = new Set(["svg", "g", "path", "rect", "line", "text", "title", "circle"]);

/**
 * @param {string} name A tag, with classes after dots.
 * @param {Attributes} attributes
 * @param {Child[]} children
 * @returns {any}
 */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key, value);
    else if (key === "style") element.style.cssText = String(value);
    else if (value !== false && value != null) element.setAttribute(key, String(value));
  }
  fill(element, children);
  return element;
}

/** @param {Element} element @param {Child} content */
export function fill(element, content) {
  const children = /** @type {any[]} */ ([content]).flat(9).filter((child) => child !== false && child != null);
  element.replaceChildren(...children.map((child) => (child instanceof Node ? child : String(child))));
}

/** @param {string} id @returns {any} */
export const byId = (id) => document.getElementById(id);

/** The address of this view with one parameter changed. @param {string} name @param {string | null} value */
export function withParameter(name, value) {
  const [view, search] = location.hash.slice(1).split("?");
  const query = new URLSearchParams(search);
  if (value) query.set(name, value);
  else query.delete(name);
  return `#${view || "night"}${query.size ? `?${query}` : ""}`;
}

/** @param {string} word */
export const badge = (word) => h("span.badge", { "data-word": word }, word.replace("_", " "));

/** @param {string} id @param {Child} title */
export const taskLink = (id, title) => h("a.task", { href: withParameter("task", id) }, h("span.id", {}, id), title);

/** @param {string} label @param {() => void} click @param {string} kind */
export const button = (label, click, kind = "") => h(`button.${kind}`, { type: "button", click }, label);

/** A titled card, or nothing if it would be empty. @param {string} title @param {Child[]} rows @param {Child} aside */
export const card = (title, rows, aside = null) => rows.length > 0 && h("section.card", {}, h("div.head", {}, h("h2", {}, title), aside), rows);

/** @param {string} title @param {string} advice @param {string} command */
export const empty = (title, advice, command) => h("div.empty", {}, h("h2", {}, title), h("p", {}, advice), h("code", {}, command));

/** @param {[Child, string][]} figures */
export const stats = (figures) => h("div.stats", {}, figures.map(([value, label]) => h("div", {}, h("b", {}, value), h("span", {}, label))));

/** @param {number} minutes */
export function span(minutes) {
  if (minutes < 1.5) return `${Math.round(minutes * 60)}s`;
  const whole = Math.round(minutes);
  return whole < 60 ? `${whole}m` : `${Math.floor(whole / 60)}h ${whole % 60}m`;
}

/** @param {number} amount */
export const dollars = (amount) => `$${amount.toFixed(2)}`;

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

/** @param {string | number} time */
export const when = (time) => new Date(time).toLocaleString([], { weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });

/** Labels along a time axis, and where a time falls on it, in per cent. @param {number} from @param {number} to */
export function timeAxis(from, to) {
  const place = (/** @type {number} */ time) => (100 * (time - from)) / (to - from);
  const steps = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200, 86400, 172800, 604800, 2592000, 31536000];
  const step = 1000 * (steps.find((seconds) => (to - from) / 1000 / seconds <= 7) ?? 315360000);
  const offset = new Date(from).getTimezoneOffset() * 60000;
  const ticks = [];
  for (let time = Math.ceil((from - offset) / step) * step + offset; time < to; time += step) {
    const date = new Date(time);
    const clock = date.toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", second: step < 60000 ? "2-digit" : undefined, hourCycle: "h23" });
    const label = step >= 86400000 || clock === "00:00" ? date.toLocaleDateString([], { day: "numeric", month: "short" }) : clock;
    if (place(time) < 94) ticks.push(h("span", { style: `left:${place(time)}%` }, label));
  }
  return { place, ticks: h("div.ticks", {}, ticks) };
}
