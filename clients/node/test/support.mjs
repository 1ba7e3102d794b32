import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import { setImmediate as turn } from "node:timers/promises";

/**
 * @typedef {{ status?: number, headers?: Record<string, string>, body: unknown }} Answer
 * @typedef {(path: string, forward: () => Promise<Answer>) => Answer | Promise<Answer>} Rule
 */

export const socketPath = process.env.SNOWLEASE_SOCKET ?? assert.fail("run this under tests/with-sidecar");

/** @type {Promise<never>} */
export const never = new Promise(() => {});

/**
 * @param {string} path
 * @returns {Promise<Answer>}
 */
async function askSidecar(path) {
  const [response] = await once(http.get({ socketPath, path, headers: { accept: "application/json" } }), "response");
  return { status: response.statusCode, body: JSON.parse(await text(response)) };
}

/**
 * A server in front of the sidecar, which records requests and lets a rule hold or change the answers.
 * @param {import("node:test").TestContext} test
 * @param {Rule} rule
 */
export async function relay(test, rule = (_, forward) => forward()) {
  const seen = { url: "", paths: /** @type {string[]} */ ([]), connections: 0, open: 0 };
  const server = http.createServer(async ({ url: path = "" }, response) => {
    seen.paths.push(path);
    const { status = 200, headers, body } = await rule(path, () => askSidecar(path));
    response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));
  });
  server.keepAliveTimeout = 0;
  server.on("connection", (socket) => {
    seen.connections++;
    seen.open++;
    socket.on("close", () => seen.open--);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => {
    server.close();
    server.closeAllConnections();
  });
  seen.url = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
  return seen;
}

/**
 * @param {string} code
 * @param {number} retryAfter
 * @returns {Answer}
 */
export function problem(code, retryAfter) {
  const body = { code, detail: "a cause", remedy: "a remedy" };
  return { status: 503, headers: { "retry-after": String(retryAfter) }, body };
}

/**
 * @param {number} first
 * @param {number} count
 * @returns {Answer}
 */
export function block(first, count, { validMs = 600_000, dated = false } = {}) {
  return { body: { validMs, dated, runs: [{ first: String(first), count, stride: 1 }] } };
}

/** A promise that the test resolves. */
export function signal() {
  let give = () => {};
  const given = new Promise((resolve) => (give = () => resolve(undefined)));
  return { give, given };
}

/** @param {() => boolean} holds */
export async function until(holds) {
  const deadline = performance.now() + 30_000;
  while (!holds()) {
    assert.ok(performance.now() < deadline, `it never came true: ${holds}`);
    await turn();
  }
}

/** @param {number} durationMs */
export function blockEventLoop(durationMs) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs);
}

/** @param {(string | bigint)[]} values */
export function assertRising(values) {
  const fall = values.findIndex((value, index) => index > 0 && BigInt(value) <= BigInt(values[index - 1] ?? 0));
  assert.equal(fall, -1, `${values[fall]} follows ${values[fall - 1]}`);
}

/**
 * Gives whole numbers below a bound, the same for the same seed.
 * @param {number} seed
 */
export function randomFrom(seed) {
  return (/** @type {number} */ below) => (seed = (seed * 48_271) % 2_147_483_647) % below;
}
