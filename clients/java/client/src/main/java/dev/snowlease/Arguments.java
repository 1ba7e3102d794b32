package dev.snowlease;

import java.nio.charset.StandardCharsets;
import java.util.regex.Pattern;

/** The sidecar's rules for arguments, so that a block in hand and the fake refuse what a round trip would. */
final class Arguments {
  static final int MAX_BATCH = 100_000;
  private static final int MAX_KEY_BYTES = 253;
  private static final Pattern SHARD_KEY = Pattern.compile("[0-9]{1,64}");
  private static final Pattern DIGITS = Pattern.compile("[0-9]{1,1000}");

  private Arguments() { }

  static int count(int count) {
    if (count < 1 || count > MAX_BATCH) {
      throw refusal("bad-count", "the count " + count + " is not from 1 to " + MAX_BATCH,
          "ask for a count in that range, in several requests if need be");
    }
    return count;
  }

  static int shards(int shards) {
    if (shards < 1) {
      throw refusal("bad-shards", shards + " is not a number of shards", "pass 1 or more");
    }
    return shards;
  }

  static int uuidVersion(int version) {
    if (version != 7 && version != 4) {
      throw refusal("bad-version", "there are no UUIDs of version " + version, "use 7 or 4");
    }
    return version;
  }

  static String shardKey(String given) {
    String key = Text.strip(given);
    if (!SHARD_KEY.matcher(key).matches()) {
      throw refusal("bad-key", "the shard key " + Text.quote(given) + " is not a whole number of 1 to 64 digits",
          "pass the number that you shard on");
    }
    return key;
  }

  /** Turns a short text into decimal, which an older sidecar reads too. A short text never has a suffix. */
  static String id(String given, boolean suffixed) {
    String id = Text.strip(given);
    if (DIGITS.matcher(id).matches()) {
      return id;
    }
    TextFormat format = TextFormat.of(id);
    if (format == null || suffixed) {
      throw badId(given);
    }
    return Long.toString(format.parse(id));
  }

  static TextFormat format(TextFormat format) {
    if (format == null) {
      throw refusal("bad-parameter", "the format is null", "pass TextFormat.BASE62 or TextFormat.BASE32");
    }
    return format;
  }

  static RefusedException badId(String given) {
    return refusal("bad-id", Text.quote(given) + " is not an ID of this layout",
        "pass a snowflake ID in decimal digits, or with no suffix in base 62 or 32, or a UUID as a java.util.UUID");
  }

  /** The key as the sidecar reads it. Two spellings of one key must share a lane, or they would not be in order. */
  static String sequenceKey(String given) {
    String key = Text.strip(given);
    if (key.isEmpty() || key.equalsIgnoreCase("snowflake") || key.codePoints().anyMatch(Arguments::isBarredFromKeys)
        || key.getBytes(StandardCharsets.UTF_8).length > MAX_KEY_BYTES) {
      throw refusal("bad-sequence-key", Text.quote(given) + " cannot be a sequence's key",
          "use 1 to " + MAX_KEY_BYTES + " bytes without spaces, and not \"snowflake\"");
    }
    return key;
  }

  /** With zeros in front, a value would not read the same as a number. */
  static long valueAsNumber(String value) {
    long number = Text.wholeNumber(value);
    if (number < 0 || value.length() > 1 && value.charAt(0) == '0') {
      throw notANumber(value);
    }
    return number;
  }

  static RefusedException notANumber(String value) {
    return refusal("wrong-sequence-shape", "a value such as " + Text.quote(value) + " is not a 64-bit number",
        "draw it as text, with next()");
  }

  static RefusedException refusal(String code, String detail, String remedy) {
    return new RefusedException(400, code, detail, remedy);
  }

  private static boolean isBarredFromKeys(int character) {
    // Half of a surrogate pair would be sent as "?", which is another key.
    return Text.isSpace(character) || Character.isISOControl(character)
        || Character.getType(character) == Character.SURROGATE;
  }
}
