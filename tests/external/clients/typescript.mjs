// Drives Toolbay with the official TypeScript client. test_mcp_clients.py gives the set-up on stdin.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { json } from "node:stream/consumers";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { era, server, listed, binary } = await json(process.stdin);
const hasSession = era < "2026";

const withoutAdd = Promise.withResolvers();
const client = new Client(
  { name: "test", version: "1" },
  {
    capabilities: { elicitation: { form: {} } },
    versionNegotiation: { mode: hasSession ? "legacy" : { pin: era } },
    listChanged: {
      tools: {
        onChanged(error, tools) {
          if (error) withoutAdd.reject(error);
          else if (!tools.some((tool) => tool.name === "add")) withoutAdd.resolve();
        },
      },
    },
  },
);

const questions = [];
const answers = ["accept", "decline"];
client.setRequestHandler("elicitation/create", ({ params }) => {
  questions.push(params.message);
  return { action: answers.shift() };
});
const logged = Promise.withResolvers();
client.setNotificationHandler("notifications/message", ({ params }) => logged.resolve(params));

await client.connect(
  server.url
    ? new StreamableHTTPClientTransport(new URL(server.url), {
        requestInit: { headers: { Authorization: `Bearer ${server.token}` } },
      })
    : new StdioClientTransport(server),
);
assert.equal(client.getNegotiatedProtocolVersion(), era);

const call = (name, args, options) => client.callTool({ name, arguments: args }, options);
const text = (result) => result.content[0].text;

const { tools } = await client.listTools();
assert.deepEqual(tools.map((tool) => tool.name).sort(), listed.sort());
assert.equal(tools.find((tool) => tool.name === "add").annotations.readOnlyHint, true);
assert.equal(text(await call("add", { a: 2, b: 3 })), "5");
assert.deepEqual((await call("counted", { value: 7 })).structuredContent, { result: 7 });
assert.match(text(await call("counted", { value: "seven" })), /^INVALID_OUTPUT: /);
await assert.rejects(call("missing", {}), { code: -32602 });
await assert.rejects(call("rich", { value: "x".repeat(9 << 20) }), /8MiB/);

const rich = await call("rich", { value: 1, mime_type: "audio/wav", content: "abc" });
assert.deepEqual(rich.content[1], { type: "audio", data: "YWJj", mimeType: "audio/wav" });

await client.callTool({
  name: "log",
  arguments: { message: "hello", level: "warn" },
  _meta: hasSession ? {} : { "io.modelcontextprotocol/logLevel": "info" },
});
assert.deepEqual(await logged.promise, { level: "warning", logger: "log", data: "hello" });

const found = await call("search_tools", { query: "repeating" });
assert.equal(found.structuredContent.tools[0].name, "parrot");
assert.equal(text(await call("call_tool", { name: "parrot", arguments: { x: 1 } })), '{"x":1}');

assert.deepEqual((await call("guarded", { id: 7 })).structuredContent, { id: 7 });
assert.match(text(await call("guarded", { id: 7 })), /^PERMISSION_DENIED: /);
assert.deepEqual(questions, Array(2).fill('Allow `guarded` to run?\n"id": 7'));

// The guest reports progress once it runs.
const impatience = new AbortController();
const onprogress = () => impatience.abort(new Error("enough"));
await assert.rejects(call("spin", {}, { signal: impatience.signal, onprogress }), /enough/);

execFileSync(binary, ["disable", "add"]);
await withoutAdd.promise;
await client.close();
