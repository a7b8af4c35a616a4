// Lists and calls tools with the official TypeScript client, which compiles each output schema.
// test_odd_schemas.py gives the set-up on stdin, and judges what this prints.
import { json } from "node:stream/consumers";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { server, calls } = await json(process.stdin);
const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport(server));

const { tools } = await client.listTools();
const results = [];
for (const call of calls) {
  results.push(await client.callTool(call).catch((error) => ({ thrown: error.message })));
}
await client.close();
console.log(JSON.stringify({ tools, results }));
