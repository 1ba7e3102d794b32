"use strict";

// A snowflake as short text. Texts have a fixed width, and sort as their numbers do.

const { quote, refusal } = require("./errors.js");

const LARGEST_ID = 2n ** 63n - 1n;
/** Each half of an ID then fits a Number, which divides much faster than a bigint. */
const LOW_WIDTH = 6;

class TextFormat {
  #alphabet;
  #width;
  #lowSize;
  #tidy;

  /**
   * @param {string} alphabet
   * @param {number} width
   * @param {(text: string) => string} tidy
   */
  constructor(alphabet, width, tidy) {
    this.#alphabet = alphabet;
    this.#width = width;
    this.#lowSize = BigInt(alphabet.length ** LOW_WIDTH);
    this.#tidy = tidy;
    this.name = `base${alphabet.length}`;
  }

  /** @param {bigint} id */
  write(id) {
    const [high, low] = [Number(id / this.#lowSize), Number(id % this.#lowSize)];
    return this.#spell(high, this.#width - LOW_WIDTH) + this.#spell(low, LOW_WIDTH);
  }

  /**
   * Gives undefined for text of another width, with a foreign character, or above 63 bits.
   * @param {string} text
   */
  read(text) {
    const symbols = this.#tidy(text);
    if (symbols.length !== this.#width) return undefined;
    let id = 0n;
    for (const symbol of symbols) {
      const digit = this.#alphabet.indexOf(symbol);
      if (digit < 0) return undefined;
      id = id * BigInt(this.#alphabet.length) + BigInt(digit);
    }
    return id <= LARGEST_ID ? id : undefined;
  }

  /**
   * @param {number} number
   * @param {number} width
   */
  #spell(number, width) {
    const base = this.#alphabet.length;
    let text = "";
    for (let rest = number; text.length < width; rest = Math.floor(rest / base)) {
      text = this.#alphabet.charAt(rest % base) + text;
    }
    return text;
  }
}

/** @param {string} text */
function asCrockfordReads(text) {
  // A first hyphen is the sign of a negative number, and some foreign letters have an ASCII capital.
  if (!/^\w[\w-]*$/.test(text)) return "";
  return text.toUpperCase().replaceAll("-", "").replace(/[IL]/g, "1").replaceAll("O", "0");
}

const FORMATS = new Map(
  [
    new TextFormat("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz", 11, (text) => text),
    new TextFormat("0123456789ABCDEFGHJKMNPQRSTVWXYZ", 13, asCrockfordReads),
  ].map((format) => [format.name, format]),
);

/** @param {unknown} given */
function formatNamed(given) {
  const name = typeof given === "string" ? given : "";
  const format = FORMATS.get(name) ?? FORMATS.get(name.toLowerCase().replace(/[\s_-]/g, ""));
  if (format) return format;
  throw refusal("bad-parameter", `there is no format ${quote(given)}`, 'pass "base62" or "base32"');
}

/**
 * The format that a text fits, if any. Their widths differ, so at most one does.
 * @param {string} text
 */
function formatOf(text) {
  return [...FORMATS.values()].find((format) => format.read(text) !== undefined)?.name;
}

/**
 * @param {unknown} id
 * @param {unknown} format
 */
function encodeId(id, format) {
  const digits = typeof id === "string" || typeof id === "bigint" || Number.isSafeInteger(id) ? String(id).trim() : "";
  if (/^\d{1,64}$/.test(digits) && BigInt(digits) <= LARGEST_ID) return formatNamed(format).write(BigInt(digits));
  throw refusal(
    "bad-id",
    `${quote(id)} is not an ID of 63 bits`,
    "pass a snowflake with no suffix, as a string or a bigint",
  );
}

/**
 * @param {unknown} text
 * @param {unknown} format
 */
function parseId(text, format) {
  const named = formatNamed(format);
  const id = named.read(typeof text === "string" ? text.trim() : "");
  if (id !== undefined) return id.toString();
  const remedy = "pass a string with all 11 characters of base62, or all 13 of base32";
  throw refusal("bad-id", `${quote(text)} is not an ID in ${named.name}`, remedy);
}

exports.encodeId = encodeId;
exports.formatNamed = formatNamed;
exports.formatOf = formatOf;
exports.parseId = parseId;
