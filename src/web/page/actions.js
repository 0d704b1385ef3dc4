// Talks to the server, and asks the user for what an action needs.

import { button, byId, fill, h } from "./dom.js";

/** @param {string} path @param {RequestInit} [options] */
export async function request(path, options) {
  const response = await fetch(`api/${path}`, options);
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

let fading = 0;

/** @param {string} message @param {boolean} failed */
export function toast(message, failed = false) {
  const element = byId("toast");
  (byId("drawer").open ? byId("drawer") : document.body).append(element);
  element.textContent = message;
  element.className = failed ? "shown failed" : "shown";
  clearTimeout(fading);
  fading = setTimeout(() => (element.className = ""), failed ? 12000 : 4000);
}

/** @param {object} action */
async function post(action) {
  const reply = await request("do", { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(action) });
  toast(JSON.parse(reply).message);
  dispatchEvent(new Event("changed"));
}

/** @param {object} action */
export const act = (action) => post(action).catch((error) => toast(error.message, true));

/**
 * Shows a form. It stays open with what was typed if the action is refused.
 * @param {string} title @param {string} verb @param {Field[]} fields
 * @param {(values: Record<string, string>) => object} toAction @param {string} [advice]
 */
export function ask(title, verb, fields, toAction, advice) {
  const dialog = byId("form");
  const [problem, submit] = [h("pre.problem", { hidden: true, role: "alert" }), h("button.primary", {}, verb)];
  const input = (/** @type {Field} */ { name, value = "", long, required, options, type }) => {
    if (options) return h("select", { name }, options.map((option) => h("option", { selected: option === value }, option)));
    return long ? h("textarea", { name, required, rows: 2 }, value) : h("input", { name, required, value, type, step: type === "number" && "any", autocomplete: "off" });
  };
  const send = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    [submit.disabled, submit.textContent] = [true, "Working…"];
    try {
      await post(toAction(/** @type {any} */ (Object.fromEntries(new FormData(form)))));
      dialog.close();
    } catch (error) {
      [problem.hidden, problem.textContent] = [false, /** @type {Error} */ (error).message];
    }
    [submit.disabled, submit.textContent] = [false, verb];
  };
  const keydown = (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit();
  const form = h("form", { submit: send, keydown },
    h("h2", {}, title), advice && h("p.muted.prose", {}, advice),
    fields.map((field) => h(field.half ? "label.half" : "label", {}, field.label, input(field))), problem,
    h("div.buttons.end", {}, button("Cancel", () => dialog.close()), submit));
  fill(dialog, form);
  dialog.showModal();
}

/** @param {string} text @param {RegExp} by */
export const split = (text, by = /[\s,]+/) => text.split(by).map((part) => part.trim()).filter(Boolean);

/** @param {Task} [old] */
export const editTask = (old) => ask(old ? `Edit ${old.id}` : "Add a task", old ? "Save" : "Add", [
  { name: "title", label: "What to do", value: old?.title, required: true },
  { name: "notes", label: "Notes", value: old?.notes, long: true },
  { name: "criteria", label: "Criteria, one a line", value: old?.criteria.join("\n"), long: true },
  { name: "after", label: "After (such as t1, t4)", value: old?.after.join(", "), half: true },
  { name: "estimate", label: "Your own time, in minutes", value: String(old?.estimate_minutes ?? ""), type: "number", half: true },
  { name: "due", label: "Due", value: old?.due, type: "date", half: true },
  { name: "milestone", label: "Milestone", value: old?.milestone, half: true },
  { name: "files", label: "Files or globs, one a line", value: old?.files.join("\n"), long: true },
], ({ criteria, after, files, estimate, ...rest }) => ({
  action: old ? "edit" : "add", id: old?.id,
  task: { ...rest, criteria: split(criteria, /\n/), after: split(after), files: split(files, /\n/), estimate_minutes: Number(estimate) || null },
}));

/** The buttons that make sense for a task as it stands. @param {string} id @param {string} status @param {string} reason */
export function taskButtons(id, status, reason = "") {
  const asking = (/** @type {string} */ verb, /** @type {string} */ label, /** @type {string} */ advice, kind = "") =>
    button(verb, () => ask(`${verb} ${id}`, verb, [{ name: "text", label, long: true, required: true }], ({ text }) => ({ action: verb.toLowerCase(), id, text }), advice), kind);
  return h("div.buttons", {},
    status === "blocked" && asking("Answer", "Your answer", reason, "primary"),
    ["failed", "held", "skipped"].includes(status) && button("Retry", () => act({ action: "retry", id })),
    ["todo", "blocked", "failed", "held"].includes(status) && button("Skip", () => act({ action: "skip", id })),
    status === "landed" && asking("Revise", "What should be different", "This queues a correction on top of the work."),
    status === "landed" && asking("Reject", "What was wrong", "This takes out the task and all that depends on it, tests what remains, and reopens them.", "danger"));
}
