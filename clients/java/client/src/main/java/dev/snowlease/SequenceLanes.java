package dev.snowlease;

import java.util.Iterator;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/** A client's lanes for sequences, by key. It forgets idle ones, so that keys that come and go use bounded memory. */
final class SequenceLanes {
  static final int MAX_LANES = 16_384;

  private final Sidecar sidecar;
  private final int maxLanes;
  private final Map<String, Entry> entries = new ConcurrentHashMap<>();
  /** Held to add or forget a lane, and to count. */
  private final Lock lock = new ReentrantLock();
  private long handedOutByForgotten;

  SequenceLanes(Sidecar sidecar, int maxLanes) {
    this.sidecar = sidecar;
    this.maxLanes = maxLanes;
  }

  Sequence handle(String givenKey) {
    // A key that is found was checked when it was added.
    Entry known = givenKey == null ? null : entries.get(givenKey);
    return (known != null ? known : entry(Arguments.sequenceKey(givenKey))).handle;
  }

  long handedOut() {
    lock.lock();
    try {
      return handedOutByForgotten + entries.values().stream().mapToLong(entry -> entry.lane.handedOut()).sum();
    } finally {
      lock.unlock();
    }
  }

  void clear() {
    entries.values().forEach(entry -> entry.lane.clear());
  }

  int size() {
    return entries.size();
  }

  private Entry entry(String key) {
    Entry known = entries.get(key);
    if (known != null) {
      return known;
    }
    lock.lock();
    try {
      if (entries.size() >= maxLanes) {
        forgetIdle(false);
        forgetIdle(true);
      }
      return entries.computeIfAbsent(key, Entry::new);
    } finally {
      lock.unlock();
    }
  }

  /** Frees a quarter of the room at once, so that the search is paid for by many new keys. */
  private void forgetIdle(boolean evenWithValues) {
    Iterator<Entry> candidates = entries.values().iterator();
    while (entries.size() > maxLanes - maxLanes / 4 && candidates.hasNext()) {
      Lane lane = candidates.next().lane;
      if (lane.tryRetire(evenWithValues)) {
        handedOutByForgotten += lane.handedOut();
        candidates.remove();
      }
    }
  }

  private final class Entry {
    final Lane lane;
    final Handle handle;

    Entry(String key) {
      lane = new Lane(Scheme.sequence(key), sidecar);
      handle = new Handle(sidecar, () -> entry(key).lane);
    }
  }
}
