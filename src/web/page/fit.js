// What would fit: a profile, or any model on any cards, with its settings on sliders.

import { ask } from "./ask.js";
import { memoryBars } from "./bars.js";
import { fitMap } from "./fit-map.js";
import { count, setting, size, tokens } from "./format.js";
import { copyable, empty, findingList, prose, whenKnown } from "./parts.js";
import { changeQuery, link } from "./route.js";
import { html, nothing } from "./vendor/lit-html.js";

/** @import { Answer } from "./ask.js" */
/** @import { Dial, Exploration, Overview } from "./reports.js" */
/** @typedef {Event & {target: HTMLInputElement}} Input */

const FIRST_CARD = "RTX 3090";
const MOST_CARDS = 16;

/**
 * @param {Overview} overview
 * @param {URLSearchParams} query
 * @param {string} version Of the fleet's files.
 */
export function fitView(overview, query, version) {
  const profile = query.has("model") ? undefined : (query.get("profile") ?? overview.profiles[0]?.name);
  const [model, card] = [query.get("model") ?? "", query.get("card") ?? FIRST_CARD];
  const cards = Math.min(Math.max(Math.trunc(Number(query.get("cards"))) || 1, 1), MOST_CARDS);
  const machine = [["model", model], ["ram", query.get("ram") ?? ""], ...Array(cards).fill(["card", card])];
  const question = new URLSearchParams([
    ...(profile === undefined ? machine : [["profile", profile]]),
    ...query.getAll("set").map((pair) => ["set", pair]),
    ["version", version],
  ]);
  const start = (/** @type {Input} */ { target }) => {
    location.hash = link(["fit"], target.value ? { profile: target.value } : { model: overview.models[0] ?? "" });
  };
  /** @type {(name: string, label: string, value: unknown, hint: string, list?: string[]) => unknown} */
  const field = (name, label, value, hint, list = []) => {
    const change = (/** @type {Input} */ { target }) =>
      changeQuery((it) => {
        it.set("model", model);
        it.set(name, target.value.trim());
        // Another model has other layers, and other cards another split.
        for (const pair of it.getAll("set")) {
          if (name === "model" || pair.startsWith("tensor_split=")) it.delete("set", pair);
        }
      });
    return html`<label class=${name}>${label}
      <input list="list-${name}" .value=${value} placeholder=${hint} spellcheck="false" @change=${change}></label>
      <datalist id="list-${name}">${list.map((option) => html`<option value=${option}></option>`)}</datalist>`;
  };
  const fields = [
    field("model", "Model", model, "hf:OWNER/REPO:Q4_K_M, or a file here", overview.models),
    field("card", "Card", card, "a name or a size; empty for none", overview.cards),
    field("cards", "How many", cards, "1"),
    field("ram", "RAM", query.get("ram") ?? "", "64GiB"),
  ];
  const canAsk = profile !== undefined || model !== "";
  /** @type {Answer<Exploration>} */
  const answer = canAsk ? ask(`fit ${profile ?? model}`, "fit", question) : { isStale: false };
  const reset = () => changeQuery((it) => it.delete("set"));
  return html`<h1>What would fit</h1>
    <div class="panel start">
      <label>Start from <select @change=${start}>
        ${overview.profiles.map(({ name, host }) => html`<option value=${name} .selected=${name === profile}>${name}, on ${host}</option>`)}
        <option value="" .selected=${profile === undefined}>any model and card</option>
      </select></label>
      ${profile === undefined ? fields : nothing}
      <button type="button" ?disabled=${!query.has("set")} @click=${reset}>Reset the settings</button>
    </div>
    ${
      canAsk
        ? whenKnown(answer, "Reading the model's header…", (data) => explorer(data, question, query, profile))
        : empty("Name a model to begin. Only its header is read.")
    }`;
}

/**
 * @param {Exploration} found
 * @param {URLSearchParams} question
 * @param {URLSearchParams} query
 * @param {string | undefined} profile
 */
function explorer(found, question, query, profile) {
  const chosen = (/** @type {string} */ key) => query.getAll("set").find((pair) => pair.startsWith(`${key}=`));
  const dials = found.dials.map((dial) => ({
    ...dial,
    value: chosen(dial.key)?.slice(dial.key.length + 1) ?? dial.value,
  }));
  const choose = (/** @type {Record<string, string>} */ values) =>
    changeQuery((it) => {
      for (const [key, value] of Object.entries(values)) {
        it.delete("set", chosen(key) ?? "");
        if (value && value !== found.dials.find((dial) => dial.key === key)?.value) it.append("set", `${key}=${value}`);
      }
    });
  const servers = [...new Set([found.server, ...found.bars.flatMap((bar) => bar.shares.map(({ server }) => server))])];
  return html`<div class="columns sliders">
    <section class="panel" aria-label="Settings">${dials.map((dial) => slider(dial, choose))}</section>
    <div class="stack">
      <section class="panel" aria-label="The verdict">
        ${verdict(found)} ${memoryBars(found.bars, servers)}
        ${found.notes.map((note) => html`<p class="dim small">${prose(note)}</p>`)}
        ${found.findings.length ? findingList(found.findings, false) : nothing}
      </section>
      ${fitMap(question, query, dials, choose)}
      <section class="panel" aria-label="YAML">
        <h2>YAML <span class="dim">${profile === undefined ? "for a new profile" : `to change in ${profile}`}</span></h2>
        ${found.yaml.length ? copyable(`${found.yaml.join("\n")}\n`, "the YAML") : empty("Move a setting, and its line appears here.")}
      </section>
    </div>
  </div>`;
}

/**
 * @param {Dial} dial
 * @param {(values: Record<string, string>) => void} choose
 */
function slider({ key, label, values, value, locked }, choose) {
  const slide = (/** @type {Input} */ { target }) => choose({ [key]: values[Number(target.value)] ?? "" });
  const type = (/** @type {Input} */ { target }) => choose({ [key]: target.value.trim() });
  const place = values.includes(value) ? values.indexOf(value) : values.length >> 1;
  return html`<div class="dial">
    <div class="spread"><label for=${key}>${label}</label><b>${values.length ? setting(key, value) : nothing}</b></div>
    ${
      values.length
        ? html`<input id=${key} type="range" max=${values.length - 1} .value=${String(place)} aria-valuetext=${setting(key, value)} @input=${slide}>`
        : html`<input id=${key} .value=${value === "null" ? "" : value} placeholder="layers on each card, such as [10, 12, 11]" @change=${type}>`
    }
    <span class="dim small">${key}${locked ? ", which the profile locks" : ""}</span>
  </div>`;
}

/** @param {Exploration} found */
function verdict({ fits, bars, findings, slots, ctx_per_slot, confidence }) {
  const short = bars.filter((bar) => bar.short_mib > 0);
  const lacking = short.map(
    (bar) => `${bar.card === null ? "RAM" : `card ${bar.card}`} is ${size(bar.short_mib)} short`,
  );
  const isRefused = findings.some(({ severity }) => severity === "error");
  const words = fits ? `Fits${isRefused ? ", but lint refuses it" : ""}` : `Does not fit: ${lacking.join(", ")}`;
  return html`<div class="spread verdict" role="status">
    <h2 class=${fits && !isRefused ? "good" : "bad"}>${words}</h2>
    <span class="dim">${count(slots, "slot")} of ${tokens(ctx_per_slot)} tokens${confidence === "guessed" ? ", by a guessed estimate" : ""}</span>
  </div>`;
}
