// An app in ESM. `tasks try-package` compiles and runs it against the installed package.

import { FakeSnowlease, Snowlease, SnowleaseError, type Sequence } from "snowlease";
import * as required from "./by-require.cjs";

function check(holds: boolean, claim: string): void {
  if (!holds) throw new Error(`it is not so that ${claim}`);
}

async function placeOrder(ids: Snowlease): Promise<[string, bigint]> {
  const orders: Sequence = ids.sequence("orders");
  return [await ids.nextGeneId(10086n, 16), await orders.nextNumber()];
}

for (const ids of [new Snowlease(5000), new FakeSnowlease()]) {
  const [id, number] = await placeOrder(ids);
  const parts = await ids.decode(id, { shards: 16 });
  check(parts.kind === "snowflake" && parts.shard === 10086 % 16, "the ID routes like its key");
  check(number > 0n, "the sequence counts");
  // @ts-expect-error There is no such version.
  const refusal: unknown = await ids.nextUuid(5).catch((error: unknown) => error);
  check(refusal instanceof SnowleaseError && refusal.code === "bad-version", "a refusal has its code");
  check(refusal instanceof required.SnowleaseError, "import and require give the same class");
}
check(BigInt(await new Snowlease().nextId()) < BigInt(await required.drawId()), "both draw IDs");
