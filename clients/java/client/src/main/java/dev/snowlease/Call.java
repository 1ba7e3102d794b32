package dev.snowlease;

import java.io.IOException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;

/** One call's requests, waits and retries, all within one deadline. It belongs to the calling thread. */
final class Call {
  private static final long FIRST_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(1);
  private static final long LONGEST_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(250);

  /** One try at the call. */
  interface Attempt<T> {
    /** Gives null to be run again at once. */
    T run(Call call) throws Failure;
  }

  /** Reads the body of a 200. */
  interface Parser<T> {
    T parse(String body) throws MalformedException;
  }

  private final Transport transport;
  private final Totals totals;
  private final Deadline deadline;
  private Failure lastFailure;
  /** The last failure that was the sidecar's own answer. */
  private Failure lastProblem;

  Call(Transport transport, Totals totals, long timeoutNanos) {
    this.transport = transport;
    this.totals = totals;
    this.deadline = new Deadline(timeoutNanos);
  }

  /** Like {@link #retry}, for a call that gives values and so counts in the totals. */
  <T> T draw(Attempt<T> attempt) {
    try {
      return retry(attempt);
    } catch (SnowleaseException error) {
      totals.failures.increment();
      throw error;
    } finally {
      totals.waitedNanos.add(deadline.nanosSpent());
    }
  }

  /** Tries until the deadline. That is safe, because a reply that was lost only leaves a gap. */
  <T> T retry(Attempt<T> attempt) {
    long pauseNanos = FIRST_PAUSE_NANOS;
    do {
      try {
        T result = attempt.run(this);
        if (result != null) {
          return result;
        }
      } catch (Failure failure) {
        tolerate(failure);
        pause(pauseNanos);
        pauseNanos = Math.min(pauseNanos * 2, LONGEST_PAUSE_NANOS);
      }
    } while (!deadline.isOver());
    throw giveUp();
  }

  <T> T once(Attempt<T> attempt) {
    try {
      return attempt.run(this);
    } catch (Failure failure) {
      tolerate(failure);
      throw giveUp();
    }
  }

  /** Makes one request. This call's own timeout or interrupt is no Failure, so that no other caller shares it. */
  <T> T get(String route, Parser<T> parser) throws Failure {
    if (deadline.isOver()) {
      throw giveUp();
    }
    totals.requests.increment();
    if (lastFailure != null) {
      totals.retries.increment();
    }
    Reply reply;
    try {
      reply = transport.get(route, deadline);
    } catch (IOException error) {
      if (!deadline.isOver()) {
        throw Failure.of(error);
      }
      // The last try is often cut short, and then an earlier one knows more of the cause.
      if (lastFailure == null) {
        lastFailure = Failure.of(error);
      }
      throw giveUp();
    }
    if (reply.status != 200) {
      throw Failure.of(reply);
    }
    try {
      return parser.parse(reply.body);
    } catch (MalformedException error) {
      throw Failure.badReply(reply.status, error.getMessage(), reply.body);
    }
  }

  /** Waits for a signal, and gives false if the call must end. */
  boolean await(Condition condition) {
    try {
      return condition.awaitNanos(deadline.nanosLeft()) > 0;
    } catch (InterruptedException error) {
      Thread.currentThread().interrupt();
      return false;
    }
  }

  UnavailableException giveUp() {
    String start = "no ID from snowlease at " + transport;
    if (Thread.currentThread().isInterrupted()) {
      return new UnavailableException("interrupted", start + ": the thread was interrupted", null);
    }
    String message = start + " within " + TimeUnit.NANOSECONDS.toMillis(deadline.timeoutNanos) + " ms: "
        + (lastFailure == null ? "no answer came" : lastFailure.getMessage());
    Throwable cause = lastFailure == null ? null : lastFailure.getCause();
    if (lastFailure != null && lastFailure.isOutOfDescriptors()) {
      message += "; share one client instead of making many, or raise this process's limit on open files";
    } else if (lastProblem == null) {
      message += "; check that the sidecar runs there";
    }
    if (lastProblem == null) {
      return new UnavailableException(Failure.UNREACHABLE, message, cause);
    }
    String earlier = lastProblem == lastFailure ? "" : "; before that, " + lastProblem.getMessage();
    return new UnavailableException(lastProblem.code, message + earlier, cause);
  }

  private void tolerate(Failure failure) {
    if (!failure.mayPassWithin(deadline.nanosLeft())) {
      throw failure.toRefusal();
    }
    lastFailure = failure;
    if (!failure.code.equals(Failure.UNREACHABLE)) {
      lastProblem = failure;
    }
  }

  private void pause(long nanos) {
    try {
      TimeUnit.NANOSECONDS.sleep(Math.min(nanos, deadline.nanosLeft()));
    } catch (InterruptedException error) {
      Thread.currentThread().interrupt();
    }
  }
}
