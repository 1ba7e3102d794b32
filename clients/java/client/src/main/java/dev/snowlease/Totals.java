package dev.snowlease;

import java.util.concurrent.atomic.LongAdder;

/** A client's running totals, without what its lanes' stocks still count for themselves. */
final class Totals {
  final LongAdder handedOut = new LongAdder();
  final LongAdder thrownAway = new LongAdder();
  final LongAdder requests = new LongAdder();
  final LongAdder retries = new LongAdder();
  final LongAdder failures = new LongAdder();
  final LongAdder waitedNanos = new LongAdder();

  Statistics plus(long handedOutOfStock) {
    return new Statistics(handedOut.sum() + handedOutOfStock, thrownAway.sum(), requests.sum(), retries.sum(),
        failures.sum(), waitedNanos.sum());
  }
}
