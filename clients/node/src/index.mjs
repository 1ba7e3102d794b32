// One implementation serves `import` and `require`, so that `instanceof` holds across them.
export { DEFAULT_TIMEOUT_MS, FakeSnowlease, Snowlease, SnowleaseError, encodeId, parseId } from "./index.js";
