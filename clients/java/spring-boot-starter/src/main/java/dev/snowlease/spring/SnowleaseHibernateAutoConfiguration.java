package dev.snowlease.spring;

import dev.snowlease.Snowlease;
import dev.snowlease.hibernate.HibernateIds;
import org.hibernate.id.IdentifierGenerator;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.orm.jpa.AbstractEntityManagerFactoryBean;

/** Has {@code @SnowleaseId} draw from the {@link Snowlease} bean. */
@AutoConfiguration
@ConditionalOnClass({IdentifierGenerator.class, AbstractEntityManagerFactoryBean.class})
public final class SnowleaseHibernateAutoConfiguration {
  private SnowleaseHibernateAutoConfiguration() { }

  /** Boot's HibernatePropertiesCustomizer would miss a factory that the app builds. */
  @Bean
  static BeanPostProcessor snowleaseHibernateSetting(ObjectProvider<Snowlease> client) {
    return new BeanPostProcessor() {
      @Override
      public Object postProcessBeforeInitialization(Object bean, String name) {
        if (bean instanceof AbstractEntityManagerFactoryBean) {
          ((AbstractEntityManagerFactoryBean) bean).getJpaPropertyMap()
              .computeIfAbsent(HibernateIds.CLIENT, setting -> client.getObject());
        }
        return bean;
      }
    };
  }
}
