package dev.snowlease.hibernate;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.hibernate.annotations.AttributeBinderType;
import org.hibernate.annotations.IdGeneratorType;
import org.hibernate.annotations.ValueGenerationType;

/**
 * From Hibernate 6.2: fills a Long or a String. Beside {@code @Id} it takes the place of {@code @GeneratedValue}. Any
 * other field is filled when its row is inserted, whatever it held.
 */
@AttributeBinderType(binder = HibernatePlacement.class)
@Documented
@IdGeneratorType(AnnotatedHibernateIds.class)
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.FIELD, ElementType.METHOD})
@ValueGenerationType(generatedBy = HibernateValues.class)
public @interface SnowleaseId {
  /** The key of the sequence to draw from. Without one, the ID is a snowflake. */
  String sequence() default "";
}
