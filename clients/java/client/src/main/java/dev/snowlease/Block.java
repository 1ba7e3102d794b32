package dev.snowlease;

import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLongFieldUpdater;

/**
 * Values that may be handed out for a short time.
 *
 * <p>Any thread may claim from a block without a lock, even from one that it saw long ago: a lane {@linkplain #seal
 * seals} a block before it hands out anything higher, so a late claim finds nothing.
 */
final class Block {
  static final int USED_UP = -1;
  static final int TOO_OLD = -2;
  static final Block EMPTY = new Block(Values.NONE, 0, false, false, 0, 0, null);
  private static final int NO_INDEX = -1;
  private static final int SMALLEST_TO_FETCH_AHEAD = 64;
  private static final long LONGEST_VALID_MS = TimeUnit.DAYS.toMillis(1);
  private static final AtomicLongFieldUpdater<Block> CURSOR = AtomicLongFieldUpdater.newUpdater(Block.class, "cursor");

  final Values values;
  final long validMs;
  /** Whether a timer must seal it, because a claim reads no clock. */
  final boolean needsTimer;
  // These repeat what the values know, so that the commonest call reads no other object.
  final boolean hasPrefix;
  private final int size;
  private final int evenlySpaced;
  private final long first;
  private final long stride;

  private final boolean dated;
  private final long endNanos;
  private final long endMillis;
  /** The index whose claim uses up half of a block that is large enough to fetch ahead for. */
  private final int halfway;
  private final Runnable onHalfUsed;
  /** The next index. Claims that fail push it past the size. */
  private volatile long cursor;
  /** The block that was fetched ahead, while the lane holds both. */
  private volatile Block next;

  private Block(Values values, long validMs, boolean dated, boolean isSequence, long sentNanos, long sentMillis,
      Runnable onHalfUsed) {
    this.values = values;
    this.validMs = validMs;
    this.needsTimer = isSequence && !dated;
    this.hasPrefix = values.hasPrefix;
    this.size = values.size;
    this.evenlySpaced = values.evenlySpaced();
    this.first = evenlySpaced > 0 ? values.number(0) : 0;
    this.stride = values.stride();
    this.dated = dated;
    this.endNanos = sentNanos + TimeUnit.MILLISECONDS.toNanos(validMs);
    this.endMillis = sentMillis + validMs;
    this.halfway = size >= SMALLEST_TO_FETCH_AHEAD ? (size - 1) / 2 : NO_INDEX;
    this.onHalfUsed = onHalfUsed;
  }

  /** Reads the reply to a request that was sent at these readings of the monotonic and the wall clock. */
  static Block parse(String body, Scheme scheme, long sentNanos, long sentMillis, Runnable onHalfUsed)
      throws MalformedException {
    JsonObject block = JsonObject.parse(body);
    long validMs = Math.min(block.number("validMs", 0, Long.MAX_VALUE), LONGEST_VALID_MS);
    boolean dated = block.has("dated") && block.flag("dated");
    Values values = Values.ofBlock(block, scheme.isValue);
    return new Block(values, validMs, dated, scheme.isSequence, sentNanos, sentMillis, onHalfUsed);
  }

  /** The index of a value that is now the caller's, or else {@link #USED_UP} or {@link #TOO_OLD}. */
  int claim() {
    if (!needsTimer && !isFresh()) {
      return TOO_OLD;
    }
    long index = CURSOR.getAndIncrement(this);
    if (index >= size) {
      return USED_UP;
    }
    if (index == halfway) {
      onHalfUsed.run();
    }
    return (int) index;
  }

  /** That many values or null, whatever the block's age. It does not report the halfway mark. */
  Claim claimExactly(int count) {
    for (long start = cursor; start + count <= size; start = cursor) {
      if (CURSOR.compareAndSet(this, start, start + count)) {
        return new Claim(values, (int) start, count);
      }
    }
    return null;
  }

  long number(int index) {
    return index < evenlySpaced ? first + index * stride : values.number(index);
  }

  void precede(Block block) {
    // A timer seals blocks from the front, so it would pass over one that ends before this one.
    if (block.endNanos - endNanos >= 0) {
      next = block;
    }
  }

  /** The block to go on with once this one is used up, or null if only the lane can tell. */
  Block next() {
    return next;
  }

  /** Ends all claims, and gives the number of values that were claimed. */
  int seal() {
    // Otherwise a handle that is no longer used would keep every later block in memory.
    next = null;
    return (int) Math.min(CURSOR.getAndSet(this, size), size);
  }

  /** The number of values claimed, unless it is sealed. */
  int used() {
    return (int) Math.min(cursor, size);
  }

  boolean isUsedUp() {
    return cursor >= size;
  }

  boolean isPastHalfway() {
    return halfway != NO_INDEX && cursor > halfway;
  }

  boolean isFresh() {
    // The monotonic clock stands still while a machine sleeps, and a serial's date does not.
    return nanosLeft() > 0 && (!dated || System.currentTimeMillis() < endMillis);
  }

  long nanosLeft() {
    return endNanos - System.nanoTime();
  }
}
