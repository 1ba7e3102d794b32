"use strict";

/** @import { Block } from "./block.js" */

const MEMORY_MS = 100;
const LARGEST_BLOCK = 10_000_000;

/** The blocks that a lane holds, in order, and how fast it uses them. It reads no clock. */
class Stock {
  /** @type {Block[]} */
  #blocks = [];
  /** About how many values were handed out in the last 100 ms. */
  #recent = 0;
  #used = 0;
  #hasThrownAway = false;
  #sinceMs = -Infinity;

  /** @param {Block} block */
  add(block) {
    if (block.left > 0) this.#blocks.push(block);
  }

  /**
   * The block in hand, if one is still alive.
   * @param {number} nowMs
   */
  current(nowMs) {
    const block = this.#blocks[0];
    if (block === undefined || block.isAlive(nowMs)) return block;
    this.#dropExpired(nowMs);
    return this.#blocks[0];
  }

  /** @param {Block} block The one in hand, or one that has just come. */
  takeFrom(block) {
    this.#used++;
    const value = block.take();
    if (block.left === 0 && block === this.#blocks[0]) this.#blocks.shift();
    return value;
  }

  /**
   * Gives undefined if too few are held.
   * @param {number} count
   * @param {number} nowMs
   */
  takeBatch(count, nowMs) {
    this.#dropExpired(nowMs);
    if (this.#blocks.reduce((sum, block) => sum + block.left, 0) < count) return undefined;
    return Array.from({ length: count }, () => this.takeFrom(/** @type {Block} */ (this.#blocks[0])));
  }

  /** @param {Block} block */
  holdsOnly(block) {
    return this.#blocks.length === 1 && this.#blocks[0] === block;
  }

  throwAway() {
    this.#hasThrownAway ||= this.#blocks.length > 0;
    this.#blocks = [];
  }

  /**
   * How many values to ask for in the request that is sent now: 25 ms of use, or one for each caller.
   * @param {number} callers
   * @param {number} nowMs
   */
  order(callers, nowMs) {
    const elapsedMs = nowMs - this.#sinceMs;
    const startsAgain = this.#hasThrownAway || elapsedMs >= MEMORY_MS;
    this.#recent = startsAgain ? 0 : this.#recent * (1 - elapsedMs / MEMORY_MS) + this.#used;
    this.#used = 0;
    this.#hasThrownAway = false;
    this.#sinceMs = nowMs;
    return Math.min(Math.max(1, callers, Math.floor(this.#recent / 4)), LARGEST_BLOCK);
  }

  /**
   * A caller had to wait for the reply, and that time says nothing of how fast values are used.
   * @param {number} nowMs
   */
  waitedUntil(nowMs) {
    this.#sinceMs = nowMs;
  }

  /** @param {number} nowMs */
  #dropExpired(nowMs) {
    const alive = this.#blocks.filter((block) => block.isAlive(nowMs));
    this.#hasThrownAway ||= alive.length < this.#blocks.length;
    this.#blocks = alive;
  }
}

exports.Stock = Stock;
