package dev.snowlease;

import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Hands out one scheme's values in order. It has one request out at a time, unless its calls are direct.
 *
 * <p>Callers who find nothing in hand queue up. The first makes the request on its own thread, and shares out the reply
 * before anyone else can claim from it. Every private method runs with the lock held, except where it says otherwise.
 */
final class Lane {
  private static final long OLD_SIDECAR_NANOS = TimeUnit.MINUTES.toNanos(1);

  /** In all modes but the first, nothing is held and calls go to the sidecar side by side. */
  private enum Mode { BLOCKS, STRICT, OLD_SIDECAR, BLOCKS_OFF }

  private final Scheme scheme;
  private final Sidecar sidecar;
  private final Lock lock = new ReentrantLock();
  private final BlockSizer sizer = new BlockSizer();
  private final Stock stock;
  private final Set<Waiter> queue = new LinkedHashSet<>();
  private final Runnable onHalfUsed = this::handleHalfUsed;
  private final Runnable fetchAhead = this::fetchAhead;
  private Mode mode;
  private long oldSidecarSinceNanos;
  private int directCalls;
  private boolean isRequestOut;
  /** Whether what the request that is out brings may be held. */
  private boolean mayHoldReply;
  private boolean lastAskedForNumbers;
  private boolean isRetired;

  Lane(Scheme scheme, Sidecar sidecar) {
    this.scheme = scheme;
    this.sidecar = sidecar;
    this.stock = new Stock(sizer, sidecar.totals);
    this.mode = sidecar.settings.blocks ? Mode.BLOCKS : Mode.BLOCKS_OFF;
  }

  /** The block to claim from, which may be empty. Blocks that have ended are thrown away. */
  Block inHand() {
    lock.lock();
    try {
      return stock.advance();
    } finally {
      lock.unlock();
    }
  }

  /** Values from the block in hand, or null if it has too few. */
  Claim takeFromHand(Demand demand) {
    lock.lock();
    try {
      return claimFromHand(demand);
    } finally {
      lock.unlock();
    }
  }

  /** One try, with at most one request. Null means that the lane has changed, and the caller should try again. */
  Claim take(Demand demand, Call call) throws Failure {
    lock.lock();
    try {
      if (isRetired) {
        return null;
      }
      return isDirect() ? takeDirectly(demand, call) : takeInTurn(new Waiter(demand, lock.newCondition()), call);
    } finally {
      lock.unlock();
    }
  }

  /** How many values it has handed out of blocks. */
  long handedOut() {
    lock.lock();
    try {
      stock.advance();
      return stock.handedOut();
    } finally {
      lock.unlock();
    }
  }

  /** Throws away what it holds, and what is on its way. */
  void clear() {
    lock.lock();
    try {
      stock.clear();
      mayHoldReply = false;
    } finally {
      lock.unlock();
    }
  }

  /** Ends the lane for good, if no call is under way, so that another may take its place without harm to the order. */
  boolean tryRetire(boolean evenWithValues) {
    lock.lock();
    try {
      if (!isRequestOut && queue.isEmpty() && directCalls == 0 && (evenWithValues || stock.advance() == Block.EMPTY)) {
        stock.clear();
        isRetired = true;
      }
      return isRetired;
    } finally {
      lock.unlock();
    }
  }

  private Claim takeInTurn(Waiter waiter, Call call) throws Failure {
    queue.add(waiter);
    try {
      while (!waiter.isAnswered() && !isDirect()) {
        Claim claim = claimFromHand(waiter.demand);
        if (claim != null) {
          return claim;
        }
        if (!isRequestOut && queue.iterator().next() == waiter) {
          lead(waiter, call);
        } else if (!call.await(waiter.wake) && !waiter.isAnswered()) {
          throw call.giveUp();
        }
      }
      if (waiter.failure != null) {
        throw waiter.failure;
      }
      return waiter.claim;
    } finally {
      queue.remove(waiter);
      wakeFirst();
    }
  }

