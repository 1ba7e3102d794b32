// Compiles only if the published types describe the implementation, and name no more and no less than it has.

import type * as Actual from "../src/index.mjs";
import type * as Declared from "../types/index.mjs";

type Fits<Given extends Wanted, Wanted> = [Given, Wanted];
type Members<Module> = {
  [Name in keyof Module & string]: Module[Name] extends new () => infer Instance
    ? `${Name}.${keyof Instance & string}`
    : Name;
}[keyof Module & string];

export type Checks = [
  Fits<typeof Actual, typeof Declared>,
  Fits<Members<typeof Actual>, Members<typeof Declared>>,
  Fits<Declared.FakeSnowlease, Declared.Snowlease>,
];
