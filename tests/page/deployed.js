// The page on a fleet whose server `chat` runs on `den` and has clients. The argument is the fleet's folder.

import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { argument as folder, inBrowser, lookAt, url } from "./browser.js";

await inBrowser(async (page) => {
  const region = (name) => page.getByRole("region", { name, exact: true });

  await page.goto(url);
  await region("Host den").getByText("ready", { exact: true }).waitFor();
  await region("Host den")
    .getByText(/measured \d/)
    .waitFor();
  await region("Host den").getByText("last ended: crashed with SIGSEGV").waitFor();
  await page.getByText("The hosts are as the files say.").waitFor();
  appendFileSync(`${folder}/profiles/chat.yaml`, "\nctx_size: 1024\n");
  await region("What an apply would change").getByText("restart", { exact: true }).waitFor();
  await lookAt(page, "fleet");

  await page.getByRole("link", { name: "chat" }).press("Enter");
  await page.getByRole("button", { name: "15m" }).click();
  await page
    .getByRole("list", { name: "Why it is slow" })
    .getByText(/queued for its 1 slot/)
    .waitFor();
  await region("Events").getByText("crashed with SIGSEGV").waitFor();
  await region("History").getByText("gen 1").waitFor();
  await region("Log").getByText("tokens per second").first().waitFor({ state: "attached" });
  await region("the command line").getByText("--ctx-size 1024").waitFor();

  // The chart has its samples in blue, and the crash in red.
  await page.waitForFunction(() => {
    const canvas = document.querySelector("[aria-label^='Context in use'] canvas");
    if (!canvas?.width) return false;
    const pixels = new Uint32Array(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer);
    return [0xfff6823b, 0xff4444ef].every((colour) => pixels.includes(colour));
  });
  assert.equal(await page.locator("sample-chart canvas").count(), 6);
  await lookAt(page, "server");
});