  private Claim claimFromHand(Demand demand) {
    while (true) {
      Block block = stock.advance();
      if (demand.asNumber && block.hasPrefix) {
        throw Arguments.notANumber(block.values.text(0));
      }
      boolean wasPastHalfway = block.isPastHalfway();
      Claim claim = block.claimExactly(demand.count);
      if (claim != null && !wasPastHalfway) {
        fetchAheadIfLow();
      }
      // Callers without the lock may just have used the block up. A request now would overtake the one behind it.
      if (claim != null || block == Block.EMPTY || !block.isUsedUp()) {
        return claim;
      }
    }
  }

  private void lead(Waiter leader, Call call) throws Failure {
    beginRequest();
    try {
      if (leader.demand.isBatch) {
        leader.claim = fetchPlain(leader.demand, call);
        // All that is held is lower than the batch.
        stock.clear();
        return;
      }
      lastAskedForNumbers = leader.demand.asNumber;
      refill(call, true);
    } finally {
      isRequestOut = false;
    }
    fetchAheadIfLow();
  }

  private void beginRequest() {
    isRequestOut = true;
    // A direct call that is still out may return a value above those of this block.
    mayHoldReply = directCalls == 0;
  }

  /** Asks for a block, and answers the callers who wait for one value. */
  private void refill(Call call, boolean sharesFailure) {
    List<Waiter> early = singleWaiters();
    early.forEach(waiter -> waiter.waitedBeforeRequest = true);
    stock.advance();
    int count = sizer.nextCount(System.nanoTime(), stock.handedOut(), early.size());
    try {
      receive(fetchBlock(call, mayHoldReply ? count : 1, lastAskedForNumbers));
    } catch (Failure failure) {
      if (isOldSidecar(failure)) {
        goDirect(Mode.OLD_SIDECAR);
      } else if (sharesFailure) {
        share(failure);
      }
    }
  }

  private void receive(Block block) {
    // Callers wait for one value only while nothing is in hand, so they overtake no older block.
    for (Waiter waiter : singleWaiters()) {
      sizer.handleAwaitedReply(System.nanoTime());
      if (waiter.demand.asNumber && block.hasPrefix) {
        answer(waiter, null, Failure.of(Arguments.notANumber(block.values.text(0))));
      } else if (!block.isUsedUp() && (waiter.waitedBeforeRequest || mayHoldReply && block.isFresh())) {
        answer(waiter, block.claimExactly(1), null);
      }
    }
    if (mayHoldReply && !block.isUsedUp() && block.isFresh()) {
      // The timer comes first: if its thread cannot start, the block must not be held.
      if (block.needsTimer) {
        sidecar.background.schedule(this::inHand, block.nanosLeft());
      }
      stock.add(block);
    } else {
      stock.settle(block);
    }
    if (block.validMs == 0) {
      goDirect(Mode.STRICT);
    }
  }

  /** Spares the waiting callers the same request, one after another. */
  private void share(Failure failure) {
    boolean isOnlyForNumbers = lastAskedForNumbers && failure.code.equals("wrong-sequence-shape");
    for (Waiter waiter : singleWaiters()) {
      if (failure.isPassing() || waiter.waitedBeforeRequest && (waiter.demand.asNumber || !isOnlyForNumbers)) {
        answer(waiter, null, failure);
      }
    }
  }

  private void answer(Waiter waiter, Claim claim, Failure failure) {
    waiter.claim = claim;
    waiter.failure = failure;
    queue.remove(waiter);
    waiter.wake.signal();
  }

  private List<Waiter> singleWaiters() {
    List<Waiter> singles = new ArrayList<>();
    for (Waiter waiter : queue) {
      if (!waiter.demand.isBatch) {
        singles.add(waiter);
      }
    }
    return singles;
  }

