import assert from "node:assert/strict";
import { test } from "node:test";
import { FakeSnowlease, Snowlease } from "../src/index.mjs";

const clients = { blocks: new Snowlease(), "no blocks": new Snowlease({ blocks: false }), fake: new FakeSnowlease() };

for (const [name, ids] of Object.entries(clients)) {
  test(`${name}: a shard key is a string, a bigint or a safe integer`, async () => {
    for (const key of [" 0010086 ", 10086n, 10086]) {
      assert.equal(BigInt(await ids.nextGeneId(key, 1000)) % 1000n, 86n);
      assert.match(await ids.nextSuffixId(key), /^\d{19}010086$/);
    }
    assert.match(await ids.nextSuffixId(2n ** 53n + 1n), /740993$/);
  });

  test(`${name}: a Number that may have been rounded is refused`, async () => {
    const message = /rounded/;
    await assert.rejects(ids.nextGeneId(2 ** 53, 16), { kind: "refused", code: "bad-key", message });
    await assert.rejects(ids.nextSuffixIds(1e21, 2), { code: "bad-key", message });
    await assert.rejects(ids.decode(Number(await ids.nextId())), { code: "bad-id", message });
  });

  test(`${name}: spaces and digits as text are taken`, async () => {
    assert.equal((await ids.nextIds(" 3 ")).length, 3);
    assert.ok(BigInt(await ids.nextValue(" orders\n")) < (await ids.sequence("orders").nextNumber()));
  });

  test(`${name}: a bad argument rejects with the sidecar's code`, async () => {
    const anywhere = [null, undefined, "", NaN, 1.5, {}, Object.create(null), Symbol(), true, "1 2", "\ud800"];
    /** @type {[string, (given: unknown) => Promise<unknown>, unknown[]][]} */
    const cases = [
      ["bad-count", (count) => ids.nextIds(count), [...anywhere, 0, -1, 100_001]],
      ["bad-count", (count) => ids.sequence("orders").nextValues(Number(count)), [0]],
      ["bad-count", (count) => ids.nextGeneIds(1, 4096, count), [30_001]],
      ["bad-key", (key) => ids.nextSuffixId(key), [...anywhere, -1, "1&count=2", "1".repeat(65)]],
      ["bad-shards", (shards) => ids.nextGeneId(1, shards), [...anywhere, 0, 4097, 2 ** 32]],
      ["bad-sequence-key", (key) => ids.nextValue(key), [...anywhere, "SnowFlake", "é".repeat(127), "a\0"]],
      ["bad-version", (version) => ids.nextUuid(version), [0, 5, "seven"]],
      ["bad-id", (id) => ids.decode(id), [...anywhere, -1, "../status", 2n ** 63n]],
      ["bad-parameter", (options) => ids.decode(1, options), [16, { shard: 16 }, { suffixed: "no" }]],
    ];
    for (const [code, call, givens] of cases) {
      for (const given of givens) await assert.rejects(call(given), { name: "SnowleaseError", kind: "refused", code });
    }
  });
}

test("a key reaches the sidecar as it is", async () => {
  for (const ids of [clients.blocks, clients["no blocks"]]) {
    await Promise.all(
      ["a/b?c#d&e=f+g%20é", ".."].map((key) =>
        assert.rejects(ids.nextValue(key), (/** @type {{ code: string, detail: string }} */ { code, detail }) => {
          assert.deepEqual([code, detail.includes(key)], ["unknown-sequence", true]);
          return true;
        }),
      ),
    );
  }
});
