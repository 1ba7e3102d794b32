package dev.snowlease;

/** A client's totals since it was made. None ever goes down. */
public final class Statistics {
  private final long handedOut;
  private final long thrownAway;
  private final long requests;
  private final long retries;
  private final long failures;
  private final long waitedNanos;

  Statistics(long handedOut, long thrownAway, long requests, long retries, long failures, long waitedNanos) {
    this.handedOut = handedOut;
    this.thrownAway = thrownAway;
    this.requests = requests;
    this.retries = retries;
    this.failures = failures;
    this.waitedNanos = waitedNanos;
  }

  /** The values that callers got, of all schemes. */
  public long handedOut() {
    return handedOut;
  }

  /** The values that the client held and never handed out. They are gaps, and do no other harm. */
  public long thrownAway() {
    return thrownAway;
  }

  /** The requests that were tried, retries among them. */
  public long requests() {
    return requests;
  }

  /** The requests that followed a failed one of the same call. */
  public long retries() {
    return retries;
  }

  /** The calls for values that got none from the sidecar, and threw. */
  public long failures() {
    return failures;
  }

  /** How long the calls that found no value in hand have waited, added up. */
  public long waitedNanos() {
    return waitedNanos;
  }

  @Override
  public String toString() {
    return handedOut + " handed out, " + thrownAway + " thrown away, " + requests + " requests, " + retries
        + " retries, " + failures + " failures, " + waitedNanos + " ns waited";
  }
}
