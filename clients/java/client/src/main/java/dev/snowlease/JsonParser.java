package dev.snowlease;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads JSON as maps, lists, strings, booleans, nulls, longs and, for all other numbers, doubles. */
final class JsonParser {
  private static final int MAX_DEPTH = 64;
  private static final Pattern NUMBER = Pattern.compile("-?(?:0|[1-9][0-9]*)(?:\\.[0-9]+)?(?:[eE][+-]?[0-9]+)?");
  private static final Pattern CODE_UNIT = Pattern.compile("\\p{XDigit}{4}");
  private static final String ESCAPES = "\"\\/bfnrt";
  private static final String ESCAPED = "\"\\/\b\f\n\r\t";

  private final String text;
  private int at;

  private JsonParser(String text) {
    this.text = text;
  }

  static Object parse(String text) throws MalformedException {
    JsonParser parser = new JsonParser(text);
    Object value = parser.value(0);
    parser.skipSpace();
    require(parser.at == text.length());
    return value;
  }

  private Object value(int depth) throws MalformedException {
    require(depth <= MAX_DEPTH);
    if (accept("\"")) {
      return restOfString();
    } else if (accept("{")) {
      return restOfObject(depth);
    } else if (accept("[")) {
      return restOfArray(depth);
    } else if (accept("true")) {
      return true;
    } else if (accept("false")) {
      return false;
    }
    return accept("null") ? null : number();
  }

  private Map<String, Object> restOfObject(int depth) throws MalformedException {
    Map<String, Object> fields = new HashMap<>();
    while (!accept("}")) {
      require((fields.isEmpty() || accept(",")) && accept("\""));
      String name = restOfString();
      require(accept(":"));
      fields.put(name, value(depth + 1));
    }
    return fields;
  }

  private List<Object> restOfArray(int depth) throws MalformedException {
    List<Object> items = new ArrayList<>();
    while (!accept("]")) {
      require(items.isEmpty() || accept(","));
      items.add(value(depth + 1));
    }
    return items;
  }

  private String restOfString() throws MalformedException {
    StringBuilder string = new StringBuilder();
    for (char character = next(); character != '"'; character = next()) {
      require(character >= ' ');
      string.append(character == '\\' ? restOfEscape() : character);
    }
    return string.toString();
  }

  private char restOfEscape() throws MalformedException {
    char letter = next();
    if (letter == 'u') {
      return (char) Integer.parseInt(match(CODE_UNIT), 16);
    }
    require(ESCAPES.indexOf(letter) >= 0);
    return ESCAPED.charAt(ESCAPES.indexOf(letter));
  }

  private Object number() throws MalformedException {
    String number = match(NUMBER);
    try {
      return Long.valueOf(number);
    } catch (NumberFormatException notALong) {
      return Double.valueOf(number);
    }
  }

  private String match(Pattern pattern) throws MalformedException {
    Matcher matcher = pattern.matcher(text).region(at, text.length());
    require(matcher.lookingAt());
    at = matcher.end();
    return matcher.group();
  }

  private char next() throws MalformedException {
    require(at < text.length());
    return text.charAt(at++);
  }

  private boolean accept(String token) {
    skipSpace();
    boolean found = text.startsWith(token, at);
    if (found) {
      at += token.length();
    }
    return found;
  }

  private void skipSpace() {
    while (at < text.length() && " \t\r\n".indexOf(text.charAt(at)) >= 0) {
      at++;
    }
  }

  private static void require(boolean holds) throws MalformedException {
    if (!holds) {
      throw new MalformedException("is not JSON");
    }
  }
}
