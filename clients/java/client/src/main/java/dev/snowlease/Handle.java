package dev.snowlease;

import java.util.List;
import java.util.function.Function;
import java.util.function.Supplier;

/** Draws from a lane: without a lock while the block that it last saw lasts, and otherwise through the lane. */
final class Handle implements Sequence {
  private final Sidecar sidecar;
  /** Asked each time, because an idle sequence's lane may be replaced. */
  private final Supplier<Lane> lane;
  /** Not volatile: a block is safe to publish by a race, and an outdated one has nothing to claim. */
  private Block lastSeen = Block.EMPTY;

  Handle(Sidecar sidecar, Supplier<Lane> lane) {
    this.sidecar = sidecar;
    this.lane = lane;
  }

  @Override
  public long nextLong() {
    // The change of block is written out here: a method that is called so rarely would stay interpreted, and slow.
    for (Block block = lastSeen; !block.hasPrefix; lastSeen = block) {
      int index = block.claim();
      if (index >= 0) {
        return block.number(index);
      }
      block = block.next();
      if (block == null || index == Block.TOO_OLD) {
        break;
      }
    }
    return take(Demand.NUMBER).number();
  }

  @Override
  public String next() {
    Block block = lastSeen;
    int index = block.claim();
    return index >= 0 ? block.values.text(index) : take(Demand.TEXT).text();
  }

  @Override
  public List<String> nextValues(int count) {
    return take(Demand.batch(count)).list(Function.identity());
  }

  Claim take(Demand demand) {
    Claim claim = lane.get().takeFromHand(demand);
    if (claim == null) {
      claim = sidecar.newCall().draw(call -> lane.get().take(demand, call));
    }
    lastSeen = lane.get().inHand();
    return claim;
  }
}
