"use strict";

const { areValues, isObject } = require("./replies.js");

/**
 * @import { Moment } from "./clock.js"
 * @import { Json } from "./replies.js"
 */

/** @typedef {{ first: bigint, count: number, stride: bigint }} Run */

/** Values that the sidecar has issued, and for how long they may be handed out. */
class Block {
  #values;
  #runs;
  #index = 0;
  #next = 0n;
  #stride = 0n;
  #leftInRun = 0;
  #prefix;
  #digits;
  #endMs;
  #wallEndMs;

  /**
   * @param {{ validMs: number, dated: boolean, prefix: string, digits: number, values: string[], runs: Run[] }} parts
   * @param {Moment} sent
   */
  constructor({ validMs, dated, prefix, digits, values, runs }, sent) {
    this.#values = values;
    this.#runs = runs;
    this.#prefix = prefix;
    this.#digits = digits;
    this.#endMs = sent.monotonicMs + validMs;
    this.#wallEndMs = dated ? sent.wallMs + validMs : undefined;
    this.mayBeHeld = validMs > 0;
    this.hasPrefix = prefix !== "";
    this.size = runs.reduce((sum, run) => sum + run.count, values.length);
    this.left = this.size;
  }

  /** @param {number} nowMs */
  isAlive(nowMs) {
    // The monotonic clock stands still while a machine sleeps, and a serial's date does not.
    return nowMs < this.#endMs && (this.#wallEndMs === undefined || Date.now() < this.#wallEndMs);
  }

  /** Only while some are left. */
  take() {
    this.left--;
    const text = this.#values.length > 0 ? /** @type {string} */ (this.#values[this.#index++]) : this.#takeFromRun();
    return this.#digits > 0 || this.hasPrefix ? this.#prefix + text.padStart(this.#digits, "0") : text;
  }

  #takeFromRun() {
    if (this.#leftInRun === 0) {
      const run = /** @type {Run} */ (this.#runs[this.#index++]);
      this.#next = run.first;
      this.#stride = run.stride;
      this.#leftInRun = run.count;
    }
    const value = this.#next;
    this.#next = value + this.#stride;
    this.#leftInRun--;
    return value.toString();
  }
}

/**
 * @param {unknown} value
 * @param {number} least
 * @returns {value is number}
 */
function isWhole(value, least) {
  return Number.isSafeInteger(value) && /** @type {number} */ (value) >= least;
}

/**
 * Takes only runs that rise, so that no value is in them twice.
 * @param {unknown} given
 */
function readRuns(given) {
  if (!Array.isArray(given)) return undefined;
  /** @type {Run[]} */
  const runs = [];
  let highest = -1n;
  for (const item of given) {
    const { first, count, stride } = isObject(item) ? item : /** @type {Json} */ ({});
    if (typeof first !== "string" || !/^\d{1,20}$/.test(first)) return undefined;
    if (!isWhole(count, 1) || !isWhole(stride, 1)) return undefined;
    const run = { first: BigInt(first), count, stride: BigInt(stride) };
    if (run.first <= highest) return undefined;
    highest = run.first + BigInt(count - 1) * run.stride;
    runs.push(run);
  }
  return runs;
}

/**
 * Gives undefined for what is not a block.
 * @param {Json} json
 * @param {RegExp} form Of a value in a list.
 * @param {Moment} sent
 */
function readBlock(json, form, sent) {
  const { validMs } = json;
  const [dated, prefix, digits] = [json.dated ?? false, json.prefix ?? "", json.digits ?? 0];
  const [values, runs] = [json.values ?? [], readRuns(json.runs ?? [])];
  if (!isWhole(validMs, 0) || typeof dated !== "boolean") return undefined;
  if (typeof prefix !== "string" || !isWhole(digits, 0) || digits > 64) return undefined;
  if (!runs || !areValues(values, form) || (runs.length === 0) === (values.length === 0)) return undefined;
  return new Block({ validMs, dated, prefix, digits, values, runs }, sent);
}

exports.Block = Block;
exports.readBlock = readBlock;
