// Loaded into the conformance suite, which has no option for a token. Only a principal who may
// approve is asked for input, so without one those scenarios could not run.
const plainFetch = globalThis.fetch;

globalThis.fetch = (url, options = {}) => {
  const headers = new Headers(options.headers);
  headers.set("Authorization", `Bearer ${process.env.CONFORMANCE_TOKEN}`);
  return plainFetch(url, { ...options, headers });
};
