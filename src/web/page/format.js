// Figures in words, as the command line has them.

/** @param {number} mib */
export function size(mib) {
  return Math.abs(mib) < 1024 ? `${Math.round(mib)} MiB` : `${(mib / 1024).toFixed(1)} GiB`;
}

/** @param {number | null | undefined} perSecond */
export function speed(perSecond) {
  return perSecond == null ? "–" : perSecond.toFixed(perSecond < 100 ? 1 : 0);
}

/** @param {number | null | undefined} share From 0 to 1. */
export function percent(share) {
  return share == null ? "–" : `${Math.round(share * 100)}%`;
}

/** @param {number} count */
export function tokens(count) {
  return count >= 1024 && count % 1024 === 0 ? `${count / 1024}k` : count.toLocaleString("en");
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number | null | undefined} seconds */
export function age(seconds) {
  if (seconds == null) return "–";
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "short", timeStyle: "medium", hourCycle: "h23" });

/**
 * In the reader's own zone, as the charts are.
 * @param {string} time RFC 3339.
 */
export function when(time) {
  return TIME.format(new Date(time));
}

/** @param {string} path */
export function fileName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * A setting's value, shortened if it is a count of tokens.
 * @param {string} key
 * @param {string} value
 */
export function setting(key, value) {
  if (value === "null") return "by free memory";
  return key.startsWith("ctx_") && Number.isInteger(Number(value)) ? tokens(Number(value)) : value;
}
