// Drives the dashboard as a user would. tests/binary/dashboard.rs sets the scene and checks the store afterwards.
const assert = require("node:assert");
const fs = require("node:fs");
const { chromium } = require("playwright-core");

const [url, executablePath] = process.argv.slice(2);

async function main(page) {
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("request", (request) => request.url().startsWith(url) || problems.push(`outside request: ${request.url()}`));
  const submit = async (label, text, verb) => {
    await page.locator("#form").getByLabel(label).fill(text);
    await page.locator("#form").getByRole("button", { name: verb }).click();
    await page.locator("#form").waitFor({ state: "hidden" });
  };
  await page.goto(url);

  await page.locator(".live").waitFor();
  await page.locator(".bar.running", { hasText: "t2" }).waitFor();
  await page.getByText("Which <b>currency</b>?").waitFor();
  await page.getByRole("button", { name: "Answer" }).click();
  await submit("Your answer", "Euros", "Answer");
  fs.writeFileSync(`${process.env.RIG}/go`, "");
  await page.getByRole("heading", { name: "3 tasks landed" }).waitFor();

  await page.locator(".row a.task", { hasText: "Show <img src=x> safely" }).click();
  await page.locator("#drawer .diff", { hasText: "+ok" }).waitFor();
  assert.equal(await page.locator("main img, dialog img").count(), 0);
  await page.locator("#drawer").getByRole("button", { name: "Reject" }).click();
  await submit("What was wrong", "Too loud", "Reject");
  await page.locator("#drawer").getByText("Too loud").first().waitFor();
  await page.keyboard.press("Escape");
  await page.waitForURL(/#night$/);

  await page.keyboard.press("n");
  await submit("What to do", "Typed by hand", "Add");
  await page.keyboard.press("2");
  await page.locator(".tile", { hasText: "Typed by hand" }).waitFor();
  await page.keyboard.press("3");
  await page.locator(".node.critical", { hasText: "t3" }).waitFor();

  await page.getByRole("link", { name: "Calendar" }).click();
  const starts = (id) => page.locator(`#bar-${id}`).getAttribute("data-start").then(Date.parse);
  await page.locator("#bar-t2").focus();
  await page.keyboard.press("ArrowRight");
  await page.waitForFunction(() => Date.parse(document.querySelector("#bar-t2").dataset.start) > Date.now() + 3e6);
  const [before, box] = [await starts("t3"), await page.locator("#bar-t2").boundingBox()];
  await page.mouse.move(box.x + 4, box.y + 5);
  await page.mouse.down();
  await page.mouse.move(box.x + 150, box.y + 5, { steps: 4 });
  await page.mouse.up();
  await page.waitForFunction((old) => Date.parse(document.querySelector("#bar-t3").dataset.start) > old + 6e5, before);
  assert((await starts("t3")) > (await starts("t2")));

  await page.getByRole("link", { name: "Knowledge" }).click();
  await page.locator(".card", { hasText: "Memories" }).getByRole("button", { name: "New" }).click();
  await submit("The rule or trap", "Mind the gap", "Save");
  await page.setViewportSize({ width: 375, height: 700 });
  for (const [view, text] of Object.entries({ night: "Timeline", board: "To do", graph: "Session 1", calendar: "each day", specs: "No spec", usage: "Each run" })) {
    await page.goto(`${url}#${view}`);
    await page.getByText(text).first().waitFor();
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= 375), `${view} is wider than a phone`);
  }
  assert.deepEqual(problems, []);
}

chromium.launch({ executablePath }).then(async (browser) => {
  try {
    await main(await browser.newPage());
  } finally {
    await browser.close();
  }
});
