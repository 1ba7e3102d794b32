// The conformance driver that clients/README.md describes. Its threads are concurrent tasks, and it cannot fork.
// usage: node driver.mjs TIMEOUT_MS [fake]

import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { FakeSnowlease, Snowlease, SnowleaseError, encodeId } from "../src/index.mjs";

/** @typedef {(ids: Snowlease) => Promise<string | bigint | (string | number)[]>} Call */

const [timeoutMs, kind] = process.argv.slice(2);
/** @type {Snowlease | undefined} */
let client;
let tickets = 0;

/** Made at the first call, so that a bad setting is the error of every call. */
function connected() {
  return (client ??= kind === "fake" ? new FakeSnowlease() : new Snowlease(Number(timeoutMs)));
}

/**
 * @param {string} text
 * @returns {Call}
 */
function parseCall(text) {
  const [name = "", ...parts] = text.split(":");
  const [first = "", second = "", third = ""] = parts;
  const [key, keyAfterCount] = [parts.join(":"), parts.slice(1).join(":")];
  const format = /** @type {"base62" | "base32"} */ (name === "texts" ? second : first);
  /** @type {Record<string, Call>} */
  const calls = {
    id: (ids) => ids.nextId(),
    ids: (ids) => ids.nextIds(Number(first)),
    text: (ids) => ids.nextTextId(format),
    texts: (ids) => ids.nextTextIds(Number(first), format),
    encode: async () => encodeId(second, format),
    read: async (ids) => (await ids.decode(second, { format })).id,
    note: async (ids) => String("note" in (await ids.decode(first))),
    gene: (ids) => ids.nextGeneId(first, Number(second)),
    genes: (ids) => ids.nextGeneIds(second, Number(third), Number(first)),
    suffix: (ids) => ids.nextSuffixId(first),
    suffixes: (ids) => ids.nextSuffixIds(second, Number(first)),
    value: (ids) => ids.nextValue(key),
    values: (ids) => ids.sequence(keyAfterCount).nextValues(Number(first)),
    number: (ids) => ids.sequence(key).nextNumber(),
    uuid: (ids) => ids.nextUuid(/** @type {4 | 7} */ (Number(first))),
    uuids: (ids) => ids.nextUuids(Number(first), /** @type {4 | 7} */ (Number(second))),
    decode: async (ids) => {
      const parts = await ids.decode(first);
      if (parts.kind !== "snowflake") throw new Error(`${first} is no snowflake`);
      return [parts.timestampMs, parts.workerId, parts.sequence];
    },
  };
  const call = calls[name];
  if (!call) throw new Error(`there is no call ${text}`);
  return call;
}

/**
 * @param {number} count
 * @param {number} pauseMs
 * @param {Call[]} calls
 * @param {string[]} lines
 */
async function work(count, pauseMs, calls, lines) {
  for (let made = 0; made < count; made++) {
    const call = /** @type {Call} */ (calls[made % calls.length]);
    const began = ++tickets;
    try {
      const drawn = await call(connected());
      lines.push(`${began} ${++tickets} ${Array.isArray(drawn) ? drawn.join(" ") : drawn}`);
    } catch (error) {
      if (!(error instanceof SnowleaseError)) throw error;
      lines.push(`${began} ${++tickets} !${error.kind} ${error.code} ${error.message.replace(/\s+/g, " ")}`);
      return;
    }
    if (pauseMs > 0) await sleep(pauseMs);
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const [command, threads, count, pauseMs, ...words] = line.trim().split(/ +/);
  /** @type {string[]} */
  const lines = [];
  if (command === "draw") {
    const calls = words.map(parseCall);
    const task = () => work(Number(count), Number(pauseMs), calls, lines);
    await Promise.all(Array.from({ length: Number(threads) }, task));
  } else if (command === "close") {
    await client?.close();
  } else {
    throw new Error(`there is no command ${command}`);
  }
  lines.push("done\n");
  await new Promise((written) => process.stdout.write(lines.join("\n"), written));
}
