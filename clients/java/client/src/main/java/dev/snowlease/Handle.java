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
    Block block = lastSeen;
    int index = block.hasPrefix ? Block.NOTHING : block.claim();
    return index != Block.NOTHING ? block.number(index) : take(Demand.NUMBER).number();
  }

  @Override
  public String next() {
    Block block = lastSeen;
    int index = block.claim();
    return index != Block.NOTHING ? block.values.text(index) : take(Demand.TEXT).text();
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
