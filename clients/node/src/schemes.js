"use strict";

// The routes of each scheme, and what its values look like.

const { UUID } = require("./arguments.js");
const { quote, refusal } = require("./errors.js");

/**
 * @typedef {object} Scheme
 * @property {string} one The plain route for one value.
 * @property {string} many The plain route for a batch, up to its count.
 * @property {string} block The block route, up to its count.
 * @property {RegExp} form
 */

const LARGEST_NUMBER = 2n ** 63n - 1n;

/** @type {Scheme} */
const SNOWFLAKES = { one: "/v1/id", many: "/v1/ids?count=", block: "/v1/block?count=", form: /^\d+$/ };

/**
 * @param {4 | 7} version
 * @returns {Scheme}
 */
function uuids(version) {
  const one = `/v1/uuid?version=${version}`;
  return { one, many: `${one}&count=`, block: `/v1/block?uuid=${version}&count=`, form: UUID };
}

/**
 * @param {string} key
 * @returns {Scheme}
 */
function sequence(key) {
  const encoded = encodeURIComponent(key);
  const one = `/v1/sequences/${encoded}/next`;
  return { one, many: `${one}?count=`, block: `/v1/block?sequence=${encoded}&count=`, form: /./ };
}

/** @param {string} detail */
function notANumber(detail = "the sequence's values are serials, not numbers") {
  return refusal("wrong-sequence-shape", detail, "call next(), which gives text");
}

/**
 * As for the sidecar, a value is a number only if it fits 64 bits and prints as itself.
 * @param {string} value
 */
function numberOf(value) {
  const number = /^(?:0|[1-9]\d{0,18})$/.test(value) ? BigInt(value) : undefined;
  if (number !== undefined && number <= LARGEST_NUMBER) return number;
  throw notANumber(`the sequence's value ${quote(value)} is not a number`);
}

exports.LARGEST_NUMBER = LARGEST_NUMBER;
exports.SNOWFLAKES = SNOWFLAKES;
exports.notANumber = notANumber;
exports.numberOf = numberOf;
exports.sequence = sequence;
exports.uuids = uuids;
