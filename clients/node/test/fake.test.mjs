import assert from "node:assert/strict";
import { test } from "node:test";
import FakeTimers from "@sinonjs/fake-timers";
import { FakeSnowlease, Snowlease } from "../src/index.mjs";
import { assertRising, randomFrom } from "./support.mjs";

test("it works under the fake timers that Jest and Vitest use, at any date", async () => {
  const ids = new FakeSnowlease();
  const [drawn, uuids] = /** @type {[string[], string[]]} */ ([[], []]);
  const clock = FakeTimers.install();
  try {
    for (const now of [0, Date.UTC(2030, 0), Date.UTC(2015, 0), Date.UTC(2500, 0)]) {
      clock.setSystemTime(now);
      drawn.push(await ids.nextId(), ...(await ids.nextIds(5000)), ...(await ids.nextGeneIds(7, 4096, 3)));
      uuids.push(...(await ids.nextUuids(5000)));
    }
    await ids.close();
  } finally {
    clock.uninstall();
  }
  assertRising([...drawn, 2n ** 63n]);
  assertRising(uuids.map((uuid) => `0x${uuid.replaceAll("-", "")}`));
});

test("it decodes as the sidecar does", async () => {
  const [fake, real, random] = [new FakeSnowlease(), new Snowlease(), randomFrom(4)];
  const ids = [await fake.nextUuid(), await fake.nextUuid(4), (await real.nextUuid()).toUpperCase().replace(/-/g, "")];
  while (ids.length < 300) ids.push(Array.from({ length: 1 + random(26) }, () => random(10)).join(""));
  for (const id of ids) {
    const options = { shards: random(2) ? 1 + random(5000) : undefined, suffixed: random(2) === 1 };
    const decode = (/** @type {Snowlease | FakeSnowlease} */ ids) => ids.decode(id, options).catch(({ code }) => code);
    assert.deepEqual(await decode(fake), await decode(real), id);
  }
});

test("a key has its start, prefix and digits", async () => {
  const ids = new FakeSnowlease({ sequences: { orders: { start: 2n ** 60n }, tickets: { prefix: "SO", digits: 1 } } });
  assert.deepEqual([await ids.sequence("orders").nextNumber(), await ids.nextValue("other")], [2n ** 60n, "1"]);
  const tickets = ids.sequence("tickets");
  await assert.rejects(tickets.nextNumber(), { code: "wrong-sequence-shape" });
  await assert.rejects(tickets.nextValues(10), { code: "sequence-exhausted" });
  assert.deepEqual(await tickets.nextValues(2), ["SO1", "SO2"]);
  assert.throws(() => new FakeSnowlease({ sequences: { orders: { start: 0 } } }), { kind: "setting" });
});

test("it fails as it is told, until it is told not to", async () => {
  const ids = new FakeSnowlease();
  ids.failWith("no-lease");
  await assert.rejects(ids.nextId(), { kind: "unavailable", code: "no-lease" });
  assert.equal((await ids.status()).ready, false);
  ids.failWith("sequence-exhausted");
  await assert.rejects(ids.nextValue("orders"), { kind: "refused", code: "sequence-exhausted" });
  ids.failWith(null);
  assert.equal(await ids.nextValue("orders"), "1");
});
