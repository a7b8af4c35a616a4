// The sign-in page, which offers the ways that this server has.

import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { sentence } from "./format.js";
import { leaveForProvider } from "./oidc.js";
import { prose } from "./parts.js";

export function signInView(signIn, firstComplaint) {
  const ways = h("div.stack");
  const complaint = h("p.complaint", { role: "alert" });
  const complain = (message) => patch(complaint, prose(sentence(message)));
  if (firstComplaint) complain(firstComplaint);

  function tokenForm(help, isOnlyWay) {
    const input = h("input", { id: "token", type: "password", required: true, autocomplete: "off", pattern: "[ -~]+" });
    function onsubmit(event) {
      event.preventDefault();
      signIn(input.value.trim());
    }
    return h(
      "form.stack.tight",
      { onsubmit },
      h("p.muted", prose(help)),
      h("div.field", h("label", { for: "token" }, "Token"), input),
      h(isOnlyWay ? "button.primary" : "button", "Sign in"),
    );
  }

  function offer({ operatorLink, tokens, issuer }) {
    const onclick = () => leaveForProvider().catch((error) => complain(error.message));
    let help = "Give an access token from your sign-in provider, or ask the operator for a way in.";
    if (operatorLink) help = "Open the link that `toolbay serve --http` printed, or give the token at its end.";
    else if (tokens) help = `${issuer ? "Or give" : "Give"} the token that this server’s operator gave you.`;
    patch(
      ways,
      issuer && h("button.primary", { onclick }, `Sign in at ${new URL(issuer).host}`),
      (tokens || !issuer) && tokenForm(help, !issuer),
    );
    ways.querySelector("button, input").focus();
  }

  get("v1/sign-in").then(offer, (error) => complain(`${error.message} Load the page again.`));
  return { title: "Sign in", element: h("div.card.sign-in", h("h1", "Sign in"), ways, complaint), update() {} };
}
