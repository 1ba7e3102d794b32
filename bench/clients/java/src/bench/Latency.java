package bench;

import java.util.Arrays;
import java.util.function.LongSupplier;

/** The time of single calls at a steady pace, which JMH cannot set. Each figure includes one reading of the clock. */
final class Latency {
  private static final int CALLS_A_SECOND = 100_000;
  private static final long GAP_NANOS = 1_000_000_000L / CALLS_A_SECOND;
  private static final int WARM_UP_SECONDS = 2;
  private static final int ROUNDS = 5;

  private Latency() { }

  /** The median of the rounds' p99.9, in nanoseconds. */
  static double p999(LongSupplier generator) {
    long[] nanos = new long[CALLS_A_SECOND];
    for (int second = 0; second < WARM_UP_SECONDS; second++) {
      timeCalls(generator, nanos);
    }
    long[][] rounds = new long[ROUNDS][CALLS_A_SECOND];
    for (long[] round : rounds) {
      timeCalls(generator, round);
    }
    // Sorted only now, so that the pace never breaks.
    return Report.median(Arrays.stream(rounds).mapToDouble(round -> {
      Arrays.sort(round);
      return round[round.length - round.length / 1_000];
    }));
  }

  private static void timeCalls(LongSupplier generator, long[] nanos) {
    long due = System.nanoTime();
    long last = 0;
    for (int call = 0; call < nanos.length; call++) {
      due += GAP_NANOS;
      long began;
      do {
        began = System.nanoTime();
      } while (began - due < 0);
      long id = generator.getAsLong();
      nanos[call] = System.nanoTime() - began;
      if (id <= last) {
        throw new IllegalStateException(id + " came after " + last);
      }
      last = id;
    }
  }
}
