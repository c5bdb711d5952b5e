// All that the page shows is chosen by the part of its address after the `#`.

/** @typedef {{path: string[], query: URLSearchParams}} Route */

/** @type {string | undefined} */
let unwritten;
/** @type {number | undefined} */
let writing;
// Browsers limit how often an address may change, and a slider changes it at every step.
const WRITE_DELAY_MS = 120;

/** @returns {Route} */
export function currentRoute() {
  const [path = "", query = ""] = (unwritten ?? location.hash).slice(1).split("?");
  return { path: path.split("/").filter(Boolean), query: new URLSearchParams(query) };
}

/**
 * @param {string[]} path Names, which hold nothing that needs an escape.
 * @param {URLSearchParams | Record<string, string>} query
 */
export function link(path, query = {}) {
  const text = new URLSearchParams(query).toString();
  return `#/${path.join("/")}${text && `?${text}`}`;
}

/**
 * Changes the query in place, so that Back leaves the view and does not replay a slider.
 * @param {(query: URLSearchParams) => void} change
 */
export function changeQuery(change) {
  const { path, query } = currentRoute();
  change(query);
  unwritten = link(path, query);
  clearTimeout(writing);
  writing = setTimeout(() => {
    history.replaceState(null, "", unwritten);
    unwritten = undefined;
  }, WRITE_DELAY_MS);
  dispatchEvent(new Event("redraw"));
}

addEventListener("hashchange", () => {
  clearTimeout(writing);
  unwritten = undefined;
  dispatchEvent(new Event("redraw"));
});
