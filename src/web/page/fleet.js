// The fleet: each host with its memory and its servers, lint's findings, and what an apply would change.

import { ask } from "./ask.js";
import { memoryBars } from "./bars.js";
import { age, count, fileName, size, speed } from "./format.js";
import { badge, empty, findingList, prose, trouble, whenKnown } from "./parts.js";
import { link } from "./route.js";
import { html, nothing } from "./vendor/lit-html.js";

/** @import { Answer } from "./ask.js" */
/** @import { MemoryBar, Overview, Plan, Profile, ServerStatus, Status } from "./reports.js" */

/**
 * @param {Overview} overview
 * @param {string} version Of the fleet's files.
 */
export function fleetView(overview, version) {
  const { hosts, profiles, findings, skipped } = overview;
  /** @type {Answer<Plan>} */
  const plan = ask("plan", "plan", { version }, 30);
  return html`<h1>${overview.name} <span class="dim">${count(profiles.length, "server")} on ${count(hosts.length, "host")}</span></h1>
    <div class="columns">
      <div class="stack">
        ${hosts.length ? hosts.map((host) => hostPanel(host, overview)) : empty("`fleet.yaml` has no hosts that can be read.")}
      </div>
      <div class="stack">
        <section class="panel" aria-label="What an apply would change">
          <h2>An apply would change</h2>
          ${whenKnown(plan, "Comparing the files with the hosts…", planList)}
        </section>
        <section class="panel" aria-label="Lint">
          <h2>Lint</h2>
          ${findings.length ? findingList(findings, true) : empty("No findings.")}
          ${skipped.length ? empty(`${count(skipped.length, "check")} could not run; \`fleet lint\` says why.`) : nothing}
        </section>
      </div>
    </div>`;
}

/**
 * @param {Overview["hosts"][0]} host
 * @param {Overview} overview
 */
function hostPanel(host, overview) {
  /** @type {Answer<Status>} */
  const answer = host.enabled ? ask(`status ${host.name}`, "status", { host: host.name }, 2) : { isStale: false };
  const status = answer.error === undefined ? answer.data : undefined;
  const live = status?.hosts[0]?.reachable ? status : undefined;
  const profiles = overview.profiles.filter((profile) => profile.host === host.name);
  const names = [...new Set([...profiles, ...(live?.instances ?? [])].map(({ name }) => name))];
  const stateOf = (/** @type {string} */ name) => live?.instances.find((server) => server.name === name);
  const measure = (/** @type {MemoryBar} */ { card }) => ({
    total: live?.gpus.find(({ gpu }) => gpu === card)?.used_mib,
    of: (/** @type {string} */ name) =>
      (card === null ? stateOf(name)?.ram : stateOf(name)?.devices.find(({ gpu }) => gpu === card))?.measured_mib,
  });
  const row = (/** @type {string} */ name) =>
    serverRow(
      host.name,
      name,
      profiles.find((profile) => profile.name === name),
      stateOf(name),
    );
  return html`<section class="panel" aria-label="Host ${host.name}">
    <div class="spread">
      <h2>${host.name}</h2>
      ${host.enabled ? hostState(status, answer.error) : badge("disabled")}
    </div>
    ${trouble(answer.error)} ${(status?.hosts[0]?.notes ?? []).map((note) => html`<p class="dim">${prose(note)}</p>`)}
    ${memoryBars(host.bars, names, measure)}
    ${names.length ? html`<ul class="servers">${names.map(row)}</ul>` : empty("It has no profiles.")}
    ${(live?.gateways ?? []).map(gatewayLine)} ${(live?.unmanaged ?? []).map(unmanagedLine)}
  </section>`;
}

/**
 * @param {Status | undefined} status
 * @param {string | undefined} error
 */
function hostState(status, error) {
  const host = status?.hosts[0];
  if (!host) return error === undefined ? html`<span class="dim waiting" role="status">asking…</span>` : nothing;
  if (!host.reachable) return badge("unreachable");
  return html`<span class="dim">${host.generation ? `generation ${host.generation}` : "nothing deployed"}</span>`;
}

/**
 * @param {string} host
 * @param {string} name
 * @param {Profile | undefined} profile
 * @param {ServerStatus | undefined} server
 */
function serverRow(host, name, profile, server) {
  const notes = [
    server?.url && server.note,
    server?.last_cause && `last ended: ${server.last_cause}`,
    server?.has_profile === false && "it has no profile here; `fleet apply` removes it",
    ...(server?.drift ?? []),
  ];
  const about = [
    profile?.model && fileName(profile.model),
    profile?.state === "on-demand" && "on demand",
    server?.build,
    server?.url,
  ];
  const isUp = server?.uptime_seconds != null;
  return html`<li>
    <div class="spread">
      <span><a href=${link(["server", host, name])}>${name}</a> ${server ? stateBadge(server) : nothing}</span>
      ${isUp ? load(server) : nothing}
    </div>
    <div class="dim small">${about.filter(Boolean).join(" · ")}</div>
    ${notes.map((note) => (note ? html`<div class="warn small">${prose(note)}</div>` : nothing))}
  </li>`;
}

/** @param {ServerStatus} server */
export function stateBadge(server) {
  return badge(server.state === "missing" && !server.url ? "not deployed" : server.state);
}

/**
 * On all of its cards, or in RAM if it has none.
 * @param {ServerStatus} server
 * @param {"measured_mib" | "estimated_mib"} figure
 */
export function memoryOf(server, figure) {
  const parts = (server.devices.length ? server.devices : [server.ram]).map((part) => part[figure]);
  return parts.every((mib) => mib !== null) ? size(parts.reduce((sum, mib) => sum + mib, 0)) : "–";
}

/** @param {ServerStatus} server */
function load(server) {
  return html`<span class="figures dim">
    <span><b>${server.busy_slots ?? "–"}/${server.slots}</b> busy</span>
    ${server.queued ? html`<b class="warn">${server.queued} queued</b>` : nothing}
    <span><b>${speed(server.tokens_per_second)}</b> tok/s</span>
    <span>${server.devices.length ? "VRAM" : "RAM"} <b>${memoryOf(server, "measured_mib")}</b></span>
    <span>up <b>${age(server.uptime_seconds)}</b></span>
  </span>`;
}

/** @param {Status["gateways"][0]} gateway */
function gatewayLine({ state, url, waiting, notes }) {
  const details = [url, waiting > 0 && `${count(waiting, "request")} waiting`, ...notes].filter(Boolean);
  return html`<p><b>Gateway</b> ${badge(state)} <span class="dim">${details.join(" · ")}</span></p>`;
}

/** @param {Status["unmanaged"][0]} server */
function unmanagedLine({ unit, pid, model, port, note }) {
  const what = `${unit ?? `Process ${pid}`}${model ? ` serves ${fileName(model)}` : ""}${port ? ` on port ${port}` : ""}`;
  return html`<p class="warn small">${what}, ${note}</p>`;
}

/** @param {Plan} plan */
function planList(plan) {
  /** @type {(tone: string, action: string, host: string, subject: string, details?: string[]) => unknown} */
  const item = (tone, action, host, subject, details = []) => html`<li>
    ${badge(action, tone)}
    <div>${prose(subject)} <span class="dim">on ${host}</span>${details.map((text) => html`<div class="dim small">${prose(text)}</div>`)}</div>
  </li>`;
  const tone = (/** @type {string} */ action) =>
    ({ create: "good", start: "good", remove: "bad", stop: "bad" })[action] ?? "warn";
  const memory = (/** @type {Plan["changes"][0]} */ { before, after }) =>
    before.vram_mib + after.vram_mib > 0
      ? `VRAM ${size(before.vram_mib)} → ${size(after.vram_mib)}`
      : `RAM ${size(before.ram_mib)} → ${size(after.ram_mib)}`;
  const items = [
    ...plan.obstacles.map((it) => item("bad", "error", it.host, it.message, [it.help])),
    ...plan.downloads.map((it) => item("good", "fetch", it.host, fileName(it.source), [size(it.bytes_left / 2 ** 20)])),
    ...plan.builds.map((it) => item("good", "get", it.host, it.build)),
    ...plan.secrets.map((it) => item("warn", "copy", it.host, it.file)),
    ...plan.gateways.map((it) => item(tone(it.action), it.action, it.host, "the gateway", it.reasons)),
    ...plan.notify.map((it) => item(tone(it.action), it.action, it.host, "notifications")),
    ...plan.changes.map((it) => item(tone(it.action), it.action, it.host, it.name, [memory(it), ...it.reasons])),
    ...plan.mends.map((it) => item("warn", "mend", it.host, it.message)),
    ...plan.warnings.map((it) => item("warn", "warning", it.host, it.message)),
  ];
  const errors = plan.findings.filter(({ severity }) => severity === "error");
  const unknown = `${count(plan.unreachable, "host")} could not be planned for.`;
  return html`${errors.length ? trouble(`It would be refused: ${errors.map(({ message }) => message).join("; ")}`) : nothing}
    ${items.length ? html`<ul class="labelled">${items}</ul>` : nothing}
    ${items.length + errors.length + plan.unreachable === 0 ? empty("Nothing. The hosts are as the files say.") : nothing}
    ${
      plan.messages.length
        ? html`<details><summary>${plan.unreachable ? unknown : count(plan.messages.length, "warning")}</summary>
          ${plan.messages.map((text) => html`<p class="dim small">${prose(text)}</p>`)}</details>`
        : nothing
    }`;
}
