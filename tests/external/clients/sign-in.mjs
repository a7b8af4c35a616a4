// The official TypeScript client, given only a URL. It signs in as `name`, and calls `greet`.
import assert from "node:assert/strict";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [url, name] = process.argv.slice(2);
const redirectUrl = "http://127.0.0.1:9/callback";

// Does what a person and their browser would, and gives the address that the issuer sends them to.
async function signIn(address) {
  const cookies = new Map();
  let body;
  while (!address.startsWith(redirectUrl)) {
    const headers = { cookie: [...cookies.values()].join("; ") };
    const method = body ? "POST" : "GET";
    const response = await fetch(address, { method, body, headers, redirect: "manual" });
    for (const cookie of response.headers.getSetCookie()) {
      cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    }
    const page = await response.text();
    assert(response.status < 400, page);
    const prompt = page.match(/name="prompt" value="(\w+)"/)?.[1];
    body = prompt && new URLSearchParams({ prompt, login: name, password: "any" });
    address = new URL(response.headers.get("location") ?? address, address).href;
  }
  return new URL(address);
}

const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => (saved.verifier = verifier),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (discovery) => (saved.discovery = discovery),
  redirectToAuthorization: (address) => (saved.address = address),
};
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () =>
  new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });

const first = newTransport();
const refusal = await newClient()
  .connect(first)
  .catch((error) => error);
assert(saved.address, refusal);
await first.finishAuth((await signIn(saved.address.href)).searchParams);

const client = newClient();
await client.connect(newTransport());
const result = await client.callTool({ name: "greet", arguments: { name } });
console.log(result.content[0].text);
await client.close();
