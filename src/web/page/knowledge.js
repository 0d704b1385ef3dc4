// Decisions and memories: searchable, and editable.

import { ask, split } from "./actions.js";
import { badge, button, card, h, withParameter } from "./dom.js";
import { decisionRow } from "./night.js";

/** @param {Decision} [old] */
const editDecision = (old) => ask(old ? `Edit ${old.id}` : "Record a decision", "Save", [
  { name: "decision", label: "What was decided", value: old?.decision, long: true, required: true },
  { name: "reason", label: "Why", value: old?.reason, long: true },
  { name: "rejected", label: "Options turned down, one a line", value: old?.rejected.join("\n"), long: true },
  { name: "confidence", label: "Confidence", value: old?.confidence, options: ["confirmed", "estimated", "unverified"] },
], (values) => ({ action: "decide", id: old?.id, ruling: { ...old, ...values, rejected: split(values.rejected, /\n/) } }));

/** @param {Memory} [old] */
const editMemory = (old) => ask(old ? `Edit ${old.id}` : "Save a memory", "Save", [
  { name: "text", label: "The rule or trap", value: old?.text, long: true, required: true },
  { name: "paths", label: "Folders or globs where it applies, one a line", value: old?.paths.join("\n"), long: true },
], ({ text, paths }) => ({ action: "remember", id: old?.id, text, paths: split(paths, /\n/) }));

/** @param {string} id @param {string} action @param {() => void} edit */
const buttons = (id, action, edit) =>
  h("div.buttons", {}, button("Edit", edit), button("Delete", () => ask(`Delete ${id}?`, "Delete", [], () => ({ action, id })), "danger"));

/** @type {View} */
export const knowledge = {
  name: "knowledge", label: "Knowledge", source: "knowledge", search: "Search decisions and memories",
  /** @param {{decisions: Decision[], memories: Memory[]}} data */
  render({ decisions, memories }, query) {
    const pages = Number(query.get("more")) + 1;
    const list = (/** @type {Child[]} */ rows, /** @type {string} */ advice) => [
      rows.length ? rows : h("p.none", {}, query.get("q") ? "Nothing matches." : advice),
      rows.length === 50 * pages && h("a.more", { href: withParameter("more", String(pages)) }, "Show more"),
    ];
    const memoryRow = (/** @type {Memory} */ memory) => h("div.row", {},
      h("div", {}, h("p.prose", {}, h("span.id", {}, memory.id), memory.text), h("p.facts", {}, memory.paths.map((path) => h("code", {}, path)), !memory.paths.length && badge("anywhere"))),
      buttons(memory.id, "forget_memory", () => editMemory(memory)));
    return h("div.halves", {},
      card("Decisions in force", list(decisions.map((made) => decisionRow(made, buttons(made.id, "forget_decision", () => editDecision(made)))),
        "Choices that later work must follow. Agents record them as they go."), button("New", () => editDecision())),
      card("Memories", list(memories.map(memoryRow), "Rules and traps, given to an agent when its prompt or its file fits."), button("New", () => editMemory())));
  },
};
