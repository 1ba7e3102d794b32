package dev.snowlease;

import java.math.BigInteger;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Collectors;

/**
 * An in-memory client for unit tests. Its values are unique only within this object, so never use it in production.
 *
 * <p>Its IDs increase, in Twitter's layout with the worker ID 0, and each sequence counts from 1.
 */
public final class FakeSnowlease implements Snowlease {
  private static final String LAYOUT = "t41 d5 w5 s12, 1 ms ticks from 2010-11-04T01:42:54.657Z";
  private static final long EPOCH_MS = 1_288_834_974_657L;
  private static final int TIME_SHIFT = 22;
  private static final int SEQUENCE_BITS = 12;
  private static final int IDS_PER_TICK = 1 << SEQUENCE_BITS;
  private static final int SUFFIX_DIGITS = 6;
  private static final int SHORTEST_CLEARLY_SUFFIXED = 23;
  private static final int UUID_COUNTER_BITS = 12;
  private static final List<String> CODES_OF_WAITING = Arrays.asList("unreachable", "busy", "no-lease", "window-spent",
      "clock-rolled-back", "checkpoint-failed", "too-many-connections", "stopping", "store-unavailable");

  private final Map<String, Counter> counters = new HashMap<>();
  private long lastId;
  private long lastUuidStamp;
  private String failureCode;
  private long handedOut;
  private long failures;

  /** A fake that works until it is told to fail. */
  public FakeSnowlease() { }

  /** Makes this the sequence's next value. */
  public synchronized FakeSnowlease startAt(String key, long start) {
    if (start < 1) {
      throw new IllegalArgumentException("a sequence starts at 1 or above, not at " + start);
    }
    counter(key).last = start - 1;
    return this;
  }

  /** Makes the sequence's values a prefix, such as {@code SO20261225}, and then its count in that many digits. */
  public synchronized FakeSnowlease serial(String key, String prefix, int digits) {
    if (prefix == null || digits < 1 || digits > 18) {
      throw new IllegalArgumentException("a serial needs a prefix, which may be empty, and 1 to 18 digits");
    }
    Counter counter = counter(key);
    counter.prefix = prefix;
    counter.digits = digits;
    counter.max = BigInteger.TEN.pow(digits).longValue() - 1;
    return this;
  }

  /**
   * Makes every draw fail with this code, until {@link #recover}. One that a client would wait out, such as
   * {@code unreachable} or {@code no-lease}, gives an {@link UnavailableException}, and any other a
   * {@link RefusedException}. The status is then not ready, and with {@code unreachable} it throws too.
   */
  public synchronized FakeSnowlease failWith(String code) {
    if (Text.strip(code).isEmpty()) {
      throw new IllegalArgumentException("give a code such as \"unreachable\", or call recover()");
    }
    failureCode = Text.strip(code);
    return this;
  }

  /** Ends {@link #failWith}. */
  public synchronized FakeSnowlease recover() {
    failureCode = null;
    return this;
  }

  @Override
  public long nextId() {
    return nextIds(1)[0];
  }

  @Override
  public long[] nextIds(int count) {
    return nextGeneIds(0, 1, count);
  }

  @Override
  public synchronized long[] nextGeneIds(String key, int shards, int count) {
    int shard = remainder(Arguments.shardKey(key), Arguments.shards(shards));
    if (shards > IDS_PER_TICK) {
      throw Arguments.refusal("bad-shards", "this layout allows 1 to " + IDS_PER_TICK + " shards, not " + shards,
          "use fewer shards, or a suffix");
    }
    admit(count);
    long[] ids = new long[count];
    Arrays.setAll(ids, index -> nextInShard(shard, shards));
    handedOut += count;
    return ids;
  }

  @Override
  public List<String> nextSuffixIds(String key, int count) {
    String suffix = Text.serial("", SUFFIX_DIGITS, remainder(Arguments.shardKey(key), 1_000_000));
    return Arrays.stream(nextIds(count)).mapToObj(id -> id + suffix).collect(Collectors.toList());
  }

  @Override
  public synchronized Sequence sequence(String key) {
    return counter(key);
  }

  @Override
  public UUID nextUuid(int version) {
    return nextUuids(1, version).get(0);
  }

  @Override
  public synchronized List<UUID> nextUuids(int count, int version) {
    Arguments.uuidVersion(version);
    admit(count);
    List<UUID> uuids = new ArrayList<>(count);
    while (uuids.size() < count) {
      uuids.add(version == 4 ? UUID.randomUUID() : nextTimeOrderedUuid());
    }
    handedOut += count;
    return uuids;
  }

