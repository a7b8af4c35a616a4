import { buildTool } from "./toolbay/index.js";

export const greet = buildTool({
  name: "greet",
  description: "Greet someone by name.",
  inputSchema: { type: "object", properties: { name: { type: "string" } }, required: ["name"] },
  execute: ({ name }) => `Hello, ${name}!`,
});
