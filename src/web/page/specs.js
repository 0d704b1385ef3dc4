// Spec sections as a tree: spec, design, task, commit.

import { act, ask, split } from "./actions.js";
import { badge, button, card, empty, h, stats, taskLink } from "./dom.js";

const linkButton = (section = "") => button(section ? "Link" : "Link a section", () => ask("Link a section", "Link", [
  { name: "section", label: "FILE#SECTION", value: section, required: true },
  { name: "tasks", label: "The tasks that implement it (such as t1, t4)" },
  { name: "parent", label: "The section that it refines, if any" },
], (values) => ({ action: "link", section: values.section, tasks: split(values.tasks), parent: values.parent || null })));

/** @type {View} */
export const specs = {
  name: "specs", label: "Specs", source: "specs",
  /** @param {{sections: Section[], uncovered: string[]}} data */
  render({ sections, uncovered }) {
    if (!sections.length) {
      const page = empty("No spec is linked", "Tie a section to a task. Its agents get that section, and you see when it falls behind the code.", "nightloop spec link docs/shop.md#refunds t3");
      page.append(linkButton());
      return page;
    }
    /** @param {Section} section @returns {Child} */
    const branch = (section) => h("li", {},
      h("p", {}, h("b", {}, section.section), " ", badge(section.state), " ", h("span.muted", {}, section.reason)),
      h("ul", {}, section.tasks.map((task) => h("li", {}, h("p", {}, taskLink(task.id, task.title), " ", badge(task.status), " ", h("span.id", {}, task.commit?.slice(0, 8))))),
        sections.filter((child) => child.parent === section.section).map(branch)));
    const among = (/** @type {string[]} */ ...states) => sections.filter((section) => states.includes(section.state)).length;
    const [names, drifted] = [new Set(sections.map((section) => section.section)), among("stale", "needs_fix")];
    return [
      stats([[among("verified"), "verified"], [among("unverified"), "unverified"], [drifted, "stale or in need of a fix"], [uncovered.length, "with no link"]]),
      card("From spec to commit", [h("ul.tree", {}, sections.filter((section) => !names.has(section.parent ?? "")).map(branch))],
        h("div.buttons", {}, drifted > 0 && button("File tasks for the drift", () => act({ action: "file_drift" })), linkButton())),
      card("Not linked", uncovered.slice(0, 100).map((name) => h("div.row", {}, name, linkButton(name)))),
    ];
  },
};
