// Asking for a token.

import { h } from "./dom.js";

export function signInView(signIn, complaint) {
  const input = h("input", {
    id: "token",
    type: "password",
    required: true,
    autocomplete: "off",
    pattern: "[ -~]+",
  });
  function onsubmit(event) {
    event.preventDefault();
    signIn(input.value.trim());
  }
  const element = h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", "Sign in"),
    h("p.muted", "Open the link that ", h("code", "toolbay serve --http"), " printed, or give a principal’s token."),
    h("div.field", h("label", { for: "token" }, "Token"), input),
    complaint && h("p.complaint", { role: "alert" }, complaint),
    h("button.primary", "Sign in"),
  );
  return { title: "Sign in", element, focus: input, update() {} };
}
