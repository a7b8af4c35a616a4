// Signing in, the bar at the top, and choosing the view from the address.

import { activityView } from "./activity.js";
import { Refusal, token } from "./api.js";
import { approvalsView } from "./approvals.js";
import { h, patch } from "./dom.js";
import { clock } from "./format.js";
import { logView } from "./log.js";
import { returnFromProvider } from "./oidc.js";
import { toast } from "./parts.js";
import { pluginView } from "./plugin.js";
import { pluginsView } from "./plugins.js";
import { problemCount, problemsView } from "./problems.js";
import { forgetDrafts } from "./run.js";
import { signInView } from "./sign-in.js";
import { follow, forget, may, refresh, state } from "./store.js";
import { toolView } from "./tool.js";
import { toolsView } from "./tools.js";

// A view is made from the rest of the address and its query. It gives its `title`, its `element`, and
// `update(changed)`, which is called after each poll.
const PLACES = [
  { name: "tools", label: "Tools", view: (tool) => (tool ? toolView(tool) : toolsView()) },
  { name: "activity", label: "Activity", view: activityView, needs: "audit" },
  { name: "plugins", label: "Plugins", view: (plugin) => (plugin ? pluginView(plugin) : pluginsView()), needs: "audit" },
  { name: "approvals", label: "Approvals", view: approvalsView, needs: "approve", count: () => state.approvals.length },
  { name: "problems", label: "Problems", view: problemsView, count: problemCount },
  { name: "log", label: "Log", view: logView, needs: "audit" },
];

const main = document.querySelector("main");
let place = null;
let view = null;
let isSignedOut = false;
let isReachable = true;
let lastUpdate = Date.now();

function show(newView) {
  view = newView;
  document.title = `${view.title} · Toolbay`;
  main.replaceChildren(view.element);
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  drawBar();
}

async function showPlace() {
  const [address, query] = location.hash.split("?");
  const [, name, subject] = address.split("/");
  place = PLACES.find((known) => known.name === name) ?? PLACES[0];
  show(place.view(subject, new URLSearchParams(query)));
  await view.update({ catalogue: true, activity: true });
}

function drawBar() {
  const link = (known) =>
    h(
      "a",
      { href: `#/${known.name}`, "aria-current": known === place && "page" },
      known.label,
      known.count?.() > 0 && h("span.count", known.count()),
    );
  const open = PLACES.filter((known) => state.me && (!known.needs || may(known.needs)));
  patch(document.querySelector("nav"), open.map(link));
  patch(
    document.querySelector(".session"),
    !isSignedOut && (isReachable ? h("span.live", "Live") : h("span.live.lost", `No answer since ${clock(lastUpdate)}`)),
    state.me && h("span.who", state.me.person ?? state.me.name),
    state.me && h("button.small", { onclick: leave }, token.get() ? "Sign out" : "Sign in"),
  );
}

/** Signs out on purpose. After a token that has merely expired, what was typed is still there. */
function leave() {
  forgetDrafts();
  signOut();
}

function signIn(value) {
  token.set(value);
  forget();
  [place, isSignedOut] = [null, false];
  refresh();
}

function signOut(complaint) {
  token.clear();
  forget();
  [place, isSignedOut] = [null, true];
  show(signInView(signIn, complaint));
}

/** Takes the token out of a console link, so that it stays out of the address bar and the history. */
function takeLinkedToken() {
  const linked = new URLSearchParams(location.hash.slice(1)).get("token");
  if (linked) history.replaceState(null, "", "#/");
  return linked;
}

function onError(error) {
  if (isSignedOut) return;
  if (error.status === 401) return signOut(token.get() && error.message);
  if (!(error instanceof Refusal)) return reportError(error);
  if (isReachable) toast(error.message);
  onSilence();
}

function onSilence() {
  isReachable = false;
  drawBar();
}

async function onUpdate(changed) {
  if (isSignedOut) return forget();
  isReachable = true;
  lastUpdate = Date.now();
  drawBar();
  await (place ? view.update(changed) : showPlace());
}

addEventListener("hashchange", () => {
  const linked = takeLinkedToken();
  if (linked) signIn(linked);
  else if (state.me) showPlace().catch(onError);
});

addEventListener("keydown", (event) => {
  const search = main.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

try {
  const given = takeLinkedToken() ?? (await returnFromProvider());
  if (given) token.set(given);
} catch (error) {
  signOut(error.message);
}
follow({ onUpdate, onError, onSilence, isWanted: () => !isSignedOut });
