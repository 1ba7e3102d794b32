package dev.snowlease;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** A JSON object's fields, by type. A field that is missing or of another type makes the reply malformed. */
final class JsonObject {
  private final Map<?, ?> fields;

  private JsonObject(Object value) throws MalformedException {
    fields = cast(value, Map.class, "object");
  }

  static JsonObject parse(String text) throws MalformedException {
    return new JsonObject(JsonParser.parse(text));
  }

  boolean has(String name) {
    return fields.get(name) != null;
  }

  String text(String name) throws MalformedException {
    return cast(fields.get(name), String.class, name);
  }

  String textOrNull(String name) throws MalformedException {
    return has(name) ? text(name) : null;
  }

  boolean flag(String name) throws MalformedException {
    return cast(fields.get(name), Boolean.class, name);
  }

  long number(String name, long least, long most) throws MalformedException {
    return within(cast(fields.get(name), Long.class, name), least, most, name);
  }

  int natural(String name) throws MalformedException {
    return (int) number(name, 0, Integer.MAX_VALUE);
  }

  Integer naturalOrNull(String name) throws MalformedException {
    return has(name) ? Integer.valueOf(natural(name)) : null;
  }

  /** A number that comes as a string of digits. */
  long quotedNumber(String name) throws MalformedException {
    return within(Text.wholeNumber(text(name)), 0, Long.MAX_VALUE, name);
  }

  List<String> texts(String name) throws MalformedException {
    List<String> texts = new ArrayList<>();
    for (Object item : cast(fields.get(name), List.class, name)) {
      texts.add(cast(item, String.class, name));
    }
    return texts;
  }

  List<JsonObject> objects(String name) throws MalformedException {
    List<JsonObject> objects = new ArrayList<>();
    for (Object item : cast(fields.get(name), List.class, name)) {
      objects.add(new JsonObject(item));
    }
    return objects;
  }

  private static long within(long number, long least, long most, String name) throws MalformedException {
    if (number < least || number > most) {
      throw new MalformedException("has no usable " + name);
    }
    return number;
  }

  private static <T> T cast(Object value, Class<T> type, String name) throws MalformedException {
    if (!type.isInstance(value)) {
      throw new MalformedException("has no usable " + name);
    }
    return type.cast(value);
  }
}
