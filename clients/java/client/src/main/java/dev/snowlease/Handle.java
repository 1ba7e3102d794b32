package dev.snowlease;

import java.util.List;
import java.util.function.Function;
import java.util.function.Supplier;

/** Draws from a lane: without a lock while the block that it last saw and its successors last. */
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
    for (Block block = lastSeen; block != null && !block.hasPrefix; block = moveOn(block)) {
      int index = block.claim();
      if (index != Block.NOTHING) {
        return block.number(index);
      }
    }
    return take(Demand.NUMBER).number();
  }

  @Override
  public String next() {
    for (Block block = lastSeen; block != null; block = moveOn(block)) {
      int index = block.claim();
      if (index != Block.NOTHING) {
        return block.values.text(index);
      }
    }
    return take(Demand.TEXT).text();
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

  private Block moveOn(Block block) {
    Block successor = block.successor();
    if (successor != null) {
      lastSeen = successor;
    }
    return successor;
  }
}
