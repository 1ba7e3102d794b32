"use strict";

const { Calls } = require("./calls.js");
const { Gate } = require("./gate.js");
const { Lane } = require("./lane.js");
const { readValues } = require("./replies.js");
const schemes = require("./schemes.js");
const { Transport } = require("./transport.js");

/**
 * @import * as Api from "../types/index.js"
 * @import { Call } from "./calls.js"
 * @import { Routing, Source } from "./client.js"
 * @import { Json } from "./replies.js"
 * @import { Settings } from "./settings.js"
 * @import { Get } from "./transport.js"
 */

const MOST_LANES = 16_384;
/** For all sequences together. The sidecar takes 1,024 connections, and a slow store must leave some for IDs. */
const MOST_SEQUENCE_REQUESTS = 256;

/**
 * Gives each call to its lane.
 * @implements {Source}
 */
class Sidecar {
  #settings;
  #transport;
  #snowflakes;
  #uuids;
  /** @type {Map<string, Lane>} */
  #sequences = new Map();
  #forgetAt = MOST_LANES;
  #sequenceGate = new Gate(MOST_SEQUENCE_REQUESTS);
  #routedCalls;
  #questions;

  /** @param {Settings} settings */
  constructor(settings) {
    this.#settings = settings;
    this.#transport = new Transport(settings);
    const lane = (/** @type {schemes.Scheme} */ scheme) => new Lane(scheme, settings, this.#transport.get);
    this.#snowflakes = lane(schemes.SNOWFLAKES);
    this.#uuids = { 4: lane(schemes.uuids(4)), 7: lane(schemes.uuids(7)) };
    this.#routedCalls = new Calls(settings);
    this.#questions = new Calls(settings);
  }

  id() {
    return this.#snowflakes.one(false);
  }

  /** @param {number} count */
  ids(count) {
    return this.#snowflakes.many(count);
  }

  /**
   * @param {number} count
   * @param {Routing} routing
   */
  routedIds(count, routing) {
    const query = "gene" in routing ? `gene=${routing.gene}&shards=${routing.shards}` : `suffix=${routing.suffix}`;
    // The sidecar lets a call for one ID go before batches.
    const path = count === 1 ? `/v1/id?${query}` : `/v1/ids?count=${count}&${query}`;
    return this.#ask(this.#routedCalls, path, (json) => readValues(json, count, schemes.SNOWFLAKES.form));
  }

  /** @param {string} key */
  value(key) {
    return this.#laneOf(key).one(false);
  }

  /** @param {string} key */
  number(key) {
    const value = this.#laneOf(key).one(true);
    return typeof value === "string" ? schemes.numberOf(value) : value.then(schemes.numberOf);
  }

  /**
   * @param {string} key
   * @param {number} count
   */
  values(key, count) {
    return this.#laneOf(key).many(count);
  }

  /** @param {4 | 7} version */
  uuid(version) {
    return this.#uuids[version].one(false);
  }

  /**
   * @param {number} count
   * @param {4 | 7} version
   */
  uuids(count, version) {
    return this.#uuids[version].many(count);
  }

  /**
   * @param {string} id
   * @param {number | undefined} shards
   * @param {boolean} suffixed
   */
  decode(id, shards, suffixed) {
    const path = `/v1/decode/${id}?suffixed=${suffixed}${shards === undefined ? "" : `&shards=${shards}`}`;
    return this.#ask(this.#questions, path, (json) => {
      const kind = typeof json.workerId === "number" ? "snowflake" : typeof json.version === "number" && "uuid";
      return kind && typeof json.id === "string" ? /** @type {Api.Decoded} */ ({ ...json, kind }) : undefined;
    });
  }

  status() {
    return this.#ask(this.#questions, "/v1/status", (json) => {
      const isStatus = typeof json.ready === "boolean" && typeof json.state === "string";
      return isStatus ? /** @type {Api.Status} */ (/** @type {unknown} */ (json)) : undefined;
    });
  }

  async close() {
    const lanes = () => [this.#snowflakes, this.#uuids[4], this.#uuids[7], ...this.#sequences.values()];
    const groups = [this.#routedCalls, this.#questions, ...lanes().map((lane) => lane.calls)];
    // To cut them off would leave gaps in a strict sequence.
    const waiting = groups.flatMap((calls) => calls.promises());
    if (waiting.length > 0) await Promise.allSettled(waiting);
    for (const lane of lanes()) lane.release();
    this.#forgetIdleLanes();
    this.#transport.closeIdleConnections();
  }

  /**
   * @template T
   * @param {Calls} calls
   * @param {string} path
   * @param {(json: Json) => T | undefined} read
   */
  #ask(calls, path, read) {
    /** @type {Call<T>} */
    const call = calls.begin();
    calls.askDirectly(call, () => this.#transport.get(path, read, call.wait));
    return call.promise;
  }

  /** @type {Get} */
  #getForSequence = (path, read, wait) => this.#sequenceGate.run(() => this.#transport.get(path, read, wait));

  /** @param {string} key */
  #laneOf(key) {
    let lane = this.#sequences.get(key);
    if (!lane) {
      if (this.#sequences.size >= this.#forgetAt) this.#forgetIdleLanes();
      lane = new Lane(schemes.sequence(key), this.#settings, this.#getForSequence);
      this.#sequences.set(key, lane);
    }
    return lane;
  }

  #forgetIdleLanes() {
    for (const [key, lane] of this.#sequences) {
      if (lane.calls.count > 0) continue;
      lane.release();
      this.#sequences.delete(key);
    }
    // If most are busy, a search for each new key would take quadratic time.
    this.#forgetAt = Math.max(MOST_LANES, this.#sequences.size * 2);
  }
}

exports.Sidecar = Sidecar;
