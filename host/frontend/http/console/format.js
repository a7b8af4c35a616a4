// Numbers and times as people read them.

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const relative = new Intl.RelativeTimeFormat("en");

export const count = (number) => number.toLocaleString("en");

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });
}

export function duration(ms) {
  if (ms < 1) return `${threeDigits.format(ms * 1000)} µs`;
  return ms < 1000 ? `${threeDigits.format(ms)} ms` : `${threeDigits.format(ms / 1000)} s`;
}

/** The time of day, with the date unless it is today. */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? "" : `${date.toLocaleDateString("en", { month: "short", day: "numeric" })} `;
  return day + date.toLocaleTimeString("en", { hourCycle: "h23" });
}

export function fromNow(time) {
  const seconds = Math.round((new Date(time) - Date.now()) / 1000);
  if (Math.abs(seconds) < 60) return relative.format(seconds || -0, "second");
  if (Math.abs(seconds) < 7200) return relative.format(Math.round(seconds / 60), "minute");
  return relative.format(Math.round(seconds / 3600), "hour");
}

export const json = (value) => JSON.stringify(value, null, 2);

// Controls, characters that reorder or join text, other kinds of space, and those that fonts need not draw.
const INVISIBLE = /(?![\n ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

/** `text` with each invisible character written as an escape, so that whoever approves it sees all of it. */
export const revealed = (text) => text.replace(INVISIBLE, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);

export const revealedJson = (value) => revealed(json(value));

/** Whether two JSON values are the same, whatever the order of their keys. */
export function isSame(a, b) {
  const byKey = ([first], [second]) => (first < second ? -1 : 1);
  const sorted = (_, value) => (isObject(value) ? Object.fromEntries(Object.entries(value).sort(byKey)) : value);
  return JSON.stringify(a, sorted) === JSON.stringify(b, sorted);
}

/** A very large integer is an object too, but has no prototype. */
export const isObject = (value) => value != null && Object.getPrototypeOf(value) === Object.prototype;

/** A message of the host's, which starts in lower case, as a sentence. */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
