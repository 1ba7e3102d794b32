"use strict";

const { readBlock } = require("./block.js");
const { Calls, isLasting } = require("./calls.js");
const { moment, now, setImmediate } = require("./clock.js");
const { Queue } = require("./queue.js");
const { Failure, readValues } = require("./replies.js");
const { notANumber } = require("./schemes.js");
const { Stock } = require("./stock.js");
const { Wait } = require("./wait.js");

/**
 * @import { Block } from "./block.js"
 * @import { Call } from "./calls.js"
 * @import { Scheme } from "./schemes.js"
 * @import { Settings } from "./settings.js"
 * @import { Get } from "./transport.js"
 */

/**
 * @typedef {object} Single A call for one value.
 * @property {Call<string>} call
 * @property {boolean} integers
 * @property {number} ticket Its place among all of the lane's calls for one value.
 * @property {{ waiting: number }} row Those with no batch between them, which one block can serve.
 *
 * @typedef {{ call: Call<string[]>, count: number, failures: number }} Batch
 */

const LEAST_TO_FETCH_AHEAD = 64;
const OLD_SIDECAR_MS = 60_000;
const NO_BLOCK_ROUTE = "no-such-route";

/**
 * Hands out the values of one scheme. It has one request out at a time and serves its callers in turn, so that values
 * rise. Where nothing may be held, calls go to the sidecar directly.
 */
class Lane {
  #scheme;
  #settings;
  #get;
  #stock = new Stock();
  /** @type {Queue<Single | Batch>} */
  #queue = new Queue();
  #tickets = 0;
  #isAsking = false;
  /** @type {Wait | undefined} */
  #blockRequest;
  #blockFailures = 0;
  /** @type {Block | undefined} The last block for which the next was fetched ahead. */
  #followed;
  #isStrict = false;
  #plainUntilMs;

  /**
   * @param {Scheme} scheme
   * @param {Settings} settings
   * @param {Get} get
   */
  constructor(scheme, settings, get) {
    this.#scheme = scheme;
    this.#settings = settings;
    this.#get = get;
    this.#plainUntilMs = settings.blocks ? -Infinity : Infinity;
    this.calls = new Calls(settings);
  }

  /**
   * @param {boolean} integers Whether a serial is refused.
   * @returns {string | Promise<string>}
   */
  one(integers) {
    const block = this.#queue.first ? undefined : this.#stock.current(now());
    if (!block) return this.#waitForOne(integers);
    if (integers && block.hasPrefix) throw notANumber();
    const value = this.#stock.takeFrom(block);
    this.#planAhead(block);
    return value;
  }

  /**
   * @param {number} count
   * @returns {string[] | Promise<string[]>}
   */
  many(count) {
    const values = this.#queue.first ? undefined : this.#takeBatch(count);
    if (values) return values;
    /** @type {Call<string[]>} */
    const call = this.calls.begin();
    this.#enqueue({ call, count, failures: 0 });
    return call.promise;
  }

  /** Drops what is held, and a request that nobody waits for. */
  release() {
    this.#stock.throwAway();
    this.#followed = undefined;
    if (this.calls.count === 0) this.#blockRequest?.end();
  }

