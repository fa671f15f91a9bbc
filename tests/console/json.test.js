import assert from "node:assert/strict";
import { scenario } from "./support/browser.js";

scenario("JSON comes back with every digit, up to the largest input", async ({ open }) => {
  const page = await open();
  const changed = await page.evaluate(async () => {
    const { parse, stringify } = await import("./lib/json.js");
    const texts = [
      "9007199254740993",
      "[-9007199254740993,0.10000000000000000001,1e400,-1E-400,12345678.123456789,7,0.5]",
      String.raw`{"9007199254740993x":"9007199254740993","a\\":9007199254740993,"b\"9007199254740993":null}`,
      '{"__proto__":{"id":18446744073709551617}}',
      `["${String.raw`\"`.repeat(4 << 20)}",9007199254740993]`,
    ];
    return texts.filter((text) => stringify(parse(text)) !== text).map((text) => text.slice(0, 100));
  });
  assert.deepEqual(changed, []);
});
