package dev.snowlease;

import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;

/**
 * Closes connections that have long been idle, so that a client that nobody closes leaks nothing. Its thread runs
 * only while there are connections to watch.
 */
final class Sweeper {
  /** One for all clients, or an app that makes a client for each request would run out of threads instead. */
  static final Sweeper SHARED = new Sweeper(TimeUnit.SECONDS.toNanos(5), Background.daemons("snowlease-idle"));
  private static final int SWEEPS_PER_IDLE_TIME = 5;

  private final long idleNanos;
  private final ThreadFactory threads;
  private final Set<Transport> watched = new HashSet<>();
  private Thread thread;

  Sweeper(long idleNanos, ThreadFactory threads) {
    this.idleNanos = idleNanos;
    this.threads = threads;
  }

  /** Watches a transport until it has no idle connection. */
  synchronized void watch(Transport transport) {
    watched.add(transport);
    if (thread == null) {
      Thread started = threads.newThread(this::run);
      started.start();
      thread = started;
    }
  }

  /** If that was the last transport, the thread ends before this returns. */
  void forget(Transport transport) {
    Thread ending;
    synchronized (this) {
      watched.remove(transport);
      if (thread == null || !watched.isEmpty()) {
        return;
      }
      ending = thread;
      thread = null;
    }
    ending.interrupt();
    try {
      ending.join(TimeUnit.SECONDS.toMillis(1));
    } catch (InterruptedException error) {
      Thread.currentThread().interrupt();
    }
  }

  private void run() {
    do {
      try {
        TimeUnit.NANOSECONDS.sleep(idleNanos / SWEEPS_PER_IDLE_TIME);
      } catch (InterruptedException woken) {
        // The sweep tells whether to go on.
      }
    } while (sweep());
  }

  /** Gives whether this thread is still needed. */
  private synchronized boolean sweep() {
    if (thread != Thread.currentThread()) {
      return false;
    }
    long cutoff = System.nanoTime() - idleNanos;
    watched.removeIf(transport -> !transport.closeIdleSince(cutoff));
    if (watched.isEmpty()) {
      thread = null;
    }
    return thread != null;
  }
}
