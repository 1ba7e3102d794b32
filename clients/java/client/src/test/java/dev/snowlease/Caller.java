package dev.snowlease;

import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** A call on a thread of its own. */
final class Caller<T> {
  private static final long PATIENCE_SECONDS = 20;

  final Thread thread;
  private final FutureTask<T> task;

  private Caller(Callable<T> call) {
    task = new FutureTask<>(call);
    thread = new Thread(task);
    thread.setDaemon(true);
  }

  static <T> Caller<T> start(Callable<T> call) {
    Caller<T> caller = new Caller<>(call);
    caller.thread.start();
    return caller;
  }

  /** Starts a call, and returns once it waits in a lane's queue. */
  static <T> Caller<T> queue(Callable<T> call) {
    Caller<T> caller = start(call);
    until(() -> LockSupport.getBlocker(caller.thread) instanceof Condition, "the caller queues");
    return caller;
  }

  static void until(BooleanSupplier condition, String what) {
    Deadline deadline = new Deadline(TimeUnit.SECONDS.toNanos(PATIENCE_SECONDS));
    while (!condition.getAsBoolean()) {
      assertTrue(deadline.nanosLeft() > 0, "it never happened that " + what);
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(1));
    }
  }

  T result() throws Exception {
    return task.get(PATIENCE_SECONDS, TimeUnit.SECONDS);
  }

  <E extends SnowleaseException> E failure(Class<E> kind) {
    return assertInstanceOf(kind, assertThrows(ExecutionException.class, this::result).getCause());
  }
}
