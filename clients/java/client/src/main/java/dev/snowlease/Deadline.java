package dev.snowlease;

/** When a call must end, on the monotonic clock. */
final class Deadline {
  final long timeoutNanos;
  private final long startNanos = System.nanoTime();

  Deadline(long timeoutNanos) {
    this.timeoutNanos = timeoutNanos;
  }

  long nanosSpent() {
    return System.nanoTime() - startNanos;
  }

  long nanosLeft() {
    return timeoutNanos - nanosSpent();
  }

  /** Whether the time is up, or the thread was interrupted. */
  boolean isOver() {
    return Thread.currentThread().isInterrupted() || nanosLeft() <= 0;
  }
}
