// An app in CommonJS. `tasks try-package` compiles and runs it against the installed package.

import snowlease = require("snowlease");

export const { SnowleaseError } = snowlease;

export async function drawId(): Promise<string> {
  const ids: snowlease.Snowlease = new snowlease.Snowlease({ timeoutMs: snowlease.DEFAULT_TIMEOUT_MS });
  // @ts-expect-error An ID is no Number.
  const id: number = await ids.nextId();
  return String(id);
}
