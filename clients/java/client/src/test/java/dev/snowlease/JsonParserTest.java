package dev.snowlease;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class JsonParserTest {
  @Test
  void whatIsWrittenIsReadBackAndNoPartOfItIs() throws MalformedException {
    for (int seed = 0; seed < 500; seed++) {
      StringBuilder text = new StringBuilder("[");
      Object value = write(new Random(seed), 0, text);
      String whole = text.append(']').toString();
      assertEquals(Collections.singletonList(value), JsonParser.parse(whole), "seed " + seed);
      String part = whole.substring(0, seed % whole.length());
      assertThrows(MalformedException.class, () -> JsonParser.parse(part), "seed " + seed);
    }
  }

  @Test
  void damagedTextIsReadOrRefusedAndNeverCrashes() {
    int refused = 0;
    for (int seed = 0; seed < 3_000; seed++) {
      Random random = new Random(seed);
      StringBuilder text = new StringBuilder();
      write(random, 0, text);
      String damage = "{}[]\",:\\u-e.0 \0";
      text.setCharAt(random.nextInt(text.length()), damage.charAt(random.nextInt(damage.length())));
      try {
        JsonParser.parse(text.toString());
      } catch (MalformedException expected) {
        refused++;
      }
    }
    assertTrue(refused > 1_000, refused + " were refused");
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "[1,]", "[,1]", "{\"a\":1,}", "{a:1}", "01", "1 1", "\"\\x\"", "\"\\u12\"", "+1", "nul"})
  void whatIsNotJsonIsRefused(String text) {
    assertThrows(MalformedException.class, () -> JsonParser.parse(text));
  }

  @Test
  void deepNestingIsRefusedBeforeTheStackOverflows() {
    assertThrows(MalformedException.class, () -> JsonParser.parse(String.join("", Collections.nCopies(500_000, "["))));
  }

  @Test
  void shortEscapesAreRead() throws MalformedException {
    assertEquals("\"\\/\b\f\n\r\t", JsonParser.parse("\"\\\"\\\\\\/\\b\\f\\n\\r\\t\""));
  }

  private static Object write(Random random, int depth, StringBuilder text) {
    text.append(random.nextBoolean() ? "" : " \n");
    int kind = random.nextInt(depth < 3 ? 7 : 5);
    if (kind < 4) {
      Object scalar = new Object[] {null, random.nextBoolean(), random.nextLong(), random.nextGaussian() * 1e9}[kind];
      text.append(scalar);
      return scalar;
    }
    if (kind == 4) {
      return writeString(random, text);
    }
    List<Object> items = new ArrayList<>();
    Map<String, Object> fields = new HashMap<>();
    text.append(kind == 5 ? '[' : '{');
    for (int left = random.nextInt(4); left > 0; left--) {
      if (kind == 5) {
        items.add(write(random, depth + 1, text));
      } else {
        fields.put(writeString(random, text), write(random, depth + 1, text.append(':')));
      }
      text.append(left > 1 ? "," : "");
    }
    text.append(kind == 5 ? ']' : '}');
    return kind == 5 ? items : fields;
  }

  private static String writeString(Random random, StringBuilder text) {
    StringBuilder string = new StringBuilder();
    text.append('"');
    for (int left = random.nextInt(6); left > 0; left--) {
      char character = (char) random.nextInt(random.nextBoolean() ? 128 : 65_536);
      string.append(character);
      text.append(Character.isLetter(character) ? character : String.format("\\u%04x", (int) character));
    }
    text.append('"');
    return string.toString();
  }
}
