"use strict";

const check = require("./arguments.js");
const { formatNamed } = require("./text.js");

/** @import * as Api from "../types/index.js" */

/**
 * @typedef {{ gene: string, shards: number } | { suffix: string }} Routing
 *
 * @typedef {object} Source Where values come from: a sidecar, or the fake's memory. Its arguments have been checked.
 * @property {() => string | Promise<string>} id
 * @property {(count: number) => string[] | Promise<string[]>} ids
 * @property {(count: number, routing: Routing) => Promise<string[]>} routedIds
 * @property {(key: string) => string | Promise<string>} value
 * @property {(key: string) => bigint | Promise<bigint>} number
 * @property {(key: string, count: number) => string[] | Promise<string[]>} values
 * @property {(version: 4 | 7) => string | Promise<string>} uuid
 * @property {(count: number, version: 4 | 7) => string[] | Promise<string[]>} uuids
 * @property {(id: string, shards: number | undefined, suffixed: boolean) => Promise<Api.Decoded>} decode
 * @property {() => Promise<Api.Status>} status
 * @property {() => Promise<void>} close
 */

/** The methods that the client and the fake share. types/index.d.ts documents them. */
class Client {
  #source;

  /** @param {Source} source */
  constructor(source) {
    this.#source = source;
  }

  async nextId() {
    return this.#source.id();
  }

  /** @param {unknown} count */
  async nextIds(count) {
    return this.#source.ids(check.checkCount(count));
  }

  /** @param {unknown} format */
  async nextTextId(format) {
    const named = formatNamed(format);
    const id = this.#source.id();
    return named.write(BigInt(typeof id === "string" ? id : await id));
  }

  /**
   * @param {unknown} count
   * @param {unknown} format
   */
  async nextTextIds(count, format) {
    const named = formatNamed(format);
    return (await this.nextIds(count)).map((id) => named.write(BigInt(id)));
  }

  /**
   * @param {unknown} key
   * @param {unknown} shards
   */
  async nextGeneId(key, shards) {
    return /** @type {string} */ ((await this.nextGeneIds(key, shards, 1))[0]);
  }

  /**
   * @param {unknown} key
   * @param {unknown} shards
   * @param {unknown} count
   */
  async nextGeneIds(key, shards, count) {
    const routing = { gene: check.checkShardKey(key), shards: check.checkShards(shards) };
    return this.#source.routedIds(check.checkCount(count), routing);
  }

  /** @param {unknown} key */
  async nextSuffixId(key) {
    return /** @type {string} */ ((await this.nextSuffixIds(key, 1))[0]);
  }

  /**
   * @param {unknown} key
   * @param {unknown} count
   */
  async nextSuffixIds(key, count) {
    return this.#source.routedIds(check.checkCount(count), { suffix: check.checkShardKey(key) });
  }

  /** @param {unknown} key */
  async nextValue(key) {
    return this.#source.value(check.checkSequenceKey(key));
  }

  /**
   * @param {unknown} given
   * @returns {Api.Sequence}
   */
  sequence(given) {
    // A handle has only the key, so it goes on working when the client has forgotten its lane.
    const key = check.checkSequenceKey(given);
    return {
      key,
      next: async () => this.#source.value(key),
      nextNumber: async () => this.#source.number(key),
      nextValues: async (count) => this.#source.values(key, check.checkCount(count)),
    };
  }

  /** @param {unknown} [version] */
  async nextUuid(version) {
    return this.#source.uuid(check.checkUuidVersion(version ?? 7));
  }

  /**
   * @param {unknown} count
   * @param {unknown} [version]
   */
  async nextUuids(count, version) {
    return this.#source.uuids(check.checkCount(count), check.checkUuidVersion(version ?? 7));
  }

  /**
   * @param {unknown} id
   * @param {unknown} [options]
   */
  async decode(id, options) {
    const { shards, suffixed, format } = check.checkDecodeOptions(options);
    return this.#source.decode(check.checkId(id, format, suffixed), shards, suffixed);
  }

  async status() {
    return this.#source.status();
  }

  async close() {
    return this.#source.close();
  }
}

exports.Client = Client;
