// One server: its figures now, why it is slow, its samples and events, its log, its command line and its history.

import { ask } from "./ask.js";
import "./charts.js";
import { memoryOf, stateBadge } from "./fleet.js";
import { age, fileName, percent, size, speed, tokens, when } from "./format.js";
import { badge, copyable, empty, prose, trouble, whenKnown } from "./parts.js";
import { changeQuery, link } from "./route.js";
import { html, nothing } from "./vendor/lit-html.js";

/** @import { Answer } from "./ask.js" */
/** @import { Chart } from "./charts.js" */
/** @import { Overview, ServerStatus, Status, Story } from "./reports.js" */

const RANGES = { "15m": 900, "1h": 3600, "6h": 21600, "24h": 86400 };

/** @type {Chart[]} */
const CHARTS = [
  {
    title: "Requests",
    series: [
      { label: "busy slots", of: (point) => point.busy_slots },
      { label: "queued", of: (point) => point.queued },
    ],
    show: (value) => (Number.isInteger(value) ? String(value) : ""),
    isLevel: true,
  },
  { title: "Generation", series: [{ label: "tokens a second", of: (point) => point.tokens_per_second }], show: speed },
  { title: "Prefill", series: [{ label: "tokens a second", of: (point) => point.prefill_per_second }], show: speed },
  {
    title: "Context in use",
    series: [{ label: "tokens", of: (point) => point.context_tokens }],
    show: (value) => (Number.isInteger(value) ? tokens(value) : ""),
    isLevel: true,
  },
  {
    title: "Cache and draft",
    series: [
      { label: "reused", of: (point) => point.cache_reuse },
      { label: "draft accepted", of: (point) => point.draft_acceptance },
    ],
    show: percent,
  },
  {
    title: "Memory",
    series: [
      { label: "VRAM", of: (point) => point.vram_mib },
      { label: "RAM", of: (point) => point.ram_mib },
    ],
    show: size,
    isLevel: true,
  },
];

/**
 * @param {Overview} overview
 * @param {string} host
 * @param {string} name
 * @param {URLSearchParams} query
 */
export function serverView(overview, host, name, query) {
  const [range, seconds] = Object.entries(RANGES).find(([label]) => label === query.get("range")) ?? ["1h", 3600];
  /** @type {Answer<Status>} */
  const status = ask(`status ${host} ${name}`, "status", { host, name }, 2);
  /** @type {Answer<Story>} */
  const story = ask(`story ${host} ${name}`, "story", { host, name, seconds: String(seconds) }, 5);
  const server = status.data?.instances.find((row) => row.name === name);
  const profile = overview.profiles.find((it) => it.name === name && it.host === host);
  if (status.data && !server && !profile) return empty(`There is no server ${name} on ${host}.`);
  const choice = (/** @type {string} */ label) =>
    html`<button type="button" aria-pressed=${label === range} @click=${() => changeQuery((it) => it.set("range", label))}>${label}</button>`;
  const about = [profile?.model && fileName(profile.model), server?.build, server?.url];
  return html`<div class="spread">
      <h1>${name} <span class="dim">on ${host}</span> ${server ? stateBadge(server) : nothing}</h1>
      ${profile ? html`<a href=${link(["fit"], { profile: name })}>What else would fit?</a>` : nothing}
    </div>
    <p class="dim">${about.filter(Boolean).join(" · ")}</p>
    ${trouble(status.error === story.error ? undefined : status.error)}
    ${server && status.error === undefined ? figuresNow(server) : nothing}
    <div class="spread">
      <h2>Over time</h2>
      <div class="choices" role="group" aria-label="How far back">${Object.keys(RANGES).map(choice)}</div>
    </div>
    ${whenKnown(story, `Asking ${host}…`, overTime)}
    <section class="panel" aria-label="Command line">
      <h2>Command line <span class="dim">as its profile has it now</span></h2>
      ${profile?.command.length ? copyable(profile.command.join(" \\\n  "), "the command line") : empty("It has no profile that can be rendered.")}
    </section>`;
}

