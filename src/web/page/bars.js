// A host's cards and RAM as bars. Colour tells the server, and shade the kind of memory.

import { size } from "./format.js";
import { html, nothing } from "./vendor/lit-html.js";

/** @import { MemoryBar } from "./reports.js" */

const KINDS = {
  card: ["weights", "KV and state", "compute", "driver and margin"],
  ram: ["resident", "KV and state", "mapped weights", "caches, at most"],
};
const COLOURS = 6;

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/**
 * @typedef {object} Measured What the host says now.
 * @property {number | null | undefined} total Of the card, by all programs.
 * @property {(server: string) => number | null | undefined} of
 */

/**
 * @param {MemoryBar[]} bars
 * @param {string[]} servers All of the host's, whose order gives their colours.
 * @param {(bar: MemoryBar) => Measured} [measure]
 */
export function memoryBars(bars, servers, measure) {
  const colour = (/** @type {string} */ server) => `colour-${Math.max(servers.indexOf(server), 0) % COLOURS}`;
  const kinds = (/** @type {string} */ title, /** @type {string[]} */ names) =>
    html`<div><b>${title}</b>${names.map((name, kind) => html`<span><i class="kind-${kind}"></i>${name}</span>`)}</div>`;
  return html`<div class="bars ${bars.length > 4 ? "many" : ""}">${bars.map((bar) => memoryBar(bar, colour, measure?.(bar)))}</div>
    <div class="legend kinds">
      ${bars.length > 1 ? kinds("Cards", KINDS.card) : nothing} ${kinds("RAM", KINDS.ram)}
    </div>`;
}

/**
 * @param {MemoryBar} bar
 * @param {(server: string) => string} colour
 * @param {Measured | undefined} measured
 */
function memoryBar(bar, colour, measured) {
  const names = bar.card === null ? KINDS.ram : KINDS.card;
  const estimated = bar.other_use_mib + sum(bar.shares.flatMap((share) => share.kinds_mib));
  const total = bar.total_mib ?? estimated;
  const width = (/** @type {number} */ mib) => `${(100 * mib) / Math.max(total, estimated, 1)}%`;
  const part = (/** @type {string} */ classes, /** @type {number} */ mib, /** @type {string} */ title) =>
    html`<i class=${classes} .style=${`width: ${width(mib)}`} title="${title}: ${size(mib)}"></i>`;
  const parts = bar.shares.flatMap(({ server, kinds_mib }) =>
    kinds_mib.map((mib, kind) => part(`${colour(server)} kind-${kind}`, mib, `${server}, ${names[kind]}`)),
  );
  const figure =
    bar.total_mib === null ? `${size(estimated)}, of an unknown total` : `${size(estimated)} of ${size(total)}`;
  const share = (/** @type {MemoryBar["shares"][0]} */ { server, kinds_mib }) => {
    const now = measured?.of(server);
    return html`<span><i class="${colour(server)} kind-0"></i>${server} <b>${size(sum(kinds_mib))}</b>
      ${now == null ? nothing : html`<span class="dim">measured ${size(now)}</span>`}</span>`;
  };
  const limit = `left: ${width(total - bar.headroom_mib)}`;
  return html`<div class="memory">
    <div class="spread">
      <span><b>${bar.card === null ? "RAM" : `Card ${bar.card}`}</b> ${bar.card === null ? "" : bar.name}</span>
      <span class="figures">${figure} ${verdict(bar)}</span>
    </div>
    <div class="bar" role="img" aria-label="${bar.name}: ${figure}">
      ${part("other", bar.other_use_mib, "other programs")}${parts}
      ${bar.total_mib === null ? nothing : html`<u class=${bar.short_mib ? "over" : ""} .style=${limit} title="The limit"></u>`}
    </div>
    ${measured?.total == null ? nothing : html`<div class="measured">${part("", measured.total, "in use now")}</div>`}
    <div class="legend">
      ${bar.shares.map(share)}
      ${bar.other_use_mib ? html`<span><i class="other"></i>other programs <b>${size(bar.other_use_mib)}</b></span>` : nothing}
      ${bar.headroom_mib && bar.short_mib ? html`<span class="dim">${size(bar.headroom_mib)} is to be left free</span>` : nothing}
      ${estimated > total && !bar.short_mib ? html`<span class="dim">weights beyond the RAM are read from disk, and caches cannot fill</span>` : nothing}
      ${measured?.total == null ? nothing : html`<span><i class="now"></i>in use now <b>${size(measured.total)}</b></span>`}
    </div>
  </div>`;
}

/** @param {MemoryBar} bar */
function verdict(bar) {
  if (bar.short_mib > 0) return html`<b class="bad">${size(bar.short_mib)} short</b>`;
  return bar.spare_mib === null ? nothing : html`<b class="good">${size(bar.spare_mib)} to spare</b>`;
}
