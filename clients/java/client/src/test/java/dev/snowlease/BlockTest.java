package dev.snowlease;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.StringJoiner;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class BlockTest {
  private static final Scheme ORDERS = Scheme.sequence("orders");

  @Test
  void runsGiveTheirValuesInOrder() throws MalformedException {
    for (int seed = 0; seed < 300; seed++) {
      Random random = new Random(seed);
      List<Long> expected = new ArrayList<>();
      StringJoiner runs = new StringJoiner(",", "'runs':[", "]");
      long next = random.nextLong() >>> 2;
      for (int left = random.nextInt(5); left >= 0; left--) {
        int count = 1 + random.nextInt(40);
        int stride = 1 + random.nextInt(1000);
        runs.add("{'first':'" + next + "','count':" + count + ",'stride':" + stride + "}");
        for (; count > 0; count--, next += stride) {
          expected.add(next);
        }
      }
      Block block = parse(runs.toString(), ORDERS, 0, 0);
      List<Long> claimed = new ArrayList<>();
      for (int index = block.claim(); index >= 0; index = block.claim()) {
        claimed.add(block.number(index));
        assertEquals(Long.toString(block.number(index)), block.values.text(index));
      }
      assertEquals(expected, claimed, "seed " + seed);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {
      "'runs':[]", "'values':[]", "'values':['SO1']", "'values':[1]", "'other':1",
      "'runs':[{'first':'1','count':0,'stride':1}]",
      "'runs':[{'first':'1','count':2,'stride':0}]",
      "'runs':[{'first':'-1','count':2,'stride':1}]",
      "'runs':[{'first':'1','count':10000001,'stride':1}]",
      "'runs':[{'first':'9223372036854775807','count':2,'stride':1}]",
      "'runs':[{'first':'1','count':2,'stride':1},{'first':'2','count':1,'stride':1}]",
      "'digits':2000000000,'runs':[{'first':'1','count':1,'stride':1}]",
  })
  void aBlockThatCouldRepeatOrOverflowIsMalformed(String fields) {
    assertThrows(MalformedException.class, () -> parse(fields, Scheme.SNOWFLAKES, 0, 0));
  }

  @Test
  void aDatedBlockEndsByEitherClock() throws MalformedException {
    String dated = "'dated':true,'values':['1']";
    assertEquals(0, parse(dated, ORDERS, 0, 0).claim());
    assertEquals(Block.TOO_OLD, parse(dated, ORDERS, 61, 0).claim());
    assertEquals(Block.TOO_OLD, parse(dated, ORDERS, 0, 61).claim());
  }

  @Test
  void aBlockThatEndsSoonerIsReachedOnlyThroughTheLane() throws MalformedException {
    Block block = parse("'values':['1']", ORDERS, 0, 0);
    Block next = parse("'values':['2']", ORDERS, 0, 0);
    block.precede(parse("'values':['2']", ORDERS, 30, 0));
    assertNull(block.next());
    block.precede(next);
    assertSame(next, block.next());
  }

  @Test
  void blocksGrowToAQuarterOfRecentUseAndShrinkAfterWasteOrAPause() {
    BlockSizer sizer = new BlockSizer();
    long ms = TimeUnit.MILLISECONDS.toNanos(1);
    for (int call = 0; call < 8; call++) {
      assertEquals(1, sizer.nextCount(0, call, 1));
    }
    assertEquals(2, sizer.nextCount(0, 8, 1));
    assertEquals((8 / 2 + 400) / 4, sizer.nextCount(50 * ms, 408, 1));
    sizer.handleAwaitedReply(500 * ms);
    assertEquals(101, sizer.nextCount(500 * ms, 408, 1));
    assertEquals(3, sizer.nextCount(600 * ms, 900, 3));
    assertEquals(10_000_000, sizer.nextCount(600 * ms, 1L << 40, 0));
    sizer.handleWaste();
    assertEquals(1, sizer.nextCount(600 * ms, 1L << 41, 0));
  }

  /** A block that lives for a minute, and was asked for that many seconds ago by each clock. */
  private static Block parse(String fields, Scheme scheme, long monotonicAge, long wallAge) throws MalformedException {
    return Block.parse(("{'validMs':60000," + fields + "}").replace('\'', '"'), scheme,
        System.nanoTime() - TimeUnit.SECONDS.toNanos(monotonicAge), System.currentTimeMillis() - wallAge * 1000,
        () -> { });
  }
}
