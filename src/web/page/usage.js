// Cost and quota over time: within one run, and from run to run.

import { card, count, dollars, empty, h, stats, timeAxis, when } from "./dom.js";
import { runPicker } from "./night.js";

/**
 * Step lines over a run's time.
 * @param {number} from @param {number} to @param {number} top @param {(value: number) => string} label
 * @param {Record<string, [number, number][]>} series By colour.
 */
function chart(from, to, top, label, series) {
  const { place, ticks } = timeAxis(from, to);
  const y = (/** @type {number} */ value) => 100 - (100 * value) / top;
  const lines = Object.entries(series).filter(([, points]) => points.length).map(([colour, points]) =>
    h(`path.${colour}`, { d: `M${place(points[0][0])} ${y(points[0][1])}${points.map(([time, value]) => `H${place(time)}V${y(value)}`).join("")}H100` }));
  return h("div.chart", {}, h("div.scale", {}, [top, top / 2, 0].map((value) => h("span", {}, label(value)))),
    h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, h("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }), lines), h("span"), ticks);
}

/** @type {View} */
export const usage = {
  name: "usage", label: "Usage", source: "usage",
  /** @param {{runs: {id: string, started: string, landed: number, cost_usd: number}[], night: Night | null}} data */
  render({ runs, night }) {
    if (!night) return empty("Nothing has been spent", "After a run, this shows its cost and the quota that it used.", "nightloop run");
    const { run, quota, cost_usd: cost, minutes } = night.report;
    const from = Date.parse(run.started);
    const to = from + minutes * 60000 + 1000;
    const costs = night.jobs.map((job) => [job.ended ? Date.parse(job.ended) : to, job.cost_usd]).sort((a, b) => a[0] - b[0]);
    let sum = cost - costs.reduce((total, [, amount]) => total + amount, 0);
    /** @type {[number, number][]} */
    const spent = [[from, 0]];
    for (const [time, amount] of costs) spent.push([time, (sum += amount)]);
    /** @param {"week" | "five_hour"} name @returns {[number, number][]} */
    const used = (name) => quota.filter((sample) => sample[name] !== null).map((sample) => [Date.parse(sample.at), Number(sample[name])]);
    const dearest = Math.max(0.01, ...runs.map((one) => one.cost_usd));
    const column = (/** @type {typeof runs[0]} */ one) => h("a", { href: `#usage?run=${one.id}`, title: `${when(one.started)}: ${count(one.landed, "task")}, ${dollars(one.cost_usd)}` },
      dollars(one.cost_usd), h(`i.${one.id === run.id ? "develop" : "waiting"}`, { style: `height:${(110 * one.cost_usd) / dearest}px` }), one.id);
    return [
      stats([[dollars(cost), `run ${run.id}, at list prices`], [night.landed ? dollars(cost / night.landed) : "–", "for each landed task"],
        [quota.length ? night.report.usage.split(" ")[0] : "–", "of the week's quota"], [dollars(runs.reduce((total, one) => total + one.cost_usd, 0)), `in ${count(runs.length, "run")}`]]),
      card("Cost", [chart(from, to, Math.max(0.02, cost), dollars, { develop: spent })], runPicker(night)),
      card("Quota", [quota.length ? chart(from, to, 1, (share) => `${100 * share}%`, { review: used("week"), test: used("five_hour") })
        : h("p.none", {}, "Claude Code reports quota only on a subscription.")],
      quota.length > 0 && h("div.legend", {}, h("span", {}, h("i.review"), "week"), h("span", {}, h("i.test"), "five hours"))),
      card("Each run", [h("div.scroll", {}, h("div.columns", {}, [...runs].reverse().map(column)))]),
    ];
  },
};
