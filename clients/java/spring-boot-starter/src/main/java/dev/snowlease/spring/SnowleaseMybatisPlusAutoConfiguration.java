package dev.snowlease.spring;

import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import dev.snowlease.Snowlease;
import dev.snowlease.mybatisplus.MybatisPlusIds;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Condition;
import org.springframework.context.annotation.ConditionContext;
import org.springframework.context.annotation.Conditional;
import org.springframework.core.type.AnnotatedTypeMetadata;

/** Has snowlease fill MyBatis-Plus's {@code ASSIGN_ID} keys, and answer {@code IdWorker.getId()}. */
@AutoConfiguration(beforeName = "com.baomidou.mybatisplus.autoconfigure.IdentifierGeneratorAutoConfiguration")
@ConditionalOnClass(IdentifierGenerator.class)
@Conditional(SnowleaseMybatisPlusAutoConfiguration.Enabled.class)
public class SnowleaseMybatisPlusAutoConfiguration {
  static final String ENABLED = "snowlease.mybatis-plus.enabled";

  @Bean
  @ConditionalOnMissingBean(IdentifierGenerator.class)
  MybatisPlusIds snowleaseMybatisPlusIds(Snowlease ids) {
    return new MybatisPlusIds(ids);
  }

  @Bean
  static MybatisPlusTakeover snowleaseMybatisPlusTakeover(ObjectProvider<Snowlease> client) {
    return new MybatisPlusTakeover(client);
  }

  /** {@code ConditionalOnProperty} would take "on" or "yes" for false, and leave the old generator in place. */
  static final class Enabled implements Condition {
    @Override
    public boolean matches(ConditionContext context, AnnotatedTypeMetadata metadata) {
      return Binder.get(context.getEnvironment()).bind(ENABLED, Boolean.class).orElse(true);
    }
  }
}
