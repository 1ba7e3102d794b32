"use strict";

const { Client } = require("./client.js");
const { SnowleaseError } = require("./errors.js");
const { Memory } = require("./memory.js");
const { DEFAULT_TIMEOUT_MS, readSettings } = require("./settings.js");
const { Sidecar } = require("./sidecar.js");
const { encodeId, parseId } = require("./text.js");

/** @import * as Api from "../types/index.js" */

class Snowlease extends Client {
  /** @param {number | Api.SnowleaseOptions} [options] */
  constructor(options) {
    super(new Sidecar(readSettings(options, process.env)));
  }
}

class FakeSnowlease extends Client {
  #memory;

  /** @param {Api.FakeOptions} [options] */
  constructor(options) {
    const memory = new Memory(options ?? {});
    super(memory);
    this.#memory = memory;
  }

  /** @param {string | null} code */
  failWith(code) {
    this.#memory.failingWith = code ?? undefined;
  }
}

exports.DEFAULT_TIMEOUT_MS = DEFAULT_TIMEOUT_MS;
exports.FakeSnowlease = FakeSnowlease;
exports.Snowlease = Snowlease;
exports.SnowleaseError = SnowleaseError;
exports.encodeId = encodeId;
exports.parseId = parseId;
