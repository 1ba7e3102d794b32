package dev.snowlease.hibernate;

import dev.snowlease.Sequence;
import dev.snowlease.Snowlease;
import java.io.Serializable;
import java.util.Properties;
import java.util.function.Supplier;
import org.hibernate.MappingException;
import org.hibernate.engine.config.spi.ConfigurationService;
import org.hibernate.engine.spi.SharedSessionContractImplementor;
import org.hibernate.id.Configurable;
import org.hibernate.id.IdentifierGenerator;
import org.hibernate.service.ServiceRegistry;
import org.hibernate.type.Type;

/**
 * Gives a Long or String key a snowflake ID. Before Hibernate 6.2, name this class in {@code @GenericGenerator}; later
 * versions have {@link SnowleaseId}.
 */
public class HibernateIds implements IdentifierGenerator, Configurable {
  /**
   * The Hibernate setting whose value is the {@link Snowlease} to draw from. Spring Boot sets it to the bean. Without
   * it, all entities share one {@link Snowlease#connect()}.
   */
  public static final String CLIENT = "hibernate.snowlease.client";

  private static final long serialVersionUID = 1L;
  private static Snowlease shared;

  private transient Supplier<Serializable> next;

  /** Hibernate makes one for each entity. */
  public HibernateIds() { }

  @Override
  public void configure(Type type, Properties parameters, ServiceRegistry services) {
    drawFrom(services, "", type, "the key of " + parameters.getProperty(ENTITY_NAME));
  }

  @Override
  public final Serializable generate(SharedSessionContractImplementor session, Object entity) {
    return next.get();
  }

  final void drawFrom(ServiceRegistry services, String sequenceKey, Type type, String field) {
    Class<?> keyClass = type.getReturnedClass();
    boolean text = keyClass == String.class;
    if (!text && keyClass != Long.class) {
      throw new MappingException("snowlease cannot fill " + field + ", a " + keyClass.getName()
          + ": make it a Long or a String");
    }
    Snowlease ids = client(services);
    if (sequenceKey.isEmpty()) {
      next = text ? () -> Long.toString(ids.nextId()) : ids::nextId;
    } else {
      Sequence sequence = ids.sequence(sequenceKey);
      next = text ? sequence::next : sequence::nextLong;
    }
  }

  private static Snowlease client(ServiceRegistry services) {
    Object given = services.getService(ConfigurationService.class).getSettings().get(CLIENT);
    if (given == null) {
      return shared();
    }
    if (given instanceof Snowlease) {
      return (Snowlease) given;
    }
    throw new MappingException("the setting " + CLIENT + " is a " + given.getClass().getName()
        + ": set it in code, to a Snowlease object");
  }

  private static synchronized Snowlease shared() {
    if (shared == null) {
      shared = Snowlease.connect();
    }
    return shared;
  }
}
