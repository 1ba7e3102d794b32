package dev.snowlease;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.net.URI;
import java.time.Instant;
import java.util.Arrays;
import java.util.Collections;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.UUID;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** What the real client, beside a real sidecar, and the fake must do alike. */
class SnowleaseTest {
  private static final int PORT = URI.create(System.getenv("SNOWLEASE_TEST_URL")).getPort();

  static Stream<Snowlease> clients() {
    return Stream.of(Snowlease.connect(), Snowlease.builder().url("localhost:" + PORT).blocks(false).build(),
        Snowlease.onPort(PORT, Snowlease.DEFAULT_TIMEOUT), UnixSocket.client(Snowlease.DEFAULT_TIMEOUT),
        new FakeSnowlease().serial("tickets", "SO20261225", 6));
  }

  @ParameterizedTest
  @MethodSource("clients")
  void argumentsAreTakenAsPeopleGiveThem(Snowlease ids) {
    assertEquals(42 % 16, ids.nextGeneId(" 0042\n", 16) % 16);
    assertTrue(Arrays.stream(ids.nextGeneIds(Long.MAX_VALUE, 1000, 20)).allMatch(id -> id % 1000 == 807));
    assertTrue(ids.nextSuffixId(42).endsWith("000042"));
    assertTrue(ids.nextSuffixIds(String.join("", Collections.nCopies(64, "9")), 2).get(1).endsWith("999999"));
    assertTrue(ids.sequence("\u00a0orders\t").nextLong() < Long.parseLong(ids.nextValue("orders")));
    assertEquals(1 + 20 + 1 + 2 + 2, ids.statistics().handedOut());
  }

  @ParameterizedTest
  @MethodSource("clients")
  void badArgumentsAreRefusedWithTheSidecarsCodes(Snowlease ids) {
    assertRefused("bad-count", () -> ids.nextIds(0), () -> ids.nextUuids(-1), () -> ids.nextSuffixIds(1, 100_001),
        () -> ids.sequence("orders").nextValues(Integer.MIN_VALUE));
    assertRefused("bad-key", () -> ids.nextGeneId(-1, 4), () -> ids.nextGeneId(null, 4), () -> ids.nextSuffixId("1&a"));
    assertRefused("bad-shards", () -> ids.nextGeneId(1, 0), () -> ids.nextGeneId(1, 4097),
        () -> ids.decode("1", 0, false));
    assertRefused("bad-sequence-key", () -> ids.nextValue(null), () -> ids.nextValue(" "), () -> ids.nextValue("a b"),
        () -> ids.nextValue("Snowflake"), () -> ids.nextValue("a" + (char) 0xd800));
    assertRefused("bad-version", () -> ids.nextUuid(1));
    assertRefused("bad-id", () -> ids.decode(-1), () -> ids.decode((String) null), () -> ids.decode((UUID) null),
        () -> ids.decode("9223372036854775808"), () -> ids.decode("12", null, true));
    assertRefused("wrong-sequence-shape", () -> ids.sequence("tickets").nextLong());
    assertEquals(0, ids.statistics().handedOut());
  }

  @ParameterizedTest
  @MethodSource("clients")
  void decodingGivesEveryPart(Snowlease ids) {
    DecodedId plain = ids.decode(1050118621198921728L);
    assertEquals(Instant.parse("2018-10-10T20:19:24.211Z"), plain.time());
    assertEquals(Arrays.asList(347, OptionalInt.of(10), 27, 0L, Optional.empty(), OptionalInt.empty()), Arrays.asList(
        plain.workerId(), plain.datacenter(), plain.worker(), plain.sequence(), plain.suffix(), plain.shard()));
    assertEquals("t41 d5 w5 s12, 1 ms ticks from 2010-11-04T01:42:54.657Z", plain.layout());

    assertEquals(Optional.of("000042"), ids.decode("1050118621198921728000042").suffix());
    DecodedId suffixed = ids.decode(" 5000042 ", 16, true);
    assertEquals(Arrays.asList(5L, OptionalInt.of(10)), Arrays.asList(suffixed.id(), suffixed.shard()));

    DecodedUuid uuid = ids.decode(UUID.fromString("017f22e2-79b0-7cc3-98c4-dc0c0c07398f"));
    assertEquals(Optional.of(Instant.parse("2022-02-22T19:22:22Z")), uuid.time());
    uuid = ids.decode(ids.nextUuid(4));
    assertEquals(Arrays.asList(4, Optional.empty()), Arrays.asList(uuid.version(), uuid.time()));
  }

  @ParameterizedTest
  @MethodSource("clients")
  void theStatusSaysThatIdsFlow(Snowlease ids) {
    Status status = ids.status();
    assertEquals(Arrays.asList(true, "serving", OptionalInt.of(0), Optional.empty()),
        Arrays.asList(status.isReady(), status.state(), status.workerId(), status.pool()));
  }

  @Test
  void theFakeCountsAndFailsAsItIsTold() {
    FakeSnowlease ids = new FakeSnowlease().startAt("orders", 500).serial("tickets", "SO", 2).startAt("tickets", 98);
    assertEquals(500, ids.sequence("orders").nextLong());
    assertEquals(Arrays.asList("SO98", "SO99"), ids.sequence("tickets").nextValues(2));
    assertRefused("sequence-exhausted", () -> ids.nextValue("tickets"));

    ids.failWith("no-lease");
    assertEquals("no-lease", assertThrows(UnavailableException.class, ids::nextId).code());
    assertFalse(ids.status().isReady());
    assertThrows(UnavailableException.class, ids.failWith("unreachable")::status);
    assertRefused("unknown-sequence", () -> ids.failWith("unknown-sequence").nextValue("orders"));
    assertEquals("501", ids.recover().nextValue("orders"));
  }

  @Test
  void theFakesIdsStayInItsLayoutWhenATickIsFull() {
    Snowlease ids = new FakeSnowlease();
    long last = 0;
    for (long id : ids.nextGeneIds(7, 1000, 2_000)) {
      assertTrue(id > last && id % 1000 == 7 && ids.decode(id).workerId() == 0, id + " after " + last);
      last = id;
    }
  }

  private static void assertRefused(String code, Executable... calls) {
    for (Executable call : calls) {
      assertEquals(code, assertThrows(RefusedException.class, call).code());
    }
  }
}
