// What the page's tests share. Each is run as: node SCRIPT CHROMIUM URL [ARGUMENT]
// With SCREENSHOTS naming a folder, they leave pictures there.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

export const [executablePath, url, argument] = process.argv.slice(2);

/** Fails on any error in the page, and on any request that leaves it. */
export async function inBrowser(test) {
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  const context = await browser.newContext({ viewport: { width: 1280, height: 860 } });
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  const page = await context.newPage();
  const faults = [];
  page.setDefaultTimeout(90_000);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => /Content Security/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  try {
    await test(page);
  } catch (error) {
    console.error(error, faults, await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
  }
  assert.deepEqual(faults, []);
}

/** In light and dark, and at a phone's width, where nothing may stick out. */
export async function lookAt(page, name) {
  for (const [colorScheme, width] of [
    ["dark", 1280],
    ["light", 375],
    ["light", 1280],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 860 });
    await page.waitForFunction(() => document.documentElement.scrollWidth <= innerWidth);
    if (process.env.SCREENSHOTS) {
      await page.waitForTimeout(700);
      await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${colorScheme}-${width}.png`, fullPage: true });
    }
  }
}
