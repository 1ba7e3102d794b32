package dev.snowlease;

import java.time.Instant;
import java.util.Optional;
import java.util.UUID;

/** What a UUID tells of itself. */
public final class DecodedUuid {
  private final UUID id;
  private final int version;
  private final Long timestampMs;

  DecodedUuid(UUID id, int version, Long timestampMs) {
    this.id = id;
    this.version = version;
    this.timestampMs = timestampMs;
  }

  /** The UUID. */
  public UUID id() {
    return id;
  }

  /** Its version. */
  public int version() {
    return version;
  }

  /** Its time, if its version has one. */
  public Optional<Instant> time() {
    return Optional.ofNullable(timestampMs).map(Instant::ofEpochMilli);
  }

  @Override
  public String toString() {
    return id + ": version " + version + time().map(time -> ", " + time).orElse("");
  }
}
