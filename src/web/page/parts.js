// Small pieces that several views show. Every value goes through lit-html, which writes it as text.

import { html, nothing } from "./vendor/lit-html.js";

/** @import { Answer } from "./ask.js" */
/** @import { Finding } from "./reports.js" */

/** @type {Record<string, string>} */
const TONES = {
  ready: "good",
  loading: "warn",
  sleeping: "quiet",
  unloaded: "quiet",
  stopped: "quiet",
  disabled: "quiet",
  unreachable: "quiet",
  "not deployed": "quiet",
  note: "quiet",
  warning: "warn",
};

/**
 * @param {string} word A state or a severity.
 * @param {string} tone
 */
export function badge(word, tone = TONES[word] ?? "bad") {
  return html`<span class="badge ${tone}">${word}</span>`;
}

/**
 * A message of fleet's, whose backquotes mark code.
 * @param {string} text
 */
export function prose(text) {
  return text.split("`").map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));
}

/** @param {string} text */
export function empty(text) {
  return html`<p class="empty">${prose(text)}</p>`;
}

/** @param {string | undefined} text */
export function trouble(text) {
  return text === undefined ? nothing : html`<p class="trouble" role="alert">${prose(text)}</p>`;
}

/**
 * An answer that has gone out of date stays in view, dimmed, under the reason.
 * @template T
 * @param {Answer<T>} answer
 * @param {string} awaited What to say until the first has come.
 * @param {(data: T) => unknown} draw
 */
export function whenKnown({ data, error }, awaited, draw) {
  const waiting = error === undefined ? html`<p class="empty waiting" role="status">${awaited}</p>` : nothing;
  return html`${trouble(error)}
    <div class="stack ${error === undefined ? "" : "stale"}">${data === undefined ? waiting : draw(data)}</div>`;
}

/**
 * @param {Finding[]} findings
 * @param {boolean} hasPlaces Whether they are about the files as they are.
 */
export function findingList(findings, hasPlaces) {
  const item = (/** @type {Finding} */ finding) => html`<li>
    ${badge(finding.severity)}
    <div>
      ${prose(finding.message)}
      <div class="dim">${prose(finding.help)}</div>
      <div class="dim small">${finding.rule}${hasPlaces ? ` · ${finding.file}:${finding.line}` : ""}</div>
    </div>
  </li>`;
  return html`<ul class="labelled findings">${findings.map(item)}</ul>`;
}

/**
 * @param {string} text
 * @param {string} label
 */
export function copyable(text, label) {
  const copy = async (/** @type {Event} */ { currentTarget: button }) => {
    const copied = await navigator.clipboard.writeText(text).then(
      () => "Copied",
      () => "Select it to copy",
    );
    if (!(button instanceof HTMLElement)) return;
    button.dataset.said = copied;
    setTimeout(() => delete button.dataset.said, 1500);
  };
  return html`<div class="copyable">
    <pre tabindex="0" role="region" aria-label=${label}>${text}</pre>
    <button type="button" aria-label="Copy ${label}" @click=${copy}><span>Copy</span></button>
  </div>`;
}
