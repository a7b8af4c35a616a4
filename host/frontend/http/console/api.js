// Talking to the server. Paths are relative, so the console works under any prefix.

const TOKEN_KEY = `toolbay-token:${location.pathname}`;

/** A read that takes longer is given up, so that the next can be tried. */
const READ_TIMEOUT_MS = 15_000;

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  set: (value) => sessionStorage.setItem(TOKEN_KEY, value),
  clear: () => sessionStorage.removeItem(TOKEN_KEY),
};

/** A request that the server refused, or with status 0, never answered. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** As `JSON.parse`, but an integer too large for a double is written back with all its digits. */
export function parseJson(text) {
  const keepDigits = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value;
  return JSON.parse(text, /\d{16}/.test(text) ? keepDigits : undefined);
}

/** Sends a request, and gives the answer's JSON. A failed call is a result like any other. */
export async function send(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  const signal = method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : undefined;
  const unanswered = () => Promise.reject(new Refusal(0, "The server does not answer."));
  const response = await fetch(path, { method, headers, signal, body: JSON.stringify(body) }).catch(unanswered);
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const answer = isJson ? parseJson(await response.text().catch(unanswered)) : null;
  if (response.ok || answer?.toolCallId !== undefined) return answer;
  throw new Refusal(response.status, answer?.error?.message ?? `The server answered ${response.status}.`);
}

/** `base`, followed by those of `parameters` that have a value. */
export function withQuery(base, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return given.length > 0 ? `${base}?${new URLSearchParams(given)}` : base;
}

export const get = (path, parameters) => send("GET", withQuery(path, parameters));

/** A path in which each inserted value is one segment. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** Wraps `ask`, so that an answer which a later one has overtaken never reaches `use`. */
export function latest(ask, use) {
  let asked = 0;
  let used = 0;
  return async () => {
    const turn = ++asked;
    const answer = await ask();
    if (turn < used) return;
    used = turn;
    use(answer);
  };
}

/** Wraps `work` for use after each poll. It runs if it has been wanted since its last run, but not twice within `gapMs`. */
export function atMostEvery(gapMs, work) {
  let isWanted = true;
  let lastRun = -Infinity;
  return async (isWantedNow) => {
    isWanted ||= isWantedNow;
    if (!isWanted || performance.now() - lastRun < gapMs) return;
    await work();
    isWanted = false;
    lastRun = performance.now();
  };
}
