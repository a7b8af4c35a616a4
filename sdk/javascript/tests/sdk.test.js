import assert from "node:assert/strict";
import { test } from "node:test";

import { InvalidArguments, Output, buildTool, call, context, keyValue, log, progress } from "../toolbay/index.js";
import { connect } from "../toolbay/host.js";
import { fakeHost } from "../toolbay/testing.js";
import { describe, run } from "../toolbay/tools.js";

let count = 0;

/** Runs `execute` as a tool. Gives the world's `output` or its `failure`. */
async function outcome(execute) {
  const { name } = buildTool({ name: `tool${count++}`, execute });
  try {
    return await run(name, '{"a": 2}');
  } catch (failure) {
    return failure;
  }
}

const throwing = (value) => () => {
  throw value;
};

test("a definition has a manifest's keys, and only the flags that were set", () => {
  const inputSchema = { type: "object", required: ["id"] };
  const tool = buildTool({ name: "close", inputSchema, isDestructive: true, execute: ({ id }) => id });
  assert.deepEqual(
    JSON.parse(describe()).find(({ name }) => name === "close"),
    { name: "close", input_schema: inputSchema, destructive: true },
  );
  assert.deepEqual([tool.isDestructive, tool.isReadOnly, tool.isConcurrencySafe], [true, false, false]);
  assert.equal(tool.execute({ id: 7 }), 7);
});

test("a faulty declaration is refused", () => {
  const execute = () => 1;
  buildTool({ name: "taken", execute });
  assert.throws(() => buildTool({ name: "taken", execute }), /two tools are named taken/);
  assert.throws(() => buildTool({ execute }), /needs a name/);
  assert.throws(() => buildTool({ name: "a" }), /needs an execute function/);
  assert.throws(() => buildTool({ name: "a", execute, readOnly: true }), /no option readOnly/);
  assert.throws(() => buildTool({ name: "a", execute, requiresApproval: () => true }), /must be a value/);
});

test("a value, a promise and nothing all become JSON", async () => {
  assert.deepEqual(await outcome(({ a }) => a + 1), { data: "3", messages: [], media: [] });
  assert.equal((await outcome(async ({ a }) => [a])).data, "[2]");
  assert.equal((await outcome(() => {})).data, "null");
});

test("an Output carries messages and media", async () => {
  const extras = { messages: ["cut short"], media: [{ mimeType: "image/png", bytes: Uint8Array.of(1) }] };
  assert.deepEqual(await outcome(() => new Output(1, extras)), { data: "1", ...extras });
});

test("an exception fails with its bare message, and its trace goes to stderr", async (t) => {
  const stderr = t.mock.method(console, "error", () => {});
  const failed = { tag: "failed", val: "no such city" };
  assert.deepEqual(await outcome(throwing(new RangeError("no such city"))), failed);
  assert.match(stderr.mock.calls[0].arguments[0], /RangeError: no such city[^]*sdk\.test\.js/);
  assert.deepEqual(await outcome(() => Promise.reject(new Error("no such city"))), failed);
  assert.deepEqual(await outcome(throwing("no such city")), failed);
  assert.match((await outcome(async () => 1n)).val, /BigInt/);
  assert.match((await outcome(() => new Output(1, { media: [{ bytes: "a" }] }))).val, /media needs/);
});

test("InvalidArguments blames the caller", async () => {
  const failure = await outcome(throwing(new InvalidArguments("a must be odd")));
  assert.deepEqual(failure, { tag: "invalid-arguments", val: "a must be odd" });
});

test("config, logs, progress and calls reach the host", () => {
  const host = fakeHost({ config: { unit: "km" }, tools: { add: ({ a, b }) => a + b } });
  log(context().config.unit, "warn");
  progress(1, 2, "half");
  assert.deepEqual(host.logs, [{ level: "warn", message: "km" }]);
  assert.deepEqual(host.reports, [{ done: 1, total: 2, message: "half" }]);
  assert.equal(call("add", { a: 2, b: 3 }), 5);
  assert.throws(() => call("lose"), { name: "CallError", code: "TOOL_NOT_FOUND" });
});

test("without a host, reports are dropped and questions name the remedy", () => {
  connect(undefined);
  log("unheard");
  progress(1);
  assert.throws(context, /fakeHost/);
});

test("keys hold JSON values, and an update runs again after losing to another writer", () => {
  const { values } = fakeHost({ values: new Map([["list", ["a"]]]) });
  keyValue.set("count", 1);
  assert.equal(keyValue.increment("count", 2), 3);
  const updated = keyValue.update("list", (list) => {
    values.set("list", ["a", "rival"]);
    return [...list, "b"];
  });
  assert.deepEqual(updated, ["a", "rival", "b"]);
  assert.deepEqual(keyValue.keys(), ["count", "list"]);
  assert.throws(() => keyValue.set("list", undefined), /no JSON form/);
  assert.throws(() => keyValue.update("list", async () => 1), /not async/);
});
