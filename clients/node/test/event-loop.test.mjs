import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import http from "node:http";
import { test } from "node:test";
import { promisify } from "node:util";
import { Snowlease } from "../src/index.mjs";
import { assertRising, block, blockEventLoop, never, problem, relay, until } from "./support.mjs";

const PATIENT = 120_000;

/**
 * Runs a program to its own end, and gives what it printed. It fails if anything is printed as an error.
 * @param {object} options
 * @param {string} body
 */
async function runProgram(options, body) {
  const library = new URL("../src/index.mjs", import.meta.url);
  const program = `import { Snowlease } from "${library}"; const ids = new Snowlease(${JSON.stringify(options)});`;
  const words = ["--input-type=module", "--eval", program + body];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, words, { timeout: 20_000 });
  assert.equal(stderr, "");
  return stdout.trim();
}

test("100,000 callers at once are served in call order, by a few requests", async (t) => {
  const sidecar = await relay(t);
  const ids = new Snowlease({ url: sidecar.url, timeoutMs: PATIENT });
  assertRising(await Promise.all(Array.from({ length: 100_000 }, () => ids.nextId())));
  assert.ok(sidecar.paths.length < 100, `${sidecar.paths.length} requests`);
  assert.equal(sidecar.connections, 1);
});

test("300 batches of 5,000 at once are served in call order, with single calls between them", async () => {
  const ids = new Snowlease(PATIENT);
  const calls = Array.from({ length: 300 }, () => [ids.nextIds(5000), ids.nextId()]).flat();
  const drawn = (await Promise.all(calls)).flat();
  assert.equal(drawn.length, 300 * 5001);
  assertRising(drawn);
});

test("a crowd of direct calls opens few connections, and leaves fewer", async (t) => {
  const sidecar = await relay(t);
  const ids = new Snowlease({ url: sidecar.url, blocks: false, timeoutMs: PATIENT });
  assert.equal(new Set(await Promise.all(Array.from({ length: 1000 }, () => ids.nextId()))).size, 1000);
  assert.ok(sidecar.connections <= 64, `${sidecar.connections} connections`);
  await until(() => sidecar.open === 16);
});

test("all of a crowd time out when nothing listens, without a request for each", async (t) => {
  const requests = t.mock.method(http, "get").mock;
  for (const blocks of [true, false]) {
    const ids = new Snowlease({ socket: "/nonexistent/http.sock", blocks, timeoutMs: 50 });
    const kinds = Array.from({ length: 10_000 }, () => ids.nextId().catch((error) => error.kind));
    blockEventLoop(50);
    assert.deepEqual(new Set(await Promise.all(kinds)), new Set(["unavailable"]));
  }
  assert.ok(requests.callCount() > 0 && requests.callCount() < 5000, `${requests.callCount()} requests`);
});

test("a loop of awaits, in which no timer runs, gets no value of a block that has ended", async (t) => {
  let first = 0;
  const sidecar = await relay(t, () => block((first += 1000), 10, { validMs: 500 }));
  const ids = new Snowlease({ url: sidecar.url });
  assert.equal(await ids.nextValue("orders"), "1000");
  blockEventLoop(501);
  assert.equal(await ids.nextValue("orders"), "2000");
});

test("a loop of awaits fetches nothing ahead, and throws nothing away", async (t) => {
  let first = -100;
  const sidecar = await relay(t, () => block((first += 100), 100));
  const ids = new Snowlease({ url: sidecar.url });
  for (let expected = 0; expected < 1000; expected++) assert.equal(await ids.nextId(), String(expected));
  await ids.status().catch(() => {});
  assert.equal(sidecar.paths.filter((path) => path.includes("block")).length, 10);
});

test("a call outlives an event loop that was blocked for longer than its timeout", async () => {
  const ids = new Snowlease(100);
  const id = ids.nextId();
  blockEventLoop(1200);
  assert.match(await id, /^\d+$/);
});

test("an idle program ends by itself", async () => {
  assert.match(await runProgram({ timeoutMs: PATIENT }, "console.log(await ids.nextId())"), /^\d+$/);
});

test("a program goes on while a call waits, through pauses too", async (t) => {
  for (const blocks of [true, false]) {
    let refusals = 6;
    const sidecar = await relay(t, (_, forward) => (refusals-- > 0 ? problem("no-lease", 1) : forward()));
    assert.match(await runProgram({ url: sidecar.url, blocks }, "ids.nextId().then(console.log)"), /^\d+$/);
  }
});

for (const [fate, answer] of Object.entries({ hangs: never, fails: problem("stopping", 1) })) {
  test(`fetching ahead that ${fate} neither holds a program nor ends it`, async (t) => {
    const sidecar = await relay(t, async (path, forward) => {
      if (path.includes("block")) return sidecar.paths.length === 1 ? block(1, 100) : answer;
      await until(() => sidecar.paths.filter((path) => path.includes("block")).length === 2);
      return forward();
    });
    const body = `for (let call = 0; call < 60; call++) await ids.nextId();
      await ids.status();
      console.log(await ids.nextId());`;
    assert.equal(await runProgram({ url: sidecar.url, timeoutMs: PATIENT }, body), "61");
  });
}

test("a client that is never closed lets its connection go, but not while a reply is slow", async (t) => {
  const idle = await relay(t);
  const slow = await relay(t, async (_, forward) => {
    await until(() => idle.connections === 1 && idle.open === 0);
    return forward();
  });
  const waiting = new Snowlease({ url: slow.url, timeoutMs: PATIENT }).nextId();
  await until(() => slow.paths.length === 1);
  await new Snowlease({ url: idle.url, timeoutMs: PATIENT }).nextId();
  assert.match(await waiting, /^\d+$/);
  assert.equal(slow.paths.length, 1);
});
