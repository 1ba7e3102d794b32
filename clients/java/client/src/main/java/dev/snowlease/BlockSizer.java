package dev.snowlease;

import java.util.concurrent.TimeUnit;

/** Chooses how many values a lane asks for: about 25 ms of its recent use. It reads no clock. */
final class BlockSizer {
  private static final long MEMORY_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

  /** About how many values were handed out in the last 100 ms. */
  private double recent;
  private long sinceNanos;
  private long handedOutBefore;
  private boolean startsAfresh = true;

  /** The count for a request that is sent now, when the lane has handed out so many values in all. */
  int nextCount(long nowNanos, long handedOut, int waitingCallers) {
    long elapsedNanos = nowNanos - sinceNanos;
    if (startsAfresh || elapsedNanos >= MEMORY_NANOS) {
      recent = 0;
    } else {
      recent = recent * (1 - (double) elapsedNanos / MEMORY_NANOS) + (handedOut - handedOutBefore);
    }
    sinceNanos = nowNanos;
    handedOutBefore = handedOut;
    startsAfresh = false;
    return (int) Math.min(Math.max(Math.max(1, waitingCallers), recent / 4), Values.MAX_COUNT);
  }

  /** The time that callers spent waiting for a reply says nothing of how fast they draw. */
  void handleAwaitedReply(long nowNanos) {
    sinceNanos = nowNanos;
  }

  void handleWaste() {
    startsAfresh = true;
  }
}
