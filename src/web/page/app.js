// Draws the view that the address names, and again whenever it or an answer changes.

import { ask } from "./ask.js";
import { fitView } from "./fit.js";
import { fleetView } from "./fleet.js";
import { empty, trouble, whenKnown } from "./parts.js";
import { currentRoute, link } from "./route.js";
import { serverView } from "./server.js";
import { html, render } from "./vendor/lit-html.js";

/** @import { Answer } from "./ask.js" */
/** @import { Overview } from "./reports.js" */

const THEMES = ["auto", "light", "dark"];
let theme = "auto";

function nextTheme() {
  theme = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length] ?? "auto";
  document.documentElement.dataset.theme = theme;
  draw();
}

/**
 * @param {Overview} overview
 * @param {string} version
 */
function view(overview, version) {
  const { path, query } = currentRoute();
  const [name, host, server] = path;
  document.title = `${server ?? (name === "fit" ? "What would fit" : overview.name)} · fleet`;
  if (name === undefined) return fleetView(overview, version);
  if (name === "fit") return fitView(overview, query, version);
  return name === "server" && host && server
    ? serverView(overview, host, server, query)
    : empty("There is no such view.");
}

function draw() {
  /** @type {Answer<string>} */
  const { data: version = "", error } = ask("version", "version", {}, 1);
  /** @type {Answer<Overview>} */
  const overview = version ? ask("overview", "overview", { version }) : { isStale: true };
  const isFit = currentRoute().path[0] === "fit";
  render(
    html`<header>
        <img src="icon.svg" alt="" width="22" height="22"><b>fleet</b>
        <nav>
          <a href=${link([])} aria-current=${isFit ? "false" : "page"}>Hosts</a>
          <a href=${link(["fit"])} aria-current=${isFit ? "page" : "false"}>What would fit</a>
        </nav>
        <button type="button" aria-label="Colours: ${theme}" @click=${nextTheme}>◐ ${theme}</button>
      </header>
      <main>${error ? trouble(error) : whenKnown(overview, "Reading the fleet…", (data) => view(data, version))}</main>`,
    document.body,
  );
}

addEventListener("redraw", draw);
addEventListener("hashchange", () => scrollTo(0, 0));
setInterval(draw, 500);
draw();
