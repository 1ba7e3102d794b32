package dev.snowlease;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.snowlease.ScriptedSidecar.Request;
import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.Set;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(40)
class LaneTest {
  private ScriptedSidecar sidecar;
  private Snowlease ids;
  private Sequence orders;

  @BeforeEach
  void start() throws IOException {
    sidecar = new ScriptedSidecar();
    ids = sidecar.client().build();
    orders = ids.sequence("orders");
  }

  @AfterEach
  void stop() throws IOException {
    ids.close();
    sidecar.close();
  }

  @Test
  void anInterruptEndsOnlyThatCallersWaitAndKeepsItsFlag() throws Exception {
    Caller<String> leader = Caller.start(this::drawUntilInterrupted);
    sidecar.nextRequest();
    Caller<String> follower = Caller.queue(this::drawUntilInterrupted);
    Caller<Long> bystander = Caller.queue(ids::nextId);

    follower.thread.interrupt();
    assertEquals("interrupted true", follower.result());
    leader.thread.interrupt();
    assertEquals("interrupted true", leader.result());
    sidecar.nextRequest().block(7, 1);
    assertEquals(7, bystander.result());
  }

  @Test
  void manyKeysOnASlowStoreDoNotEachGetAThreadToFetchAhead() throws Exception {
    Set<Thread> fetchersBefore = Thread.getAllStackTraces().keySet();
    for (int key = 0; key <= Background.MOST_FETCHES_AHEAD; key++) {
      Sequence tenant = ids.sequence("tenant:" + key);
      Caller<Long> first = Caller.start(tenant::nextLong);
      sidecar.nextRequest().block(1, 64);
      assertEquals(1, first.result());
      assertEquals(40, tenant.nextValues(40).size());
      if (key < Background.MOST_FETCHES_AHEAD) {
        assertTrue(sidecar.nextRequest().route.contains("tenant"));
      }
    }
    assertEquals(Background.MOST_FETCHES_AHEAD, Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().equals("snowlease-fetch") && !fetchersBefore.contains(thread)).count());
  }

  @Test
  void anInterruptEndsThePauseBetweenRetries() throws Exception {
    Caller<String> caller = Caller.start(this::drawUntilInterrupted);
    for (int tries = 0; tries < 8; tries++) {
      sidecar.nextRequest().problem("503 Busy\r\nRetry-After: 1", "no-lease");
    }
    caller.thread.interrupt();
    assertEquals("interrupted true", caller.result());
    assertTrue(ids.statistics().retries() >= 7);
    assertEquals(1, ids.statistics().failures());
  }

  @Test
  void callersWhoWaitShareOneRequestAndOnlyTheyMayTakeALateReply() throws Exception {
    Caller<Long> first = Caller.start(ids::nextId);
    Request request = sidecar.nextRequest();
    Caller<Long> second = Caller.queue(ids::nextId);
    Caller<Long> third = Caller.queue(ids::nextId);
    answerTooLate(request, 10, 5);
    assertEquals(10, first.result());

    request = sidecar.nextRequest();
    assertEquals("/v1/block?count=2", request.route);
    answerTooLate(request, 20, 2);
    assertEquals(Arrays.asList(20L, 21L), Arrays.asList(second.result(), third.result()));
    assertEquals(4, ids.statistics().thrownAway());
  }

  @Test
  void aRefusalOfNumbersDoesNotReachACallerWhoWantsText() throws Exception {
    Caller<String> opener = Caller.start(orders::next);
    Request request = sidecar.nextRequest();
    Caller<Long> number = Caller.queue(orders::nextLong);
    Caller<Long> anotherNumber = Caller.queue(orders::nextLong);
    Caller<String> text = Caller.queue(orders::next);
    request.problem("404 Not Found", "unknown-sequence");
    assertEquals("unknown-sequence", opener.failure(RefusedException.class).code());

    request = sidecar.nextRequest();
    assertEquals("/v1/block?count=3&sequence=orders&integers=true", request.route);
    request.problem("400 Bad Request", "wrong-sequence-shape");
    assertEquals("wrong-sequence-shape", number.failure(RefusedException.class).code());
    assertEquals("wrong-sequence-shape", anotherNumber.failure(RefusedException.class).code());
    sidecar.nextRequest().ok("{'validMs':600000,'prefix':'SO','digits':3,'runs':[{'first':'1','count':9,'stride':1}]}");
    assertEquals("SO001", text.result());
    assertEquals("wrong-sequence-shape", assertThrows(RefusedException.class, orders::nextLong).code());
    assertEquals("SO002", orders.next());
  }

  @Test
  void theNextBlockIsFetchedAtHalfAndHandedOutAfterTheFirst() throws Exception {
    hold(1, 64);
    drawExpecting(2, 31);
    assertEquals(1, ids.statistics().requests());
    drawExpecting(32, 32);
    sidecar.nextRequest().block(101, 10);
    drawExpecting(33, 64);
    drawExpecting(101, 110);
    assertEquals(74, ids.statistics().handedOut());
    assertEquals(2, ids.statistics().requests());
  }

  @Test
  void aFetchAheadThatFailsIsMadeUpForByTheNextCallerWhoFindsNothing() throws Exception {
    hold(1, 64);
    drawExpecting(2, 64);
    Request ahead = sidecar.nextRequest();
    Caller<Long> caller = Caller.queue(orders::nextLong);
    ahead.problem("409 Conflict", "sequence-exhausted");
    sidecar.nextRequest().block(200, 1);
    assertEquals(200, caller.result());
  }

  @Test
  void aBatchComesFromTheBlockOrEndsIt() throws Exception {
    hold(1, 10);
    assertEquals(Arrays.asList("2", "3"), orders.nextValues(2));
    Caller<Integer> batch = Caller.start(() -> orders.nextValues(8).size());
    Request request = sidecar.nextRequest();
    assertEquals("/v1/sequences/orders/next?count=8", request.route);
    assertEquals(4, orders.nextLong());
    request.ok("11\n12\n13\n14\n15\n16\n17\n18\n");
    assertEquals(8, batch.result());
    hold(19, 1);
    assertEquals(6, ids.statistics().thrownAway());
  }

  @Test
  void nothingIsHeldWhileADirectCallMayStillReturnAHigherValue() throws Exception {
    Caller<Long> caller = Caller.start(orders::nextLong);
    sidecar.nextRequest().block(1, 1, 0);
    caller.result();
    Caller<Long> straggler = Caller.start(orders::nextLong);
    Request slow = sidecar.nextRequest();
    hold(2, 1);

    hold(3, 5);
    slow.block(8, 1);
    assertEquals(8, straggler.result());
    hold(9, 1);
  }

  @Test
  void aTimerEndsASequencesBlock() throws Exception {
    Caller<Long> caller = Caller.start(orders::nextLong);
    sidecar.nextRequest().block(1, 10, 300);
    caller.result();
    // The thread ends after its last task. The statistics would end the block themselves.
    Caller.until(() -> threadsOfClients() == 0, "the timer's thread ends");
    hold(11, 1);
  }

  @Test
  void closingEndsValuesConnectionsAndThreads() throws Exception {
    hold(1, 64);
    drawExpecting(2, 32);
    sidecar.nextRequest();
    ids.close();
    Caller.until(() -> threadsOfClients() == 0 && sidecar.openConnections() == 0, "all has ended");
    assertEquals(32, ids.statistics().thrownAway());
    hold(500, 1);
  }

  @Test
  void aCallThatOutlastsCloseLeavesNothingBehind() throws Exception {
    Caller<Long> caller = Caller.start(orders::nextLong);
    Request request = sidecar.nextRequest();
    ids.close();
    request.block(1, 10);
    assertEquals(1, caller.result());
    assertEquals(9, ids.statistics().thrownAway());
    Caller.until(() -> sidecar.openConnections() == 0, "the connection is closed");
  }

  @Test
  void theTimeoutCoversTheWaitForAnotherCall() throws Exception {
    try (Snowlease hasty = sidecar.client().timeout(Duration.ofMillis(300)).build()) {
      Caller<Long> leader = Caller.start(hasty::nextId);
      Caller<Long> follower = Caller.start(hasty::nextId);
      assertEquals("unreachable", leader.failure(UnavailableException.class).code());
      assertTrue(follower.failure(UnavailableException.class).getMessage().startsWith("no ID from snowlease at http"));
      assertTrue(hasty.statistics().waitedNanos() >= Duration.ofMillis(600).toNanos());
    }
  }

  @Test
  void aLongRetryAfterIsARefusal() throws Exception {
    Caller<Long> caller = Caller.start(orders::nextLong);
    sidecar.nextRequest().problem("503 Busy\r\nRetry-After: 3600", "sequence-exhausted");
    RefusedException refusal = caller.failure(RefusedException.class);
    assertEquals("503 sequence-exhausted the detail the remedy",
        refusal.status() + " " + refusal.code() + " " + refusal.detail() + " " + refusal.remedy());
  }

  @Test
  void aReplyThatNobodyAskedForIsNotTakenForTheNextOne() throws Exception {
    Caller<long[]> batch = Caller.start(() -> ids.nextIds(1));
    Request request = sidecar.nextRequest();
    request.ok("5");
    batch.result();
    request.ok("5");
    batch = Caller.start(() -> ids.nextIds(1));
    sidecar.nextRequest().ok("6");
    assertArrayEquals(new long[] {6}, batch.result());
  }

  @Test
  void theStatusIsAskedOnce() throws Exception {
    Caller<Status> status = Caller.start(ids::status);
    sidecar.nextRequest().hangUp();
    assertEquals("unreachable", status.failure(UnavailableException.class).code());
    assertEquals(1, ids.statistics().requests());
    assertThrows(UnavailableException.class, () -> ids.status(Duration.ofMillis(1)));
  }

  /** Draws once, which must take a request, and leaves the rest of this block in hand. */
  private void hold(long first, int count) throws Exception {
    Caller<Long> caller = Caller.start(orders::nextLong);
    sidecar.nextRequest().block(first, count);
    assertEquals(first, caller.result());
  }

  private void drawExpecting(long first, long last) {
    for (long value = first; value <= last; value++) {
      assertEquals(value, orders.nextLong());
    }
  }

  private String drawUntilInterrupted() {
    return assertThrows(UnavailableException.class, ids::nextId).code() + " " + Thread.currentThread().isInterrupted();
  }

  private static void answerTooLate(Request request, long first, int count) throws IOException {
    Deadline life = new Deadline(Duration.ofMillis(1).toNanos());
    Caller.until(life::isOver, "the block's life has passed");
    request.block(first, count, 1);
  }

  private static long threadsOfClients() {
    return Thread.getAllStackTraces().keySet().stream().filter(each -> each.getName().startsWith("snowlease-")).count();
  }
}
