import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { test } from "node:test";
import { readBlock } from "../src/block.js";
import { Snowlease } from "../src/index.mjs";
import { assertRising, never, problem, randomFrom, relay } from "./support.mjs";

const SENT = { monotonicMs: 0, wallMs: 0 };

/** @param {Record<string, unknown>} json */
function valuesOf(json) {
  const block = readBlock(json, /^\d+$/, SENT);
  return block && Array.from({ length: block.size }, () => block.take());
}

test("a block gives exactly the values of its runs", () => {
  const random = randomFrom(1);
  for (let round = 0; round < 500; round++) {
    const padding = random(2) ? { prefix: "SO", digits: random(22) } : undefined;
    const [runs, expected] = [[], /** @type {string[]} */ ([])];
    let next = 2n ** BigInt(random(63));
    for (let left = 1 + random(4); left > 0; left--) {
      const run = { first: String(next), count: 1 + random(20), stride: 1 + random(5000) };
      /** @type {object[]} */ (runs).push(run);
      for (let index = 0; index < run.count; index++, next += BigInt(run.stride)) {
        expected.push(padding ? `SO${String(next).padStart(padding.digits, "0")}` : String(next));
      }
    }
    assert.deepEqual(valuesOf({ validMs: 100, dated: false, runs, unknown: 1, ...padding }), expected);
  }
});

test("a damaged block is refused, or else has values that rise", () => {
  const random = randomFrom(2);
  const oddities = [undefined, null, -1, 0, 1, 1.5, 1e30, "", "7", "-7", "0x7", "x", true, [], {}, [null]];
  let refused = 0;
  for (let round = 0; round < 5000; round++) {
    const runs = ["5", "20"].map((first) => ({ first, count: 3, stride: 2 }));
    const json = { validMs: 100, dated: false, digits: 0, values: undefined, runs };
    const part = /** @type {Record<string, unknown>} */ ([json, ...runs][random(3)]);
    const names = Object.keys(part);
    part[String(names[random(names.length)])] = oddities[random(oddities.length)];
    const values = valuesOf(json);
    if (!values) refused++;
    else {
      assert.match(values.join(" "), /^\d+( \d+)*$/);
      assertRising(values);
    }
  }
  assert.ok(refused > 2500 && refused < 5000);
});

test("what no sidecar would send is refused at once, and quoted briefly", async (t) => {
  const answers = [
    { body: "OK" },
    { body: { ids: ["1"] } },
    { body: { id: 1, ids: [1, 2] } },
    { status: 404, body: "<p>".repeat(1000) },
    { status: 302, headers: { location: "/v1/id" }, body: "" },
    { status: 500, body: { code: "other" } },
    { body: JSON.stringify({ ids: ["1", "2"] }) + " ".repeat(16 * 1024 * 1024) },
  ];
  for (const answer of answers) {
    const other = await relay(t, () => answer);
    const ids = new Snowlease({ url: other.url });
    for (const call of [() => ids.nextValue("orders"), () => ids.nextIds(2), () => ids.status(), () => ids.decode(1)]) {
      await assert.rejects(call, { kind: "refused", code: "bad-reply", message: /^.{1,400}$/ });
    }
    assert.equal(other.paths.length, 4);
  }
});

test("a server that speaks no HTTP is refused", async (t) => {
  const server = net.createServer((socket) => socket.resume().end("-ERR unknown command\r\n"));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  const url = `localhost:${/** @type {net.AddressInfo} */ (server.address()).port}`;
  await assert.rejects(new Snowlease({ url }).nextId(), { kind: "refused", code: "bad-reply" });
});

test("a proxy's 502 is retried", async (t) => {
  const proxy = await relay(t, (_, forward) => (proxy.paths.length < 3 ? { status: 502, body: "" } : forward()));
  assert.match(await new Snowlease({ url: proxy.url }).nextId(), /^\d+$/);
});

for (const blocks of [true, false]) {
  test(`a timeout has the code of the last problem, with blocks ${blocks}`, async (t) => {
    const sidecar = await relay(t, () => (sidecar.paths.length === 1 ? problem("no-lease", 5) : never));
    const error = { kind: "unavailable", code: "no-lease", status: 503, detail: "a cause", remedy: "a remedy" };
    await assert.rejects(new Snowlease({ url: sidecar.url, blocks, timeoutMs: 1000 }).nextId(), error);
  });

  test(`a long Retry-After is a refusal only if the call cannot last that long, with blocks ${blocks}`, async (t) => {
    const sidecar = await relay(t, (_, forward) => (sidecar.paths.length < 3 ? problem("busy", 20) : forward()));
    await assert.rejects(new Snowlease({ url: sidecar.url, blocks }).nextId(), { kind: "refused", code: "busy" });
    assert.match(await new Snowlease({ url: sidecar.url, blocks, timeoutMs: 60_000 }).nextId(), /^\d+$/);
  });
}
