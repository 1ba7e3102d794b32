package dev.snowlease.spring;

import dev.snowlease.Snowlease;
import dev.snowlease.SnowleaseException;
import dev.snowlease.Status;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * One look at the sidecar, for either version of Boot's health classes.
 *
 * <p>Trouble is UNKNOWN and never DOWN. What stops one sidecar often stops them all, and a probe that failed would
 * then take every pod out of service, also for the requests that need no ID.
 */
final class SidecarHealth {
  /** Leaves most of a Kubernetes probe's one second to the other indicators. */
  private static final Duration TIMEOUT = Duration.ofMillis(250);

  private final Map<String, Object> details = new LinkedHashMap<>();

  SidecarHealth(Snowlease ids) {
    try {
      Status status = ids.status(TIMEOUT);
      describe(status.isReady(), status.state(), status.message());
      status.workerId().ifPresent(workerId -> details.put("workerId", workerId));
      status.pool().ifPresent(pool -> details.put("pool", pool));
    } catch (SnowleaseException e) {
      describe(false, e.code(), e.getMessage());
    }
  }

  private void describe(boolean ready, String state, String message) {
    details.put("ready", ready);
    details.put("state", state);
    details.put("message", message);
  }

  String status() {
    return Boolean.TRUE.equals(details.get("ready")) ? "UP" : "UNKNOWN";
  }

  Map<String, Object> details() {
    return details;
  }
}