/** @param {ServerStatus} server */
function figuresNow(server) {
  const tiles = [
    ["Busy slots", `${server.busy_slots ?? "–"} of ${server.slots ?? "–"}`],
    ["Queued", server.queued ?? "–"],
    ["Generation", speed(server.tokens_per_second), "tokens a second"],
    ["Prefill", speed(server.prefill_per_second), "tokens a second"],
    [
      server.devices.length ? "VRAM" : "RAM",
      memoryOf(server, "measured_mib"),
      `estimate ${memoryOf(server, "estimated_mib")}`,
    ],
    ["Up", age(server.uptime_seconds), `restarts: ${server.restarts}`],
  ];
  const tile = (/** @type {unknown[]} */ [label, figure, detail]) =>
    html`<div class="panel"><dt>${label}</dt><dd><b>${figure}</b> <span class="dim small">${detail}</span></dd></div>`;
  const cause = (/** @type {{message: string, help: string}} */ { message, help }) =>
    html`<li>${badge("slow", "warn")}<div>${message}<div class="dim">${prose(help)}</div></div></li>`;
  return html`${[server.note, ...server.drift].map((note) => (note ? html`<p class="warn">${prose(note)}</p>` : nothing))}
    ${server.url ? html`<dl class="tiles">${tiles.map(tile)}</dl>` : nothing}
    ${server.slowness?.length ? html`<ul class="panel labelled" aria-label="Why it is slow">${server.slowness.map(cause)}</ul>` : nothing}`;
}

/** @param {Story} story */
function overTime(story) {
  const chart = (/** @type {Chart} */ chart) => html`<figure class="panel">
    <figcaption>${chart.title}</figcaption>
    <sample-chart role="img" aria-label="${chart.title} over time" .content=${{ chart, story }}></sample-chart>
  </figure>`;
  const event = (/** @type {Story["events"][0]} */ { kind, trouble, time, cause, lines }) => html`<li>
    ${badge(kind, trouble ? "bad" : "quiet")}
    <div><time class="dim">${when(time)}</time> ${prose(cause)}${lines.length ? html`<pre tabindex="0">${lines.join("\n")}</pre>` : nothing}</div>
  </li>`;
  const change = (/** @type {Story["history"][0]} */ entry) => html`<li>
    ${badge(`gen ${entry.generation}`, entry.current ? "good" : "quiet")}
    <div><time class="dim">${when(entry.time)}</time> ${entry.command} by ${entry.user}
      <div class="dim small">${[entry.changes.join(" "), entry.commit?.slice(0, 8), entry.run].filter(Boolean).join(" · ")}</div>
    </div>
  </li>`;
  const tone = (/** @type {number} */ priority) => (priority <= 3 ? "bad" : priority === 4 ? "warn" : "");
  const line = (/** @type {Story["log"][0]} */ { time, priority, text }) =>
    html`<div class="line ${tone(priority)}"><time class="dim">${when(time)}</time> ${text}</div>`;
  return html`${story.points.length ? html`<div class="charts">${CHARTS.map(chart)}</div>` : empty("No samples in this time. One is taken every 15 s while the server is loaded.")}
    <div class="columns even">
      <section class="panel" aria-label="Events">
        <h2>Events</h2>
        ${story.events.length ? html`<ul class="labelled scrolls" tabindex="0">${story.events.toReversed().map(event)}</ul>` : empty("None in this time.")}
      </section>
      <section class="panel" aria-label="History">
        <h2>History</h2>
        ${story.history.length ? html`<ul class="labelled scrolls" tabindex="0">${story.history.map(change)}</ul>` : empty("It has never been deployed here.")}
      </section>
    </div>
    <section class="panel" aria-label="Log">
      <h2>Log</h2>
      ${story.log.length ? html`<div class="log" tabindex="0"><div>${story.log.map(line)}</div></div>` : empty("It has logged nothing.")}
    </section>`;
}