  private void wakeFirst() {
    if (!isRequestOut && !queue.isEmpty()) {
      queue.iterator().next().wake.signal();
    }
  }

  /** Called without the lock, by the caller who claimed a block's middle value. */
  private void handleHalfUsed() {
    lock.lock();
    try {
      fetchAheadIfLow();
    } finally {
      lock.unlock();
    }
  }

  private void fetchAheadIfLow() {
    stock.advance();
    if (!isRequestOut && queue.isEmpty() && stock.isRunningLow()) {
      // In this order the turn stays free if no thread can start. The task cannot begin before the lock is free.
      if (sidecar.background.tryFetchAhead(fetchAhead)) {
        beginRequest();
      }
    }
  }

  /** Called without the lock, in the background, with the turn already taken. */
  private void fetchAhead() {
    lock.lock();
    try {
      if (mayHoldReply) {
        refill(sidecar.newCall(), false);
      }
    } catch (UnavailableException timedOutOrClosed) {
      // The next caller who finds nothing asks again.
    } finally {
      isRequestOut = false;
      wakeFirst();
      lock.unlock();
    }
  }

  private boolean isDirect() {
    if (mode == Mode.OLD_SIDECAR && System.nanoTime() - oldSidecarSinceNanos >= OLD_SIDECAR_NANOS) {
      mode = Mode.BLOCKS;
    }
    return mode != Mode.BLOCKS;
  }

  private void goDirect(Mode reason) {
    mode = reason;
    oldSidecarSinceNanos = System.nanoTime();
    stock.clear();
    queue.forEach(waiter -> waiter.wake.signal());
  }

  private Claim takeDirectly(Demand demand, Call call) throws Failure {
    directCalls++;
    try {
      return mode == Mode.STRICT && !demand.isBatch ? takeStrictly(demand, call) : fetchPlain(demand, call);
    } finally {
      directCalls--;
    }
  }

  private Claim takeStrictly(Demand demand, Call call) throws Failure {
    Block block;
    try {
      block = fetchBlock(call, 1, demand.asNumber);
    } catch (Failure failure) {
      if (!isOldSidecar(failure)) {
        throw failure;
      }
      // Once the lane has gone back to blocks, only the request whose turn it is may change the mode.
      if (mode == Mode.STRICT) {
        goDirect(Mode.OLD_SIDECAR);
      }
      return null;
    }
    if (mode == Mode.STRICT && block.validMs != 0) {
      mode = Mode.BLOCKS;
    }
    Claim claim = block.claimExactly(1);
    stock.settle(block);
    return claim;
  }

  private static boolean isOldSidecar(Failure failure) {
    return failure.code.equals("no-such-route");
  }

  /** Frees the lock while the request is out. */
  private Block fetchBlock(Call call, int count, boolean asNumbers) throws Failure {
    lock.unlock();
    try {
      return scheme.fetchBlock(call, count, asNumbers, onHalfUsed);
    } finally {
      lock.lock();
    }
  }

  /** Frees the lock while the request is out. */
  private Claim fetchPlain(Demand demand, Call call) throws Failure {
    lock.unlock();
    try {
      Values values = scheme.fetchPlain(call, demand);
      if (demand.asNumber) {
        // The plain routes cannot refuse a serial themselves.
        Arguments.valueAsNumber(values.text(0));
      }
      sidecar.totals.handedOut.add(values.size);
      return new Claim(values, 0, values.size);
    } finally {
      lock.lock();
    }
  }

  /** A caller in the queue. */
  private static final class Waiter {
    final Demand demand;
    final Condition wake;
    /** Then the reply is as good as one to its own request, however late it comes. */
    boolean waitedBeforeRequest;
    Claim claim;
    Failure failure;

    Waiter(Demand demand, Condition wake) {
      this.demand = demand;
      this.wake = wake;
    }

    boolean isAnswered() {
      return claim != null || failure != null;
    }
  }
}
