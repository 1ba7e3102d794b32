package dev.snowlease;

import java.time.Duration;

/** For code that was written for the older example client. New code uses {@link Snowlease#connect()}. */
public final class UnixSocket {
  private UnixSocket() { }

  /** Short for {@code Snowlease.builder().timeout(timeout).build()}, so SNOWLEASE_URL wins over the socket here too. */
  public static Snowlease client(Duration timeout) {
    return Snowlease.builder().timeout(timeout).build();
  }
}
