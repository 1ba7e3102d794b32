package dev.snowlease;

import java.util.List;

/** A handle to one sequence, for any number of threads. It goes on working after its client is closed. */
public interface Sequence {
  /** The next value as a number. A serial that is not one is refused, as {@code wrong-sequence-shape}. */
  long nextLong();

  /** The next value as text, such as {@code 42} or {@code SO20261225000042}. */
  String next();

  /** The next 1 to 100,000 values as text, in at most one round trip. */
  List<String> nextValues(int count);
}
