package dev.snowlease;

import java.util.Arrays;
import java.util.List;
import java.util.function.Predicate;

/** The values of one reply, in order. They never change. */
abstract class Values {
  static final int MAX_COUNT = 10_000_000;
  static final Values NONE = new Listed(new String[0]);
  private static final int MAX_DIGITS = 64;

  final int size;
  /** Whether they are known not to be numbers. */
  final boolean hasPrefix;

  private Values(int size, boolean hasPrefix) {
    this.size = size;
    this.hasPrefix = hasPrefix;
  }

  /** Reads a plain route's reply. */
  static Values ofLines(String body, int count, Predicate<String> isValue) throws MalformedException {
    String[] lines = body.trim().split("\n", count + 1);
    if (lines.length != count) {
      throw new MalformedException("does not have " + count + (count == 1 ? " line" : " lines"));
    }
    return checked(new Listed(lines), count, isValue);
  }

  /** Reads the block route's reply. */
  static Values ofBlock(JsonObject block, Predicate<String> isValue) throws MalformedException {
    if (block.has("runs")) {
      // The values of runs differ only in their digits, so the first speaks for all.
      return checked(Runs.parse(block), 1, isValue);
    }
    Values values = new Listed(block.texts("values").toArray(new String[0]));
    return checked(values, values.size, isValue);
  }

  private static Values checked(Values values, int count, Predicate<String> isValue) throws MalformedException {
    if (values.size == 0) {
      throw new MalformedException("has no value");
    }
    for (int index = 0; index < count; index++) {
      if (!isValue.test(values.text(index))) {
        throw new MalformedException("has a value of another kind");
      }
    }
    return values;
  }

  abstract String text(int index);

  /** Refuses a value that is not a number. */
  abstract long number(int index);

  /** How many of the first values are plain numbers that lie {@link #stride} apart. */
  int evenlySpaced() {
    return 0;
  }

  long stride() {
    return 0;
  }

  /** Values that came one by one. */
  private static final class Listed extends Values {
    private final String[] texts;

    Listed(String[] texts) {
      super(texts.length, false);
      this.texts = texts;
    }

    @Override
    String text(int index) {
      return texts[index];
    }

    @Override
    long number(int index) {
      return Arguments.valueAsNumber(texts[index]);
    }
  }

  /** Values that came as runs of evenly spaced numbers. */
  private static final class Runs extends Values {
    /** The index of each run's first value. */
    private final int[] starts;
    private final long[] firsts;
    private final long[] strides;
    private final String prefix;
    private final int digits;

    private Runs(int size, int[] starts, long[] firsts, long[] strides, String prefix, int digits) {
      super(size, prefix != null);
      this.starts = starts;
      this.firsts = firsts;
      this.strides = strides;
      this.prefix = prefix != null ? prefix : "";
      this.digits = digits;
    }

    static Runs parse(JsonObject block) throws MalformedException {
      List<JsonObject> runs = block.objects("runs");
      int[] starts = new int[runs.size()];
      long[] firsts = new long[runs.size()];
      long[] strides = new long[runs.size()];
      int size = 0;
      long last = -1;
      for (int at = 0; at < runs.size(); at++) {
        JsonObject run = runs.get(at);
        int count = (int) run.number("count", 1, MAX_COUNT - size);
        starts[at] = size;
        firsts[at] = run.quotedNumber("first");
        long longestStride = count == 1 ? Long.MAX_VALUE : (Long.MAX_VALUE - firsts[at]) / (count - 1);
        strides[at] = run.number("stride", 1, longestStride);
        if (firsts[at] <= last) {
          throw new MalformedException("has runs that do not increase");
        }
        last = firsts[at] + (count - 1) * strides[at];
        size += count;
      }
      int digits = block.has("digits") ? (int) block.number("digits", 0, MAX_DIGITS) : 0;
      return new Runs(size, starts, firsts, strides, block.textOrNull("prefix"), digits);
    }

    @Override
    String text(int index) {
      return Text.serial(prefix, digits, withoutPrefix(index));
    }

    @Override
    long number(int index) {
      if (hasPrefix) {
        throw Arguments.notANumber(text(index));
      }
      return withoutPrefix(index);
    }

    @Override
    int evenlySpaced() {
      if (hasPrefix) {
        return 0;
      }
      return starts.length == 1 ? size : starts[1];
    }

    @Override
    long stride() {
      return strides[0];
    }

    private long withoutPrefix(int index) {
      int found = Arrays.binarySearch(starts, index);
      int run = found >= 0 ? found : -found - 2;
      return firsts[run] + (index - starts[run]) * strides[run];
    }
  }
}
