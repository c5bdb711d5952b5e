// Asks fleet. A view calls `ask` as it is drawn, gets what is known so far, and is drawn again when there is more.

/**
 * @template T
 * @typedef {{data?: T, error?: string, isStale: boolean}} Answer
 */

/** @type {Map<string, {data?: unknown, error?: string, address?: string, at: number, isBusy: boolean}>} */
const slots = new Map();
const GONE = "fleet does not answer. If `fleet ui` was started again, open the new address that it printed.";

/**
 * A slot has one question under way at a time, and keeps its last answer until the next has come.
 * @param {string} name The slot's.
 * @param {string} route
 * @param {URLSearchParams | Record<string, string>} query
 * @param {number} seconds How often to ask again.
 * @returns {Answer<any>}
 */
export function ask(name, route, query = {}, seconds = Number.POSITIVE_INFINITY) {
  const slot = slots.get(name) ?? { at: 0, isBusy: false };
  slots.set(name, slot);
  const address = `api/${route}?${new URLSearchParams(query)}`;
  const pause = (slot.error === GONE ? Math.min(seconds, 2) : seconds) * 1000;
  if (!slot.isBusy && (slot.address !== address || (!document.hidden && Date.now() - slot.at >= pause))) {
    slot.isBusy = true;
    load(address).then(({ data, error }) => {
      Object.assign(slot, { data: data ?? slot.data, error, address, at: Date.now(), isBusy: false });
      dispatchEvent(new Event("redraw"));
    });
  }
  return { data: slot.data, error: slot.error, isStale: slot.address !== address || slot.error !== undefined };
}

/**
 * @param {string} address
 * @returns {Promise<{data?: unknown, error?: string}>}
 */
async function load(address) {
  try {
    const response = await fetch(address);
    if (response.status === 403) return { error: GONE };
    return response.ok ? { data: await response.json() } : { error: await response.text() };
  } catch {
    return { error: GONE };
  }
}
