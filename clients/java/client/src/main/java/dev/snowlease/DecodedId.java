package dev.snowlease;

import java.time.Instant;
import java.util.Optional;
import java.util.OptionalInt;

/** What a snowflake ID is made of. */
public final class DecodedId {
  private final long id;
  private final long timestampMs;
  private final int workerId;
  private final Integer datacenter;
  private final int worker;
  private final long sequence;
  private final String suffix;
  private final Integer shard;
  private final String layout;
  private final String note;

  DecodedId(long id, long timestampMs, int workerId, Integer datacenter, int worker, long sequence, String suffix,
      Integer shard, String layout, String note) {
    this.id = id;
    this.timestampMs = timestampMs;
    this.workerId = workerId;
    this.datacenter = datacenter;
    this.worker = worker;
    this.sequence = sequence;
    this.suffix = suffix;
    this.shard = shard;
    this.layout = layout;
    this.note = note;
  }

  /** The ID, without its suffix. */
  public long id() {
    return id;
  }

  /** Its time, in Unix milliseconds. */
  public long timestampMs() {
    return timestampMs;
  }

  /** Its time. */
  public Instant time() {
    return Instant.ofEpochMilli(timestampMs);
  }

  /** The datacenter and worker fields read as one number, as in a lease's name. */
  public int workerId() {
    return workerId;
  }

  /** The datacenter field, if the layout has one. */
  public OptionalInt datacenter() {
    return datacenter == null ? OptionalInt.empty() : OptionalInt.of(datacenter);
  }

  /** The worker field. */
  public int worker() {
    return worker;
  }

  /** The sequence field. */
  public long sequence() {
    return sequence;
  }

  /** The shard key's last six digits, if the ID ends in them. */
  public Optional<String> suffix() {
    return Optional.ofNullable(suffix);
  }

  /** The shard that the ID routes to, if the number of shards was given. */
  public OptionalInt shard() {
    return shard == null ? OptionalInt.empty() : OptionalInt.of(shard);
  }

  /** The layout by which it was read. */
  public String layout() {
    return layout;
  }

  /** The sidecar's warning that digits which were read as decimal could also be a short text. */
  public Optional<String> note() {
    return Optional.ofNullable(note);
  }

  @Override
  public String toString() {
    return id + ": " + time() + ", worker ID " + workerId + ", sequence " + sequence;
  }
}
