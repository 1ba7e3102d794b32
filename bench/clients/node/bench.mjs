// Measures the Node client beside itself with blocks off, where each ID is a round trip.
// `clients/node/tasks bench` runs it.

import { Snowlease } from "../../../clients/node/src/index.mjs";

const WARM_UP_MS = 2000;
const ROUND_MS = 1000;
const ROUNDS = 5;
/** Between two readings of the clock. */
const CALLS_IN_A_ROW = 100;

/**
 * Calls a second.
 * @param {() => Promise<string>} draw
 * @param {number} tasks
 * @param {number} durationMs
 */
async function rate(draw, tasks, durationMs) {
  const began = performance.now();
  let calls = 0;
  const work = async () => {
    while (performance.now() - began < durationMs) {
      for (let call = 0; call < CALLS_IN_A_ROW; call++) await draw();
      calls += CALLS_IN_A_ROW;
    }
  };
  await Promise.all(Array.from({ length: tasks }, work));
  return (calls * 1000) / (performance.now() - began);
}

/**
 * @param {boolean} blocks
 * @param {number} tasks
 */
async function medianRate(blocks, tasks) {
  const ids = new Snowlease({ blocks });
  const draw = () => ids.nextId();
  // The sidecar lends 900 ms of IDs to a burst, and a warm-up at just above the layout's rate would leave most of them.
  // Each of these takes a whole millisecond's.
  await ids.nextGeneIds(0, 4096, 1000);
  await rate(draw, tasks, WARM_UP_MS);
  const rates = [];
  for (let round = 0; round < ROUNDS; round++) rates.push(await rate(draw, tasks, ROUND_MS));
  await ids.close();
  return Math.round(rates.sort((one, other) => one - other)[ROUNDS >> 1] ?? NaN);
}

for (const tasks of [1, 8]) {
  const measure = `Snowflakes in Node, ${tasks === 1 ? "1 task" : `${tasks} tasks`}`;
  const figures = [await medianRate(true, tasks), await medianRate(false, tasks)];
  console.log([measure, "one round trip for each ID", ...figures, "IDs a second"].join("\t"));
}
