package apps;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.snowlease.Snowlease;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.util.ClassUtils;

class BootAloneTest {
  @EnableAutoConfiguration
  static class App { }

  @Test
  void theAppStartsAndDraws() {
    try (ConfigurableApplicationContext context = SpringApplication.run(App.class)) {
      Snowlease ids = context.getBean(Snowlease.class);
      assertTrue(ids.nextId() < ids.nextId());
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {
      "com.baomidou.mybatisplus.core.toolkit.IdWorker", "org.hibernate.Session",
      "io.micrometer.core.instrument.MeterRegistry", "org.springframework.orm.jpa.JpaDialect",
      "org.springframework.boot.actuate.health.Health", "org.springframework.boot.health.contributor.Health"})
  void theStarterBringsNoFramework(String name) {
    assertFalse(ClassUtils.isPresent(name, null));
  }
}
