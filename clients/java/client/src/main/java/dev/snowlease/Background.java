package dev.snowlease;

import java.util.concurrent.Executor;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.Semaphore;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/** A client's threads. They are daemons, start when they are needed, and end when they are idle. */
final class Background implements Executor {
  private static final long IDLE_SECONDS = 2;
  static final int MOST_FETCHES_AHEAD = 32;

  private final Semaphore fetchesAhead = new Semaphore(MOST_FETCHES_AHEAD);
  private final Lock lock = new ReentrantLock();
  private ThreadPoolExecutor workers;
  /** Apart from the workers, so that a request that hangs cannot keep a block alive. */
  private ScheduledThreadPoolExecutor timer;

  /** Runs a task at once. It runs even if {@link #close} follows, but is then interrupted. */
  @Override
  public void execute(Runnable task) {
    lock.lock();
    try {
      if (workers == null) {
        workers = new ThreadPoolExecutor(
            0, Integer.MAX_VALUE, IDLE_SECONDS, TimeUnit.SECONDS, new SynchronousQueue<>(), daemons("snowlease-fetch"));
      }
      workers.execute(task);
    } finally {
      lock.unlock();
    }
  }

  /** Runs a request ahead, unless too many are out: many keys on a slow store must not each have a thread. */
  boolean tryFetchAhead(Runnable request) {
    if (!fetchesAhead.tryAcquire()) {
      return false;
    }
    boolean hasStarted = false;
    try {
      execute(() -> {
        try {
          request.run();
        } finally {
          fetchesAhead.release();
        }
      });
      hasStarted = true;
    } finally {
      if (!hasStarted) {
        fetchesAhead.release();
      }
    }
    return true;
  }

  /** Runs a short task later, unless {@link #close} comes first. */
  void schedule(Runnable task, long delayNanos) {
    lock.lock();
    try {
      if (timer == null) {
        timer = new ScheduledThreadPoolExecutor(1, daemons("snowlease-expiry"));
        timer.setKeepAliveTime(IDLE_SECONDS, TimeUnit.SECONDS);
        timer.allowCoreThreadTimeOut(true);
      }
      timer.schedule(task, delayNanos, TimeUnit.NANOSECONDS);
    } finally {
      lock.unlock();
    }
  }

  /** Ends the threads. A later task starts new ones. */
  void close() {
    ThreadPoolExecutor[] pools;
    lock.lock();
    try {
      pools = new ThreadPoolExecutor[] {timer, workers};
      timer = null;
      workers = null;
    } finally {
      lock.unlock();
    }
    for (ThreadPoolExecutor pool : pools) {
      if (pool != null) {
        stop(pool);
      }
    }
  }

  private static void stop(ThreadPoolExecutor pool) {
    pool.shutdownNow();
    try {
      // Only a name's look-up ignores the interrupt, and that is not worth a longer wait.
      pool.awaitTermination(1, TimeUnit.SECONDS);
    } catch (InterruptedException error) {
      Thread.currentThread().interrupt();
    }
  }

  static ThreadFactory daemons(String name) {
    return task -> {
      Thread thread = new Thread(task, name);
      thread.setDaemon(true);
      // Otherwise it inherits these from whichever caller happened to start it.
      thread.setPriority(Thread.NORM_PRIORITY);
      thread.setContextClassLoader(Background.class.getClassLoader());
      return thread;
    };
  }
}
