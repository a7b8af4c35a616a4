// TypeScript, and tracing a line of a stack back to the line that its author wrote.

import { native } from "../native.js";

/** For each TypeScript file, the `positions` that `stripTypes` gave, or their JSON until a stack needs them. */
const positionsByFile = new Map();

export const isTypeScript = (file) => /\.[cm]?ts$/.test(file);

export function definePositions(file, json) {
  positionsByFile.set(file, json);
}

function positionsOf(file) {
  const known = positionsByFile.get(file) ?? [];
  if (typeof known === "string") positionsByFile.set(file, JSON.parse(known));
  return positionsByFile.get(file) ?? known;
}

export function stripTypes(source, file) {
  const { code, positions } = native.stripTypes(source, file);
  positionsByFile.set(file, positions);
  return code;
}

// The vendored code that formats stacks calls this for each frame. Its lines and columns count from one.
Object.defineProperty(globalThis, "__wasm_rquickjs_remap_source_mapped_position", {
  value(fileName, line, column) {
    const positions = positionsOf(fileName);
    let nearest;
    for (let index = 0; index < positions.length && positions[index] < line; index += 4) {
      const isOnLine = positions[index] === line - 1;
      if (isOnLine && (nearest === undefined || positions[index + 1] < column)) nearest = index;
    }
    if (nearest === undefined) return undefined;
    return { fileName, lineNumber: positions[nearest + 2] + 1, columnNumber: positions[nearest + 3] + 1 };
  },
});
