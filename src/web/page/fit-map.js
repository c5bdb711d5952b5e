// The edge of what fits, over two settings.

import { ask } from "./ask.js";
import { setting, size } from "./format.js";
import { whenKnown } from "./parts.js";
import { changeQuery } from "./route.js";
import { html } from "./vendor/lit-html.js";

/** @import { Answer } from "./ask.js" */
/** @import { Dial, FitMap } from "./reports.js" */

/** @type {Record<string, [number, number]>} */
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/**
 * @param {URLSearchParams} question What the sliders ask.
 * @param {URLSearchParams} query The page's.
 * @param {Dial[]} dials Each with the value that it has now.
 * @param {(values: Record<string, string>) => void} choose
 */
export function fitMap(question, query, dials, choose) {
  const sides = dials.filter((dial) => dial.values.length > 1);
  const named = (/** @type {string | null} */ key) => sides.find((dial) => dial.key === key);
  const across = named(query.get("across")) ?? sides[0];
  const others = [query.get("down"), "n_cpu_moe", "parallel"].map(named);
  const down = [...others, ...sides].find((dial) => dial && dial !== across);
  if (!across || !down) return "";
  const isSide = (/** @type {string} */ pair) => [across, down].some(({ key }) => pair.startsWith(`${key}=`));
  const fixed = [...question].filter(([name, value]) => name !== "set" || !isSide(value));
  const start = question.get("profile") ?? question.get("model");
  const asked = new URLSearchParams([...fixed, ["across", across.key], ["down", down.key]]);
  /** @type {Answer<FitMap>} */
  const map = ask(`map ${start} ${across.key} ${down.key}`, "fit", asked);
  const side = (/** @type {string} */ name, /** @type {Dial} */ chosen) => {
    const pick = (/** @type {Event & {target: HTMLSelectElement}} */ { target }) =>
      changeQuery((it) => it.set(name, target.value));
    return html`<label>${name} <select @change=${pick}>
      ${sides.map((dial) => html`<option value=${dial.key} .selected=${dial === chosen}>${dial.label}</option>`)}
    </select></label>`;
  };
  return html`<section class="panel" aria-label="The edge of what fits">
    <div class="spread"><h2>The edge of what fits</h2><div class="figures">${side("across", across)}${side("down", down)}</div></div>
    <div class=${map.isStale ? "stale" : ""}>${whenKnown(map, "Working it out…", (data) => table(data, across, down, choose))}</div>
    <p class="dim small">GiB to spare, or short, where memory is tightest. Choose a cell to take its settings.</p>
  </section>`;
}

/**
 * @param {FitMap} map
 * @param {Dial} across
 * @param {Dial} down
 * @param {(values: Record<string, string>) => void} choose
 */
function table(map, across, down, choose) {
  const nearest = (/** @type {Dial} */ dial, /** @type {string[]} */ steps) => {
    const distances = steps.map((step) => Math.abs(dial.values.indexOf(step) - dial.values.indexOf(dial.value)));
    return distances.indexOf(Math.min(...distances));
  };
  const [atRow, atColumn] = [nearest(down, map.down), nearest(across, map.across)];
  /** @type {(spare: number | null, row: number, column: number) => unknown} */
  const cell = (spare, row, column) => {
    const [x = "", y = ""] = [map.across[column], map.down[row]];
    const verdict = spare === null ? "no estimate" : `${size(Math.abs(spare))} ${spare < 0 ? "short" : "to spare"}`;
    const label = `${across.key} ${x}, ${down.key} ${y}: ${verdict}`;
    const isHere = row === atRow && column === atColumn;
    return html`<td><button type="button" class=${spare === null ? "" : spare < 0 ? "short" : "fits"} tabindex=${isHere ? 0 : -1}
      aria-current=${isHere} aria-label=${label} title=${label} @click=${() => choose({ [across.key]: x, [down.key]: y })}
      >${spare === null ? "?" : (spare / 1024).toFixed(Math.abs(spare) < 10240 ? 1 : 0)}</button></td>`;
  };
  const line = (/** @type {(number | null)[]} */ cells, /** @type {number} */ row) =>
    html`<tr><th scope="row">${setting(down.key, map.down[row] ?? "")}</th>${cells.map((spare, column) => cell(spare, row, column))}</tr>`;
  return html`<div class="map"><table @keydown=${moveFocus}>
    <thead><tr><td></td>${map.across.map((value) => html`<th scope="col">${setting(across.key, value)}</th>`)}</tr></thead>
    <tbody>${map.spare_mib.map(line)}</tbody>
  </table></div>`;
}

/** @param {KeyboardEvent & {target: HTMLElement, currentTarget: HTMLTableElement}} event */
function moveFocus(event) {
  const [cell, row, step] = [event.target.closest("td"), event.target.closest("tr"), ARROWS[event.key]];
  if (!cell || !row || !step) return;
  event.preventDefault();
  event.currentTarget.rows[row.rowIndex + step[0]]?.cells[cell.cellIndex + step[1]]?.querySelector("button")?.focus();
}
