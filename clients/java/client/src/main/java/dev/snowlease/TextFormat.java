package dev.snowlease;

import java.util.Arrays;
import java.util.Locale;

/** A way to write a snowflake ID as short text. Texts have a fixed width, and sort as their numbers do. */
public enum TextFormat {
  /** 11 digits and letters. Case matters, so a column that holds it must be case-sensitive. */
  BASE62("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz", 11),
  /** Crockford's, with 13 digits and capital letters. */
  BASE32("0123456789ABCDEFGHJKMNPQRSTVWXYZ", 13);

  private final String alphabet;
  private final int width;

  TextFormat(String alphabet, int width) {
    this.alphabet = alphabet;
    this.width = width;
  }

  /**
   * Writes any snowflake ID, also one with a gene, as the sidecar does.
   *
   * @throws RefusedException if it is negative
   */
  public String encode(long id) {
    if (id < 0) {
      throw Arguments.badId(Long.toString(id));
    }
    char[] text = new char[width];
    long rest = id;
    for (int at = width - 1; at >= 0; at--) {
      // By a constant, which is several times as fast.
      long higher = this == BASE62 ? rest / 62 : rest / 32;
      text[at] = alphabet.charAt((int) (rest - higher * alphabet.length()));
      rest = higher;
    }
    return new String(text);
  }

  /**
   * The ID that a text stands for. In base 32, case and hyphens do not matter, I and L are 1, and O is 0.
   *
   * @throws RefusedException if it is no ID in this format
   */
  public long parse(String text) {
    long id = read(Text.strip(text));
    if (id < 0) {
      throw Arguments.refusal("bad-id", Text.quote(text) + " is not an ID in " + this,
          "pass all " + width + " of its characters");
    }
    return id;
  }

  /** The format that a text fits, or null. The widths differ, so at most one does. */
  static TextFormat of(String text) {
    return Arrays.stream(values()).filter(format -> format.read(text) >= 0).findFirst().orElse(null);
  }

  /** Gives -1 for text of another width, with a foreign character, or above 63 bits. */
  private long read(String text) {
    String symbols = this == BASE32 ? asCrockfordReads(text) : text;
    if (symbols.length() != width) {
      return -1;
    }
    long id = 0;
    for (int at = 0; at < width; at++) {
      int digit = alphabet.indexOf(symbols.charAt(at));
      if (digit < 0 || id > (Long.MAX_VALUE - digit) / alphabet.length()) {
        return -1;
      }
      id = id * alphabet.length() + digit;
    }
    return id;
  }

  private static String asCrockfordReads(String text) {
    // A first hyphen is the sign of a negative number, and some foreign letters have an ASCII capital.
    if (text.startsWith("-") || text.chars().anyMatch(symbol -> symbol > 'z')) {
      return "";
    }
    return text.toUpperCase(Locale.ROOT).replace("-", "").replace('I', '1').replace('L', '1').replace('O', '0');
  }
}
