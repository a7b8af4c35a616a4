/// <reference path="./toolbay.d.ts" />
import { buildTool } from "toolbay";

buildTool({
  name: "{{name}}",
  description: "Greet someone by name.",
  inputSchema: { type: "object", properties: { name: { type: "string" } }, required: ["name"] },
  examples: [{ arguments: { name: "Ada" }, output: "Hello, Ada!" }],
  execute: ({ name }: { name: string }) => `Hello, ${name}!`,
});
