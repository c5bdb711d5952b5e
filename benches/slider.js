// Prints the milliseconds from each move of a slider until the frame that shows its verdict.

import { inBrowser, argument as profile, url } from "../tests/page/browser.js";

await inBrowser(async (page) => {
  await page.goto(`${url}#/fit?profile=${profile}`);
  await page.locator(".map .fits").first().waitFor();
  const moveEach = async () => {
    const times = [];
    for (const slider of document.querySelectorAll("input[type=range]")) {
      for (let step = 0; step <= Math.min(slider.max, 9); step++) {
        if (slider.value === String(slider.max - step)) continue;
        const yaml = () => document.querySelector("[aria-label=YAML]").textContent;
        const [before, began] = [yaml(), performance.now()];
        slider.value = slider.max - step;
        slider.dispatchEvent(new Event("input"));
        do await new Promise(requestAnimationFrame);
        while (yaml() === before);
        times.push(performance.now() - began);
        await new Promise((done) => setTimeout(done, 50));
      }
    }
    return times;
  };
  console.log(JSON.stringify(await page.evaluate(moveEach)));
});