  /** @param {boolean} integers */
  #waitForOne(integers) {
    const last = this.#queue.last;
    const row = last && "row" in last ? last.row : { waiting: 0 };
    row.waiting++;
    /** @type {Call<string>} */
    const call = this.calls.begin(() => {
      row.waiting--;
      if (this.calls.count === 0) this.#blockRequest?.end();
    });
    this.#enqueue({ call, integers, ticket: ++this.#tickets, row });
    return call.promise;
  }

  /** @param {Single | Batch} waiter */
  #enqueue(waiter) {
    this.#queue.push(waiter);
    this.#advance();
  }

  #firstWaiter() {
    while (this.#queue.first?.call.wait.isOver) this.#queue.shift();
    return this.#queue.first;
  }

  /** Serves callers in turn, and makes the request that the first of the rest needs. */
  #advance() {
    for (let waiter; (waiter = this.#firstWaiter());) {
      if (this.#serveFromStock(waiter)) continue;
      if (this.#isAsking) return;
      if (this.#isStrict || now() < this.#plainUntilMs) {
        this.#queue.shift();
        this.#askDirectly(waiter);
      } else {
        this.#takeTurn("row" in waiter ? this.#askBlock(waiter) : this.#askBatch(waiter));
      }
    }
  }

  /** @param {Single | Batch} waiter */
  #serveFromStock(waiter) {
    if ("row" in waiter) {
      const block = this.#stock.current(now());
      if (block) this.#serve(waiter, block);
      return block !== undefined;
    }
    const values = this.#takeBatch(waiter.count);
    if (values) waiter.call.resolve(values);
    return values !== undefined;
  }

  /** @param {number} count */
  #takeBatch(count) {
    const values = this.#stock.takeBatch(count, now());
    const block = values && this.#stock.current(now());
    if (block) this.#planAhead(block);
    return values;
  }

  /**
   * @param {Single} single
   * @param {Block} block
   */
  #serve({ call, integers }, block) {
    if (integers && block.hasPrefix) call.reject(notANumber());
    else call.resolve(this.#stock.takeFrom(block));
  }

  /** @param {Promise<void>} asking Never rejects. */
  async #takeTurn(asking) {
    this.#isAsking = true;
    await asking;
    this.#isAsking = false;
    this.#advance();
  }

  /** @param {Block} block */
  #planAhead(block) {
    if (block.left * 2 > block.size || block.size < LEAST_TO_FETCH_AHEAD || block === this.#followed) return;
    this.#followed = block;
    // A loop of awaits lets no request out, and a block's life would pass while it lay there. So begin only once the
    // event loop turns: until then, the caller who finds nothing asks.
    setImmediate(() => {
      const isWanted = this.#stock.current(now()) === block && this.#stock.holdsOnly(block);
      if (isWanted && !this.#isAsking) this.#takeTurn(this.#askBlock());
    });
  }

  /** @param {Single} [first] Who needs it, unless it is fetched ahead. */
  async #askBlock(first) {
    // The request has a time of its own. With that of its first caller, a queue that an outage has left would allow
    // each request only a moment, and never clear.
    const wait = new Wait(this.#settings.timeoutMs, () => wait.end()).inBackground();
    this.#blockRequest = wait;
    const lastTicket = first ? this.#tickets : 0;
    const integers = first?.integers ?? false;
    // A direct call that is still out may return a value above this block's.
    const mayHold = this.calls.directCount === 0;
    const count = mayHold ? this.#stock.order(first?.row.waiting ?? 0, now()) : 1;

    const outcome = await this.#getBlock(count, integers, wait);
    if (wait.isOver) this.#blockFailures = 0;
    else if (!(outcome instanceof Failure)) this.#receive(outcome, lastTicket, mayHold);
    else if (first && outcome.problem?.code !== NO_BLOCK_ROUTE) {
      this.#refuse(outcome, lastTicket);
      if (this.#firstWaiter()) await wait.backOff(this.#blockFailures++);
      if (wait.isOver) this.#blockFailures = 0;
    }
    wait.end();
    this.#blockRequest = undefined;
  }

  /**
   * @param {Block} block
   * @param {number} lastTicket Of the callers who waited when it was asked for.
   * @param {boolean} mayHold
   */
  #receive(block, lastTicket, mayHold) {
    this.#blockFailures = 0;
    if (this.#firstWaiter()) this.#stock.waitedUntil(now());
    // They may take a value however late it comes, as in any round trip.
    for (let waiter; block.left > 0 && (waiter = this.#firstWaiter());) {
      if (!("row" in waiter) || waiter.ticket > lastTicket) break;
      this.#serve(waiter, block);
    }
    if (mayHold && block.mayBeHeld) this.#stock.add(block);
  }

  /**
   * @param {Failure} failure
   * @param {number} lastTicket Of the callers who waited when the request was sent.
   */
  #refuse(failure, lastTicket) {
    this.calls.note(failure);
    if (!isLasting(failure)) return;
    const isOnlyForNumbers = failure.problem?.code === "wrong-sequence-shape";
    for (const waiter of this.#queue) {
      if (!("row" in waiter) || waiter.ticket > lastTicket) continue;
      if (waiter.integers || !isOnlyForNumbers) waiter.call.refuseIfHopeless(failure);
    }
  }

  /** @param {Batch} batch The first in the queue, where it stays so that nobody overtakes it. */
  async #askBatch(batch) {
    const { call, count } = batch;
    const outcome = await this.#getBatch(count, call.wait);
    if (!(outcome instanceof Failure)) {
      // What is held is lower than the batch.
      this.#stock.throwAway();
      return call.resolve(outcome);
    }
    if (call.wait.isOver) return;
    this.calls.note(outcome);
    call.refuseIfHopeless(outcome);
    // There may be enough for smaller calls, so it gives up its turn while it pauses.
    if (call.wait.isOver) return;
    this.#queue.shift();
    call.wait.backOff(batch.failures++).then(() => this.#enqueue(batch));
  }

  /** @param {Single | Batch} waiter */
  #askDirectly(waiter) {
    if ("row" in waiter) this.calls.askDirectly(waiter.call, () => this.#getOne(waiter));
    else this.calls.askDirectly(waiter.call, () => this.#getBatch(waiter.count, waiter.call.wait));
  }

  /**
   * @param {Single} single
   * @returns {Promise<string | Failure>}
   */
  async #getOne({ call, integers }) {
    if (now() >= this.#plainUntilMs) {
      const outcome = await this.#getBlock(1, integers, call.wait);
      if (!(outcome instanceof Failure)) return outcome.take();
      if (outcome.problem?.code !== NO_BLOCK_ROUTE) return outcome;
    }
    return this.#get(this.#scheme.one, (json) => readValues(json, 1, this.#scheme.form)?.[0], call.wait);
  }

  /**
   * @param {number} count
   * @param {Wait} wait
   */
  #getBatch(count, wait) {
    return this.#get(this.#scheme.many + count, (json) => readValues(json, count, this.#scheme.form), wait);
  }

  /**
   * Also learns from the reply whether values may be held.
   * @param {number} count
   * @param {boolean} integers
   * @param {Wait} wait
   */
  async #getBlock(count, integers, wait) {
    const path = this.#scheme.block + count + (integers ? "&integers=true" : "");
    const sent = moment();
    const outcome = await this.#get(path, (json) => readBlock(json, this.#scheme.form, sent), wait);
    if (!(outcome instanceof Failure)) {
      this.#isStrict = !outcome.mayBeHeld;
      if (this.#isStrict) this.#stock.throwAway();
    } else if (outcome.problem?.code === NO_BLOCK_ROUTE) {
      this.#plainUntilMs = now() + OLD_SIDECAR_MS;
      this.#stock.throwAway();
    }
    return outcome;
  }
}

exports.Lane = Lane;
