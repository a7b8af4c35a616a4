// The calls that wait for a yes.

import { path, send } from "./api.js";
import { h, patch } from "./dom.js";
import { fromNow, revealedJson } from "./format.js";
import { act, block, empty, heading, lacks, singleClick, toast, toolLink } from "./parts.js";
import { may, state } from "./store.js";

/** A call that has just appeared or moved takes no answer for this long, since a click then was aimed at another. */
const SETTLING_MS = 1000;

export function approvalsView() {
  const list = h("div.stack");
  /** For each call whose card is still settling, by its id: the timer that ends that. */
  const settling = new Map();

  function draw() {
    const none = empty(
      "Nothing is waiting",
      h("p", "A call that needs approval waits here when its client cannot ask a person."),
    );
    const cards = state.approvals.map((approval) => approvalCard(approval, !settling.has(approval.id)));
    patch(list, cards.length > 0 ? cards : h("div.card", may("approve") ? none : lacks("approve")));
  }

  /** Where each card is on the screen. A card also moves if the page gets shorter while it is scrolled to its end. */
  const places = () =>
    new Map([...list.querySelectorAll("article")].map((card) => [card.dataset.key, card.getBoundingClientRect().top]));

  function letSettle(id) {
    clearTimeout(settling.get(id));
    const timer = setTimeout(() => {
      settling.delete(id);
      draw();
    }, SETTLING_MS);
    settling.set(id, timer);
  }

  function update() {
    const before = places();
    draw();
    for (const [id, top] of places()) {
      if (before.get(id) !== top) letSettle(id);
    }
    draw();
  }

  const lead = "A yes lets the caller run that exact call once, when it tries again.";
  return { title: "Approvals", element: h("div.stack", heading("Approvals", lead), list), update };
}

function approvalCard({ id, tool, principal, arguments: values, requestedAt, expiresAt }, isSettled) {
  async function decide(approve) {
    // The card is about to go, and the focus must not pass to another call's button.
    document.querySelector("main").focus({ preventScroll: true });
    await send("POST", path`v1/approvals/${id}`, { approve });
    toast(`${approve ? "Approved" : "Denied"}: \`${tool}\` for \`${principal}\``);
  }
  const answer = (approve) => ({
    "aria-disabled": !isSettled && "true",
    onclick: singleClick(() => isSettled && act(() => decide(approve))),
  });
  // By its key, a button never comes to stand for another call.
  return h(
    "article.card.approval",
    { "data-key": id },
    h("h2", h("strong", principal), " wants to call ", toolLink(tool)),
    block(revealedJson(values)),
    h(
      "div.actions",
      h("button.primary", answer(true), "Approve"),
      h("button", answer(false), "Deny"),
      h("span.spacer"),
      h("span.muted", `Asked ${fromNow(requestedAt)}, expires ${fromNow(expiresAt)}`),
    ),
  );
}
