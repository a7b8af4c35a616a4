// What needs the operator: files that do not load, and plugins that wait for a grant.

import { h, patch } from "./dom.js";
import { badge, empty, heading, obstacle, prose, toolLink } from "./parts.js";
import { may, state } from "./store.js";

/** The tools that wait for a grant, grouped by plugin. */
function waiting() {
  const tools = state.tools.filter((tool) => tool.status === "needs-grant");
  return [...Map.groupBy(tools, (tool) => tool.plugin).values()];
}

export const problemCount = () => state.problems.length + waiting().length;

export function problemsView() {
  const list = h("div.stack");
  function update(changed) {
    if (!changed.catalogue) return;
    const fine = may("audit")
      ? ["Every file loads, and no plugin waits for a grant."]
      : ["No plugin waits for a grant. Problems with files need the permission ", h("code", "tool:audit"), "."];
    if (problemCount() > 0) patch(list, state.problems.map(fileCard), waiting().map(grantCard));
    else patch(list, h("div.card", empty("No problems", h("p", fine))));
  }
  const lead = "Mend a file or run a command, and its entry goes by itself.";
  return { title: "Problems", element: h("div.stack", heading("Problems", lead), list), update };
}

const fileCard = ({ severity, file, line, message }) =>
  h(
    "article.card.problem",
    h(
      "h2",
      severity === "warning" ? badge("Warning", "warn") : badge("Error", "bad"),
      h("span.name", line ? `${file}:${line}` : file),
    ),
    h("p.message", prose(message)),
  );

const grantCard = (tools) =>
  h(
    "article.card.problem",
    h("h2", badge("Needs grant", "warn"), h("span.name", tools[0].plugin)),
    obstacle(tools[0]),
    h("p.links", h("span.muted", "Waiting:"), tools.map((tool) => toolLink(tool.name))),
  );
