package dev.snowlease;

import java.util.ArrayDeque;
import java.util.Deque;

/** The blocks that a lane holds, oldest first, and what became of earlier ones. The lane's lock guards it. */
final class Stock {
  private final Deque<Block> blocks = new ArrayDeque<>(2);
  private final BlockSizer sizer;
  private final Totals totals;
  private long handedOutOfEarlierBlocks;

  Stock(BlockSizer sizer, Totals totals) {
    this.sizer = sizer;
    this.totals = totals;
  }

  /** Drops the blocks at the front that are used up or too old, and gives the one to draw from. */
  Block advance() {
    while (!blocks.isEmpty() && (blocks.getFirst().isUsedUp() || !blocks.getFirst().isFresh())) {
      settle(blocks.removeFirst());
    }
    return blocks.isEmpty() ? Block.EMPTY : blocks.getFirst();
  }

  void add(Block block) {
    if (!blocks.isEmpty()) {
      blocks.getLast().precede(block);
    }
    blocks.addLast(block);
  }

  /** Whether it holds one block, and that is half used. */
  boolean isRunningLow() {
    return blocks.size() == 1 && blocks.getFirst().isPastHalfway();
  }

  void clear() {
    while (!blocks.isEmpty()) {
      settle(blocks.removeFirst());
    }
  }

  long handedOut() {
    long handedOut = handedOutOfEarlierBlocks;
    for (Block block : blocks) {
      handedOut += block.used();
    }
    return handedOut;
  }

  /** Seals a block that is not held any longer, and counts its values. */
  void settle(Block block) {
    int used = block.seal();
    handedOutOfEarlierBlocks += used;
    if (used < block.values.size) {
      totals.thrownAway.add(block.values.size - used);
      sizer.handleWaste();
    }
  }
}
