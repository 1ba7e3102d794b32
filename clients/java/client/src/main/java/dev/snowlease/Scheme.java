package dev.snowlease;

import java.util.function.Predicate;
import java.util.regex.Pattern;

/** One kind of value: the routes that give it, and what it looks like. */
final class Scheme {
  static final Predicate<String> IS_SNOWFLAKE = value -> Text.wholeNumber(value) >= 0;
  static final Scheme SNOWFLAKES = new Scheme("", "/v1/id", "/v1/ids?count=", IS_SNOWFLAKE, false);
  private static final Pattern UUID = Pattern.compile("\\p{XDigit}{8}(?:-\\p{XDigit}{4}){3}-\\p{XDigit}{12}");

  final Predicate<String> isValue;
  final boolean isSequence;
  private final String blockQuery;
  private final String singleRoute;
  private final String batchRoute;

  private Scheme(
      String blockQuery, String singleRoute, String batchRoute, Predicate<String> isValue, boolean isSequence) {
    this.blockQuery = blockQuery;
    this.singleRoute = singleRoute;
    this.batchRoute = batchRoute;
    this.isValue = isValue;
    this.isSequence = isSequence;
  }

  static Scheme uuids(int version) {
    String route = "/v1/uuid?version=" + version;
    return new Scheme("&uuid=" + version, route, route + "&count=", value -> UUID.matcher(value).matches(), false);
  }

  static Scheme sequence(String key) {
    String encoded = Text.percentEncode(key);
    String route = "/v1/sequences/" + encoded + "/next";
    return new Scheme("&sequence=" + encoded, route, route + "?count=", Scheme::isSequenceValue, true);
  }

  /** Makes one request to the block route. */
  Block fetchBlock(Call call, int count, boolean asNumbers, Runnable onHalfUsed) throws Failure {
    String route = "/v1/block?count=" + count + blockQuery + (asNumbers && isSequence ? "&integers=true" : "");
    long sentMillis = System.currentTimeMillis();
    long sentNanos = System.nanoTime();
    return call.get(route, body -> Block.parse(body, this, sentNanos, sentMillis, onHalfUsed));
  }

  /** Makes one request to a plain route. */
  Values fetchPlain(Call call, Demand demand) throws Failure {
    String route = demand.isBatch ? batchRoute + demand.count : singleRoute;
    return call.get(route, body -> Values.ofLines(body, demand.count, isValue));
  }

  private static boolean isSequenceValue(String value) {
    boolean hasDigit = false;
    for (int at = 0; at < value.length(); at++) {
      char character = value.charAt(at);
      if (character <= ' ') {
        return false;
      }
      hasDigit |= character >= '0' && character <= '9';
    }
    return hasDigit;
  }
}
