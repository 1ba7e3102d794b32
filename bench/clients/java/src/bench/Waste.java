package bench;

import dev.snowlease.Snowlease;
import dev.snowlease.Statistics;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;

/** The share of a new client's values that it throws away at a steady rate, with those that it holds at the end. */
final class Waste {
  private static final int SECONDS = 5;

  private Waste() { }

  static double percent(int callsASecond, Consumer<Snowlease> draw) {
    Snowlease ids = Snowlease.connect();
    long start = System.nanoTime();
    for (long call = 0; call < (long) SECONDS * callsASecond; call++) {
      long due = start + call * 1_000_000_000L / callsASecond;
      while (due - System.nanoTime() > 0) {
        LockSupport.parkNanos(due - System.nanoTime());
      }
      draw.accept(ids);
    }
    ids.close();
    Statistics totals = ids.statistics();
    return 100.0 * totals.thrownAway() / (totals.thrownAway() + totals.handedOut());
  }
}
