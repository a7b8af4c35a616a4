/**
 * The component's entry point: joins the project's main.js to the plugin world.
 *
 * jco runs this module once and snapshots the engine, so what is done at the top
 * level costs a call nothing.
 */

import * as host from "toolbay:tool/host@1.0.0";

// The order matters: this prepares the engine for the project's modules.
import { finishLoading } from "./loading.js";
import "../main.js";
import { connect } from "./host.js";
import { describe, run } from "./tools.js";
import { store } from "./wasi-store.js";

const description = describe();
if (description === "[]") throw new Error("main.js declares no tool: call buildTool in it");

finishLoading();
connect({ log: host.log, progress: host.progress, context: host.context, call: host.call, store });

export const tools = { describe: () => description, call: (tool, args) => run(tool, args) };
