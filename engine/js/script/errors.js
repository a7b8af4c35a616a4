// Saying where in a script an error came from.

/** The name that the host gives the script's folder. */
const FOLDER = "/toolbay/script/";
const FRAME = /\/toolbay\/script\/(.+?:\d+(?::\d+)?)\)?$/gm;

/** The message of `error`, with its file and line. A place in the script's own code is preferred to a package's. */
export function explain(error) {
  const message = withCause(error).replaceAll(FOLDER, "");
  if (/^Could not find export .* in module '.*node_modules\//.test(message)) {
    return `${message}: if the package is CommonJS, import its default and take the name from that`;
  }
  const places = [...String(error.stack ?? "").matchAll(FRAME)].map(([, place]) => place);
  const place = places.find((each) => !each.includes("node_modules/")) ?? places[0];
  const hasPlace = /:\d+\)$/.test(message);
  return place && !hasPlace ? `${message} (${place})` : message;
}

/** `fetch` says only that it failed, and leaves the reason to its cause. */
function withCause(error) {
  const message = error.message || String(error);
  const cause = error.cause?.message;
  return typeof cause === "string" && !message.includes(cause) ? `${message}: ${cause}` : message;
}
