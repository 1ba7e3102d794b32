package dev.snowlease;

/** What a caller wants of a lane. */
final class Demand {
  static final Demand NUMBER = new Demand(1, false, true);
  static final Demand TEXT = new Demand(1, false, false);

  final int count;
  final boolean isBatch;
  final boolean asNumber;

  private Demand(int count, boolean isBatch, boolean asNumber) {
    this.count = count;
    this.isBatch = isBatch;
    this.asNumber = asNumber;
  }

  static Demand batch(int count) {
    return new Demand(Arguments.count(count), true, false);
  }
}
