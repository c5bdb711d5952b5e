// The page on the sample fleet, whose hosts do not answer. The argument is its folder.

import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { argument as folder, inBrowser, lookAt, url } from "./browser.js";

const HOSTILE = "<img src=x onerror=alert(1)>";

await inBrowser(async (page) => {
  const region = (name) => page.getByRole("region", { name, exact: true });
  const verdict = (words) => page.getByRole("heading", { name: words, exact: true }).waitFor();

  await page.goto(url);
  await region("Host den").getByText("unreachable").waitFor();
  await region("Host den")
    .getByRole("img", { name: /RTX 3090: .* of / })
    .first()
    .waitFor();
  await page.getByText("3 hosts could not be planned for.").waitFor();
  await lookAt(page, "sample");

  // It follows the files by itself, and shows what they hold as text.
  appendFileSync(`${folder}/profiles/fork.yaml`, `\n"${HOSTILE}": 1\n`);
  await region("Lint").getByText(HOSTILE).waitFor();
  assert.equal(await page.locator("main img").count(), 0);

  // By keyboard alone, from a profile that just fits.
  await page.goto(`${url}#/fit?profile=moe`);
  await verdict("Fits");
  await page.getByLabel("Layers with experts in RAM").and(page.getByRole("slider")).focus();
  await page.keyboard.press("ArrowLeft");
  await verdict(/Does not fit: card 1 is .* short/);
  await region("the YAML").getByText("n_cpu_moe: 31").waitFor();
  await page.getByRole("button", { name: "Copy the YAML" }).press("Enter");
  await page.waitForFunction(async () => (await navigator.clipboard.readText()) === "n_cpu_moe: 31\n");
  await page.locator(".map .fits").first().waitFor();
  await lookAt(page, "fit");

  // Its state is in its address.
  await page.waitForURL(/n_cpu_moe/);
  await page.reload();
  await verdict(/Does not fit/);

  // The map's cells say what the verdict then says.
  await page.locator(".map [aria-current=true]").focus();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("ArrowLeft");
  assert.match(await page.locator(":focus").getAttribute("aria-label"), /to spare/);
  await page.keyboard.press("Enter");
  await verdict("Fits");
  await page.locator(".map .short").last().click();
  await verdict(/Does not fit/);

  await page.getByLabel("Start from").selectOption({ label: "any model and card" });
  const fill = (name, text) =>
    page
      .getByRole("combobox", { name, exact: true })
      .fill(text)
      .then(() => page.keyboard.press("Tab"));
  await fill("Model", "/srv/models/qwen35-9b-q6_k.gguf");
  await region("the YAML").getByText('model: "/srv/models/qwen35-9b-q6_k.gguf"').waitFor();
  await verdict("Fits");
  await fill("Card", "4GiB");
  await verdict(/Does not fit: card 0/);
  await fill("How many", "2");
  await page.getByRole("slider", { name: "Split" }).waitFor();
  await lookAt(page, "scratch");
  await fill("Card", "RTX 309O");
  await page
    .getByRole("alert")
    .getByText(/RTX 3090/)
    .first()
    .waitFor();

  await page.goto(`${url}#/server/den/small`);
  await region("the command line").getByText("--ctx-size 524288").waitFor();
  await page.getByRole("alert").getByText("No route to host").waitFor();
});
