/** Appended to a new project's main.js: a tool that uses each part of the SDK. */

import * as sdk from "./toolbay/index.js";

sdk.buildTool({
  name: "probe",
  async execute({ action, url }) {
    if (action === "raise") throw new RangeError("no such city");
    if (action === "refuse") throw new sdk.InvalidArguments("the city must be a capital");
    if (action === "post") {
      const body = "é".repeat(50_000);
      const response = await fetch(url, { method: "POST", body });
      return [response.status, response.headers.get("x-length"), (await response.text()) === body];
    }
    if (action === "remember") {
      const { keyValue } = sdk;
      keyValue.set("gone", 1);
      keyValue.delete("gone");
      const list = keyValue.update("list", (items = []) => [...items, "ü"]);
      return [keyValue.increment("count", 2), list, keyValue.get("gone") ?? null, keyValue.keys()];
    }
    if (action === "hoard") sdk.keyValue.update("large", () => "x".repeat(2000));
    sdk.log("halfway there", "warn");
    sdk.progress(1, 2);
    const data = [sdk.context().config.unit, sdk.call("add", { a: 2, b: 3 })];
    const media = [{ mimeType: "image/png", bytes: Uint8Array.of(0, 255) }];
    return new sdk.Output(data, { messages: ["a remark"], media });
  },
});
