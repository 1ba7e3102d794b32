package dev.snowlease.spring;

import dev.snowlease.Snowlease;
import dev.snowlease.Statistics;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.util.function.ToDoubleFunction;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;

/** Gives Micrometer the client's totals. They are read at a scrape, so they add nothing to a call. */
@AutoConfiguration
@ConditionalOnClass(MeterBinder.class)
public class SnowleaseMetricsAutoConfiguration {
  @Bean
  MeterBinder snowleaseMetrics(Snowlease ids) {
    return registry -> {
      counter(ids, "handed.out", Statistics::handedOut).description("Values that callers got").register(registry);
      counter(ids, "thrown.away", Statistics::thrownAway)
          .description("Values that were held and never handed out").register(registry);
      counter(ids, "requests", Statistics::requests).description("Requests to the sidecar").register(registry);
      counter(ids, "retries", Statistics::retries)
          .description("Requests that followed a failed one").register(registry);
      counter(ids, "failures", Statistics::failures).description("Calls that got no value").register(registry);
      counter(ids, "waited", totals -> totals.waitedNanos() / 1e9).baseUnit("seconds")
          .description("Time that callers waited for the sidecar").register(registry);
    };
  }

  private static FunctionCounter.Builder<Snowlease> counter(
      Snowlease ids, String name, ToDoubleFunction<Statistics> total) {
    return FunctionCounter.builder("snowlease.client." + name, ids, client -> total.applyAsDouble(client.statistics()));
  }
}
