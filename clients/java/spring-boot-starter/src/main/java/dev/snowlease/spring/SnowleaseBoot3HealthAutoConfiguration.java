package dev.snowlease.spring;

import dev.snowlease.Snowlease;
import org.springframework.boot.actuate.autoconfigure.health.ConditionalOnEnabledHealthIndicator;
import org.springframework.boot.actuate.health.Health;
import org.springframework.boot.actuate.health.HealthIndicator;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.context.annotation.Bean;

/** Adds the health indicator {@code snowlease}, with the health classes where Boot 3 has them. */
@AutoConfiguration
@ConditionalOnClass({HealthIndicator.class, ConditionalOnEnabledHealthIndicator.class})
public class SnowleaseBoot3HealthAutoConfiguration {
  @Bean
  @ConditionalOnEnabledHealthIndicator("snowlease")
  @ConditionalOnMissingBean(name = "snowleaseHealthIndicator")
  HealthIndicator snowleaseHealthIndicator(Snowlease ids) {
    return () -> {
      SidecarHealth sidecar = new SidecarHealth(ids);
      return Health.status(sidecar.status()).withDetails(sidecar.details()).build();
    };
  }
}
