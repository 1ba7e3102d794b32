"use strict";

// Arguments are checked before a block, the sidecar or the fake is asked, so that all three refuse the same, with the
// sidecar's codes.

const { quote, refusal } = require("./errors.js");
const { formatOf, parseId } = require("./text.js");

const LARGEST_BATCH = 100_000;
const MOST_SHARDS = 2 ** 32 - 1;
const LONGEST_KEY_BYTES = 253;
const DIGITS = /^\d{1,64}$/;
const UUID = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/i;

/**
 * The text of a string, a bigint or a safe integer. Anything else gives "".
 * @param {unknown} given
 */
function textOf(given) {
  if (typeof given === "string") return given.trim();
  return typeof given === "bigint" || Number.isSafeInteger(given) ? String(given) : "";
}

/**
 * @param {unknown} given
 * @param {number} most
 */
function fromOneTo(given, most) {
  const text = textOf(given);
  const number = DIGITS.test(text) ? Number(text) : 0;
  return number >= 1 && number <= most ? number : undefined;
}

/**
 * @param {unknown} given
 * @param {string} code
 */
function refuseRounded(given, code) {
  if (Number.isInteger(given) && !Number.isSafeInteger(given)) {
    const detail = `the Number ${given} is too large to be exact, and may have been rounded already`;
    throw refusal(code, detail, "keep it as a string or a bigint from where it is first read");
  }
}

/** @param {unknown} given */
function checkCount(given) {
  const count = fromOneTo(given, LARGEST_BATCH);
  if (count !== undefined) return count;
  const detail = `the count ${quote(given)} is not a whole number from 1 to ${LARGEST_BATCH}`;
  throw refusal("bad-count", detail, "ask for a count in that range, in several calls if need be");
}

/** @param {unknown} given */
function checkShards(given) {
  const shards = fromOneTo(given, MOST_SHARDS);
  if (shards !== undefined) return shards;
  const detail = `shards ${quote(given)} is not a whole number from 1 to ${MOST_SHARDS}`;
  throw refusal("bad-shards", detail, "pass the number of shards");
}

/** @param {unknown} given */
function checkShardKey(given) {
  refuseRounded(given, "bad-key");
  const key = textOf(given);
  if (DIGITS.test(key)) return key;
  const detail = `the shard key ${quote(given)} is not a whole number of 1 to 64 digits`;
  throw refusal("bad-key", detail, "pass the number that you shard on");
}

/** @param {unknown} given */
function checkSequenceKey(given) {
  const key = textOf(given);
  const fits = key !== "" && Buffer.byteLength(key) <= LONGEST_KEY_BYTES;
  if (fits && !/[\p{White_Space}\p{Cc}\p{Cs}]/u.test(key) && !/^snowflake$/i.test(key)) return key;
  const remedy = `use 1 to ${LONGEST_KEY_BYTES} bytes with no spaces, other than "snowflake"`;
  throw refusal("bad-sequence-key", `${quote(given)} cannot be a sequence's key`, remedy);
}

/**
 * @param {unknown} given
 * @returns {4 | 7}
 */
function checkUuidVersion(given) {
  const version = given === 7 || given === 4 ? given : fromOneTo(given, 7);
  if (version === 7 || version === 4) return version;
  throw refusal("bad-version", `there is no UUID version ${quote(given)} here`, "use 7 or 4");
}

/**
 * Turns a short text into decimal, which an older sidecar reads too.
 * @param {unknown} given
 * @param {unknown} named Its format.
 * @param {boolean} suffixed
 */
function checkId(given, named, suffixed) {
  refuseRounded(given, "bad-id");
  const id = textOf(given);
  const format = named ?? (DIGITS.test(id) ? undefined : formatOf(id));
  if (format !== undefined) {
    if (suffixed) throw refusal("bad-id", "an ID as short text never has a suffix", "leave out suffixed");
    return parseId(given, format);
  }
  if (DIGITS.test(id)) return id;
  const uuid = id.replace(/^(\w{8})(\w{4})(\w{4})(\w{4})(\w{12})$/, "$1-$2-$3-$4-$5");
  if (UUID.test(uuid)) return uuid;
  throw refusal("bad-id", `${quote(given)} is not an ID`, "pass decimal digits, base62, base32 or a UUID");
}

/** @param {unknown} given */
function checkDecodeOptions(given) {
  const options = given ?? {};
  const { shards, suffixed, format, ...others } = /** @type {Record<string, unknown>} */ (options);
  if (typeof options !== "object" || Object.keys(others).length > 0 || typeof (suffixed ?? false) !== "boolean") {
    throw refusal(
      "bad-parameter",
      "decode cannot use these options",
      "pass { shards: NUMBER, suffixed: BOOLEAN, format: NAME }",
    );
  }
  return {
    shards: shards === undefined || shards === null ? undefined : checkShards(shards),
    suffixed: !!suffixed,
    format,
  };
}

exports.UUID = UUID;
exports.checkCount = checkCount;
exports.checkDecodeOptions = checkDecodeOptions;
exports.checkId = checkId;
exports.checkSequenceKey = checkSequenceKey;
exports.checkShardKey = checkShardKey;
exports.checkShards = checkShards;
exports.checkUuidVersion = checkUuidVersion;
