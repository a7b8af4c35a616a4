// Sorting text and writing numbers as in English, which is the engine's one locale. The vendored `Intl` sorts by
// code point, and QuickJS's own methods take no notice of their options.

import { Intl } from "node/intl.js";

/** These sort before digits and letters, in this order. */
const PUNCTUATION = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";
/** With `numeric`, each run of digits is filled out to this length, so that it sorts by its value. */
const NUMBER_LENGTH = 32;

const compareKeys = (a, b) => (a < b ? -1 : Number(a > b));
const rank = (mark) => String.fromCharCode(PUNCTUATION.indexOf(mark));

/** Three keys, each of which decides only if those before it are equal: the letters, their accents, and their case. */
function sortKeys(value, { numeric, ignorePunctuation }) {
  let text = String(value).normalize("NFD");
  if (ignorePunctuation) text = text.replace(/[\p{P}\s]/gu, "");
  if (numeric) text = text.replace(/\d+/g, (digits) => digits.padStart(NUMBER_LENGTH, "0"));
  const bare = text.replace(/\p{M}/gu, "");
  return {
    base: bare.toLowerCase().replace(/[\t\n\r -/:-@[-`{-~]/g, rank),
    accent: text.toLowerCase(),
    case: bare.replace(/\P{Lu}/gu, "0").replace(/\p{Lu}/gu, "1"),
  };
}

const LEVELS = { base: ["base"], accent: ["base", "accent"], case: ["base", "case"], variant: ["base", "accent", "case"] };

function compare(a, b, options) {
  const [left, right] = [sortKeys(a, options), sortKeys(b, options)];
  const level = LEVELS[options.sensitivity ?? "variant"].find((each) => left[each] !== right[each]);
  return level ? compareKeys(left[level], right[level]) : 0;
}

// It is a getter, so that `list.sort(collator.compare)` works.
Object.defineProperty(Intl.Collator.prototype, "compare", {
  get() {
    const options = this.resolvedOptions();
    return (a, b) => compare(a, b, options);
  },
});

String.prototype.localeCompare = function localeCompare(other, _locales, options) {
  return compare(this, other, options ?? {});
};

Number.prototype.toLocaleString = function toLocaleString(locales, options) {
  return new Intl.NumberFormat(locales, options).format(Number(this));
};
