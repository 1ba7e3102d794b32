package dev.snowlease.hibernate;

import java.lang.reflect.Member;
import java.util.Properties;
import org.hibernate.MappingException;
import org.hibernate.generator.AnnotationBasedGenerator;
import org.hibernate.generator.GeneratorCreationContext;
import org.hibernate.service.ServiceRegistry;
import org.hibernate.type.Type;

/**
 * The generator behind {@link SnowleaseId}, public only for Hibernate. It is apart from {@link HibernateIds} because
 * Hibernate 5 could not load it.
 */
public final class AnnotatedHibernateIds extends HibernateIds implements AnnotationBasedGenerator<SnowleaseId> {
  private static final long serialVersionUID = 1L;

  /** Hibernate makes one for each entity. */
  public AnnotatedHibernateIds() { }

  @Override
  public void initialize(SnowleaseId annotation, Member member, GeneratorCreationContext context) {
    String field = member.getName() + " of " + member.getDeclaringClass().getName();
    if (context.getProperty() == null || context.getProperty().isComposite()) {
      throw new MappingException("snowlease cannot fill " + field + ": it is composite, or in a composite key, which "
          + "needs Hibernate 7. Set it from a Snowlease in code");
    }
    drawFrom(context.getServiceRegistry(), annotation.sequence(), context.getProperty().getType(), field);
  }

  @Override
  public void configure(Type type, Properties parameters, ServiceRegistry services) {
    // Some versions call this after initialize, whose choice must stand.
  }
}
