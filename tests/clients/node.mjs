// Draws with ioredis and node-redis, and prints what it got as JSON. Arguments: the socket and the port.

import process from "node:process";
import { Redis } from "ioredis";
import { createClient } from "redis";

const [path = "", port = ""] = process.argv.slice(2);
/** @type {unknown[]} */
const ids = [];
/** @type {number[]} */
const values = [];
/** @type {string[]} */
const errors = [];

/**
 * @param {(...words: string[]) => Promise<unknown>} nextId
 * @param {(key: string) => Promise<number>} incr
 */
async function draw(nextId, incr) {
  ids.push(await nextId(), await nextId("3"));
  ids.push(await Promise.all(Array.from({ length: 100 }, () => nextId())));
  try {
    for (;;) await incr("scarce");
  } catch (error) {
    errors.push(String(error));
  }
  values.push(await incr("order:id"));
}

for (const address of [{ path }, { host: "127.0.0.1", port: Number(port) }]) {
  for (const protocol of /** @type {const} */ ([undefined, 2, 3])) {
    const io = new Redis({ ...address, ...(protocol && { protocol }) });
    await draw((...words) => io.call("NEXTID", ...words), (key) => io.incr(key));
    await io.quit();

    const client = await createClient({ socket: { ...address, tls: false }, ...(protocol && { RESP: protocol }) }).connect();
    await draw((...words) => client.sendCommand(["NEXTID", ...words]), (key) => client.incr(key));
    await client.close();
  }
}
process.stdout.write(JSON.stringify({ ids: ids.flat(), values, errors }));
