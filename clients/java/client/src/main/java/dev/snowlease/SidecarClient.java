package dev.snowlease;

import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.regex.Pattern;

/** The real client. */
final class SidecarClient implements Snowlease {
  private static final Predicate<String> IS_SUFFIXED = Pattern.compile("\\A[0-9]{7,25}\\z").asPredicate();

  private final Sidecar sidecar;
  private final List<Lane> fixedLanes;
  private final Handle snowflakes;
  private final Handle timeOrderedUuids;
  private final Handle randomUuids;
  private final SequenceLanes sequences;

  SidecarClient(Settings settings) {
    sidecar = new Sidecar(settings);
    Lane snowflakeLane = new Lane(Scheme.SNOWFLAKES, sidecar);
    Lane timeOrderedLane = new Lane(Scheme.uuids(7), sidecar);
    Lane randomLane = new Lane(Scheme.uuids(4), sidecar);
    fixedLanes = Arrays.asList(snowflakeLane, timeOrderedLane, randomLane);
    snowflakes = new Handle(sidecar, () -> snowflakeLane);
    timeOrderedUuids = new Handle(sidecar, () -> timeOrderedLane);
    randomUuids = new Handle(sidecar, () -> randomLane);
    sequences = new SequenceLanes(sidecar, SequenceLanes.MAX_LANES);
  }

  @Override
  public long nextId() {
    return snowflakes.nextLong();
  }

  @Override
  public long[] nextIds(int count) {
    return snowflakes.take(Demand.batch(count)).numbers();
  }

  @Override
  public long[] nextGeneIds(String key, int shards, int count) {
    String routing = "gene=" + Arguments.shardKey(key) + "&shards=" + Arguments.shards(shards);
    return drawRouted(routing, Arguments.count(count), Scheme.IS_SNOWFLAKE).numbers();
  }

  @Override
  public List<String> nextSuffixIds(String key, int count) {
    String routing = "suffix=" + Arguments.shardKey(key);
    return drawRouted(routing, Arguments.count(count), IS_SUFFIXED).list(Function.identity());
  }

  @Override
  public Sequence sequence(String key) {
    return sequences.handle(key);
  }

  @Override
  public UUID nextUuid(int version) {
    return UUID.fromString(uuids(version).next());
  }

  @Override
  public List<UUID> nextUuids(int count, int version) {
    return uuids(version).take(Demand.batch(count)).list(UUID::fromString);
  }

  @Override
  public DecodedId decode(String id, Integer shards, boolean suffixed) {
    String route = "/v1/decode/" + Arguments.id(id, suffixed) + "?suffixed=" + suffixed
        + (shards == null ? "" : "&shards=" + Arguments.shards(shards));
    return sidecar.newCall().retry(call -> call.get(route, SidecarClient::parseDecodedId));
  }

  @Override
  public DecodedUuid decode(UUID id) {
    if (id == null) {
      throw Arguments.badId(null);
    }
    return sidecar.newCall().retry(call -> call.get("/v1/decode/" + id, body -> parseDecodedUuid(id, body)));
  }

  @Override
  public Status status() {
    return status(Duration.ofNanos(sidecar.settings.timeoutNanos));
  }

  @Override
  public Status status(Duration timeout) {
    return sidecar.newCall(Settings.toNanos(timeout)).once(call -> call.get("/v1/status", SidecarClient::parseStatus));
  }

  @Override
  public Statistics statistics() {
    return sidecar.totals.plus(fixedLanes.stream().mapToLong(Lane::handedOut).sum() + sequences.handedOut());
  }

  @Override
  public void close() {
    // The first round keeps a reply that is on its way from starting a timer. The second catches a block that a new
    // call got in between, and whose timer has just ended.
    clearLanes();
    sidecar.close();
    clearLanes();
  }

  @Override
  public String toString() {
    return "snowlease at " + sidecar.settings.address;
  }

  private void clearLanes() {
    fixedLanes.forEach(Lane::clear);
    sequences.clear();
  }

  private Handle uuids(int version) {
    return Arguments.uuidVersion(version) == 7 ? timeOrderedUuids : randomUuids;
  }

  private Claim drawRouted(String routing, int count, Predicate<String> isValue) {
    String route = count == 1 ? "/v1/id?" + routing : "/v1/ids?count=" + count + "&" + routing;
    Values values = sidecar.newCall().draw(call -> call.get(route, body -> Values.ofLines(body, count, isValue)));
    sidecar.totals.handedOut.add(count);
    return new Claim(values, 0, count);
  }

  private static DecodedId parseDecodedId(String body) throws MalformedException {
    JsonObject parts = JsonObject.parse(body);
    return new DecodedId(parts.quotedNumber("id"), parts.number("timestampMs", Long.MIN_VALUE, Long.MAX_VALUE),
        parts.natural("workerId"), parts.naturalOrNull("datacenter"), parts.natural("worker"),
        parts.number("sequence", 0, Long.MAX_VALUE), parts.textOrNull("suffix"), parts.naturalOrNull("shard"),
        parts.text("layout"), parts.textOrNull("note"));
  }

  private static DecodedUuid parseDecodedUuid(UUID id, String body) throws MalformedException {
    JsonObject parts = JsonObject.parse(body);
    Long timestampMs = parts.has("timestampMs") ? parts.number("timestampMs", Long.MIN_VALUE, Long.MAX_VALUE) : null;
    return new DecodedUuid(id, parts.natural("version"), timestampMs);
  }

  private static Status parseStatus(String body) throws MalformedException {
    JsonObject status = JsonObject.parse(body);
    return new Status(status.flag("ready"), status.text("state"), status.text("message"),
        status.naturalOrNull("workerId"), status.textOrNull("pool"), status.text("version"));
  }
}
