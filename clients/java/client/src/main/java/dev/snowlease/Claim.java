package dev.snowlease;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;

/** Values that are one caller's alone. */
final class Claim {
  private final Values values;
  private final int start;
  private final int count;

  Claim(Values values, int start, int count) {
    this.values = values;
    this.start = start;
    this.count = count;
  }

  long number() {
    return values.number(start);
  }

  String text() {
    return values.text(start);
  }

  long[] numbers() {
    long[] numbers = new long[count];
    Arrays.setAll(numbers, index -> values.number(start + index));
    return numbers;
  }

  <T> List<T> list(Function<String, T> fromText) {
    List<T> list = new ArrayList<>(count);
    for (int index = start; index < start + count; index++) {
      list.add(fromText.apply(values.text(index)));
    }
    return list;
  }
}