  @Override
  public DecodedId decode(String id, Integer shards, boolean suffixed) {
    String decimal = Arguments.id(id, suffixed);
    TextFormat format = suffixed ? null : TextFormat.of(decimal);
    String note = format == null ? null : "read as decimal, but these digits are also an ID in " + format;
    String digits = new BigInteger(decimal).toString();
    Integer shard = shards == null ? null : Integer.valueOf(remainder(digits, Arguments.shards(shards)));
    boolean hasSuffix = suffixed || digits.length() >= SHORTEST_CLEARLY_SUFFIXED;
    int end = digits.length() - (hasSuffix ? SUFFIX_DIGITS : 0);
    long plain = end < 0 ? -1 : Text.wholeNumber("0" + digits.substring(0, end));
    if (plain < 0) {
      throw Arguments.badId(id);
    }
    int workerId = (int) (plain >> SEQUENCE_BITS) & 1023;
    return new DecodedId(plain, EPOCH_MS + (plain >> TIME_SHIFT), workerId, workerId >> 5, workerId & 31,
        plain % IDS_PER_TICK, hasSuffix ? digits.substring(end) : null, shard, LAYOUT, note);
  }

  @Override
  public DecodedUuid decode(UUID id) {
    if (id == null) {
      throw Arguments.badId(null);
    }
    return new DecodedUuid(id, id.version(), id.version() == 7 ? id.getMostSignificantBits() >>> 16 : null);
  }

  @Override
  public synchronized Status status() {
    if (failureCode == null) {
      return new Status(true, "serving", "this is a fake", 0, null, "fake");
    }
    if (failureCode.equals("unreachable")) {
      throw failure();
    }
    return new Status(false, "waiting", "the fake was told to fail with " + failureCode, 0, null, "fake");
  }

  @Override
  public Status status(Duration timeout) {
    return status();
  }

  @Override
  public synchronized Statistics statistics() {
    return new Statistics(handedOut, 0, 0, 0, failures, 0);
  }

  @Override
  public void close() {
    // The counts go on, as a sidecar's do.
  }

  private void admit(int count) {
    Arguments.count(count);
    if (failureCode != null) {
      failures++;
      throw failure();
    }
  }

  private SnowleaseException failure() {
    String detail = "the fake was told to fail";
    return CODES_OF_WAITING.contains(failureCode)
        ? new UnavailableException(failureCode, "no ID from snowlease at the fake: " + detail, null)
        : new RefusedException(503, failureCode, detail, "call recover()");
  }

  private long nextInShard(int shard, int shards) {
    long from = Math.max(lastId + 1, (System.currentTimeMillis() - EPOCH_MS) << TIME_SHIFT);
    long tick = from >> TIME_SHIFT;
    lastId = from + Math.floorMod(shard - from, (long) shards);
    // A full sequence field carries into the time, and not into the worker ID.
    if (lastId - (tick << TIME_SHIFT) >= IDS_PER_TICK) {
      from = (tick + 1) << TIME_SHIFT;
      lastId = from + Math.floorMod(shard - from, (long) shards);
    }
    return lastId;
  }

  private UUID nextTimeOrderedUuid() {
    lastUuidStamp = Math.max(lastUuidStamp + 1, System.currentTimeMillis() << UUID_COUNTER_BITS);
    long timeAndCounter = (lastUuidStamp >> UUID_COUNTER_BITS) << 16 | lastUuidStamp % (1 << UUID_COUNTER_BITS);
    return new UUID(timeAndCounter | 0x7000, UUID.randomUUID().getLeastSignificantBits());
  }

  private Counter counter(String key) {
    return counters.computeIfAbsent(Arguments.sequenceKey(key), unused -> new Counter());
  }

  private static int remainder(String digits, int modulus) {
    return new BigInteger(digits).mod(BigInteger.valueOf(modulus)).intValue();
  }

  private final class Counter implements Sequence {
    private long last;
    private long max = Long.MAX_VALUE;
    private String prefix = "";
    private int digits;

    @Override
    public long nextLong() {
      synchronized (FakeSnowlease.this) {
        if (digits > 0) {
          // Before the draw, so that a refusal uses nothing up.
          Arguments.valueAsNumber(Text.serial(prefix, digits, last + 1));
        }
        return Long.parseLong(next());
      }
    }

    @Override
    public String next() {
      return nextValues(1).get(0);
    }

    @Override
    public List<String> nextValues(int count) {
      synchronized (FakeSnowlease.this) {
        admit(count);
        if (count > max - last) {
          failures++;
          throw new RefusedException(409, "sequence-exhausted", "too few values are left", "give it more digits");
        }
        List<String> values = new ArrayList<>(count);
        while (values.size() < count) {
          values.add(Text.serial(prefix, digits, ++last));
        }
        handedOut += count;
        return values;
      }
    }
  }
}
