// The calls that wait for a yes.

import { path, send } from "./api.js";
import { h, patch } from "./dom.js";
import { fromNow, revealedJson } from "./format.js";
import { act, block, empty, heading, lacks, toast, toolLink } from "./parts.js";
import { may, state } from "./store.js";

export function approvalsView() {
  const list = h("div.stack");
  function update() {
    const none = empty(
      "Nothing is waiting",
      h("p", "A call that needs approval waits here when its client cannot ask a person."),
    );
    if (state.approvals.length > 0) patch(list, state.approvals.map(approvalCard));
    else patch(list, h("div.card", may("approve") ? none : lacks("approve")));
  }
  const lead = "A yes lets the caller run that exact call once, when it tries again.";
  return { title: "Approvals", element: h("div.stack", heading("Approvals", lead), list), update };
}

function approvalCard({ id, tool, principal, arguments: values, requestedAt, expiresAt }) {
  const decide = (approve) => () =>
    act(async () => {
      await send("POST", path`v1/approvals/${id}`, { approve });
      toast(`${approve ? "Approved" : "Denied"}: \`${tool}\` for \`${principal}\``);
    });
  // By its key, a button never comes to stand for another call.
  return h(
    "article.card.approval",
    { "data-key": id },
    h("h2", h("strong", principal), " wants to call ", toolLink(tool)),
    block(revealedJson(values)),
    h(
      "div.actions",
      h("button.primary", { onclick: decide(true) }, "Approve"),
      h("button", { onclick: decide(false) }, "Deny"),
      h("span.spacer"),
      h("span.muted", `Asked ${fromNow(requestedAt)}, expires ${fromNow(expiresAt)}`),
    ),
  );
}
