// Signing in through the operator's provider, by the authorization code flow with PKCE.

import { get, send } from "./api.js";

const PENDING_KEY = `toolbay-sign-in:${location.pathname}`;

const ownAddress = () => location.origin + location.pathname;

const base64url = (bytes) =>
  btoa(String.fromCharCode(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");

const randomText = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

/** Sends the browser to the provider's sign-in page. */
export async function leaveForProvider() {
  if (!isSecureContext) throw new Error("signing in this way needs HTTPS: open the console at its `https://` address");
  const pending = { state: randomText(), codeVerifier: randomText(), place: location.hash };
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(pending.codeVerifier));
  const page = new URL((await get("v1/sign-in/page")).url);
  page.searchParams.set("redirect_uri", ownAddress());
  page.searchParams.set("state", pending.state);
  page.searchParams.set("code_challenge", base64url(new Uint8Array(digest)));
  sessionStorage.setItem(PENDING_KEY, JSON.stringify(pending));
  location.assign(page);
}

/** If the provider has just sent the browser back, gives the access token. The address is left without the code. */
export async function returnFromProvider() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return null;
  const pending = JSON.parse(sessionStorage.getItem(PENDING_KEY));
  sessionStorage.removeItem(PENDING_KEY);
  history.replaceState(null, "", ownAddress() + (pending?.place ?? ""));

  // Without this check, a link could sign its reader in as someone else.
  if (answer.get("state") !== pending?.state) throw new Error("that sign-in was not started in this tab: try again");
  if (!answer.has("code")) {
    throw new Error(`the provider did not sign you in: ${answer.get("error_description") ?? answer.get("error")}`);
  }
  const proof = { code: answer.get("code"), codeVerifier: pending.codeVerifier, redirectUri: ownAddress() };
  return (await send("POST", "v1/sign-in/token", proof)).token;
}
