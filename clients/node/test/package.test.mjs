import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

/** @param {string} path */
const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");

test("the root's package.json, which npm reads in a git URL, describes the same package", () => {
  const own = JSON.parse(read("../package.json"));
  const root = JSON.parse(read("../../../package.json").replaceAll("clients/node/", ""));
  // A `type` at the root would change how every script in the repository is read.
  for (const field of ["description", "devDependencies", "keywords", "type"]) delete own[field];
  delete root.description;
  assert.deepEqual(root, { ...own, private: true });
});
