package dev.snowlease;

import java.util.Optional;
import java.util.OptionalInt;

/** The sidecar's state. */
public final class Status {
  private final boolean ready;
  private final String state;
  private final String message;
  private final Integer workerId;
  private final String pool;
  private final String version;

  Status(boolean ready, String state, String message, Integer workerId, String pool, String version) {
    this.ready = ready;
    this.state = state;
    this.message = message;
    this.workerId = workerId;
    this.pool = pool;
    this.version = version;
  }

  /** Whether IDs flow. */
  public boolean isReady() {
    return ready;
  }

  /** A name such as {@code serving}, {@code waiting} or {@code reserve}. */
  public String state() {
    return state;
  }

  /** The state, in words. */
  public String message() {
    return message;
  }

  /** The pod's worker ID, once it has one. */
  public OptionalInt workerId() {
    return workerId == null ? OptionalInt.empty() : OptionalInt.of(workerId);
  }

  /** The pool that the worker ID is from. There is none in local mode. */
  public Optional<String> pool() {
    return Optional.ofNullable(pool);
  }

  /** The sidecar's release. */
  public String version() {
    return version;
  }

  @Override
  public String toString() {
    return state + ": " + message;
  }
}
