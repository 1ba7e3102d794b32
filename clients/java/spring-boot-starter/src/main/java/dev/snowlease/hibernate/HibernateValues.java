package dev.snowlease.hibernate;

import java.lang.reflect.Member;
import java.util.EnumSet;
import org.hibernate.engine.spi.SharedSessionContractImplementor;
import org.hibernate.generator.BeforeExecutionGenerator;
import org.hibernate.generator.EventType;
import org.hibernate.generator.GeneratorCreationContext;

/**
 * The generator behind {@link SnowleaseId} on a field that is not the key, public only for Hibernate, which takes no
 * IdentifierGenerator there.
 */
public final class HibernateValues implements BeforeExecutionGenerator {
  private static final long serialVersionUID = 1L;

  private final AnnotatedHibernateIds ids = new AnnotatedHibernateIds();

  /** Hibernate makes one for each field. */
  public HibernateValues(SnowleaseId annotation, Member member, GeneratorCreationContext context) {
    ids.initialize(annotation, member, context);
  }

  @Override
  public EnumSet<EventType> getEventTypes() {
    return EnumSet.of(EventType.INSERT);
  }

  @Override
  public Object generate(SharedSessionContractImplementor session, Object owner, Object current, EventType event) {
    return ids.generate(session, owner);
  }
}
