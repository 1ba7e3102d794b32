import assert from "node:assert/strict";
import { test } from "node:test";
import { Snowlease } from "../src/index.mjs";
import { assertRising, block, blockEventLoop, never, problem, relay, signal, until } from "./support.mjs";

test("a late block serves only those who waited when it was asked for", async (t) => {
  const sidecar = await relay(t, () => {
    blockEventLoop(5);
    return block(sidecar.paths.length * 100, 10, { validMs: 1 });
  });
  const ids = new Snowlease({ url: sidecar.url });
  assert.deepEqual(await Promise.all([ids.nextId(), ids.nextId(), ids.nextId()]), ["100", "200", "201"]);
});

test("a dated block ends by the wall clock too", async (t) => {
  const sidecar = await relay(t, () => block(sidecar.paths.length * 100, 10, { dated: true }));
  const tickets = new Snowlease({ url: sidecar.url }).sequence("tickets");
  assert.deepEqual([await tickets.next(), await tickets.next()], ["100", "101"]);
  const afterSleep = Date.now() + 600_000;
  t.mock.method(Date, "now", () => afterSleep);
  assert.equal(await tickets.next(), "200");
});

test("nothing is held while a direct call is out", async (t) => {
  const slowReply = signal();
  const answers = [block(1, 1, { validMs: 0 }), slowReply.given.then(() => block(500, 1)), block(2, 1), block(3, 9)];
  const sidecar = await relay(t, () => answers.shift() ?? block(600, 1));
  const invoices = new Snowlease({ url: sidecar.url }).sequence("invoices");
  await invoices.next();
  const slow = invoices.next();
  await until(() => sidecar.paths.length === 2);
  assert.deepEqual([await invoices.next(), await invoices.next()], ["2", "3"]);
  slowReply.give();
  assert.deepEqual([await slow, await invoices.next()], ["500", "600"]);
});

test("a batch throws away what is lower", async (t) => {
  const sidecar = await relay(t, (path, forward) => (sidecar.paths.length === 1 ? block(1, 10) : forward()));
  const ids = new Snowlease({ url: sidecar.url });
  assert.deepEqual([await ids.nextId(), await ids.nextIds(2)], ["1", ["2", "3"]]);
  assertRising([...(await ids.nextIds(8)), await ids.nextId()]);
});

test("a batch that must wait does not hold up single calls", async (t) => {
  let isScarce = true;
  const sidecar = await relay(t, (path, forward) =>
    isScarce && path.startsWith("/v1/ids") ? problem("window-spent", 1) : forward(),
  );
  const ids = new Snowlease({ url: sidecar.url });
  const batch = ids.nextIds(3);
  const id = await ids.nextId();
  isScarce = false;
  assertRising([id, ...(await batch)]);
});

test("a caller who times out does not end the request that another waits for", async (t) => {
  const reply = signal();
  const sidecar = await relay(t, async () => {
    await reply.given;
    return block(sidecar.paths.length, 1);
  });
  const ids = new Snowlease({ url: sidecar.url, timeoutMs: 1000 });
  const first = ids.nextId();
  await until(() => sidecar.paths.length === 1);
  blockEventLoop(700);
  const second = ids.nextId();
  await assert.rejects(first, { kind: "unavailable", code: "unreachable", message: /^no ID from snowlease at http/ });
  reply.give();
  assert.match(await second, /^[12]$/);
});

test("the refusal of a serial as a number spares those who want text, and uses up nothing", async () => {
  const tickets = new Snowlease().sequence("tickets");
  const calls = [tickets.next(), tickets.nextNumber(), tickets.next(), tickets.nextNumber()];
  const [first, second, third, fourth] = await Promise.all(calls.map((call) => call.catch((error) => error.code)));
  assert.deepEqual([second, fourth], ["wrong-sequence-shape", "wrong-sequence-shape"]);
  assert.match(`${first} ${third}`, /^SO\d+ SO\d+$/);
  assertRising([first.slice(2), third.slice(2)]);
});

test("sequences that hang leave connections for IDs", async (t) => {
  const store = signal();
  const sidecar = await relay(t, (path, forward) =>
    path.includes("sequence") ? store.given.then(() => block(1, 1)) : forward(),
  );
  const ids = new Snowlease({ url: sidecar.url });
  const values = Array.from({ length: 400 }, (_, key) => ids.nextValue(`key${key}`));
  await until(() => sidecar.paths.length >= 256);
  await ids.nextId();
  assert.equal(sidecar.connections, 257);
  store.give();
  assert.equal((await Promise.all(values)).length, 400);
});

test("a handle goes on in order once its lane is forgotten", async (t) => {
  const sidecar = await relay(t, () => block(sidecar.paths.length * 100, 10));
  const ids = new Snowlease({ url: sidecar.url, timeoutMs: 120_000 });
  const orders = ids.sequence("orders");
  assert.equal(await orders.next(), "100");
  await Promise.all(Array.from({ length: 16_384 }, (_, key) => ids.nextValue(`key${key}`)));
  assert.equal(await orders.next(), "1638600");
});

test("close lets calls finish, drops values and connections, and a later call starts again", async (t) => {
  const sidecar = await relay(t, () => block(sidecar.paths.length * 100, 10));
  const ids = new Snowlease({ url: sidecar.url });
  const id = ids.nextId();
  await ids.close();
  assert.equal(await id, "100");
  await until(() => sidecar.open === 0);
  assert.equal(await ids.nextId(), "200");
});

test("close ends a fetch ahead", async (t) => {
  const sidecar = await relay(t, () => (sidecar.paths.length === 1 ? block(1, 64) : never));
  const ids = new Snowlease({ url: sidecar.url, timeoutMs: 120_000 });
  await ids.nextId();
  await ids.nextIds(31);
  await until(() => sidecar.paths.length === 2);
  await ids.close();
  await until(() => sidecar.open === 0);
});
