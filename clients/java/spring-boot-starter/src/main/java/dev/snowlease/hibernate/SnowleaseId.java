package dev.snowlease.hibernate;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.hibernate.annotations.IdGeneratorType;

/** From Hibernate 6.2: put it beside {@code @Id} on a Long or a String, in place of {@code @GeneratedValue}. */
@Documented
@IdGeneratorType(AnnotatedHibernateIds.class)
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.FIELD, ElementType.METHOD})
public @interface SnowleaseId {
  /** The key of the sequence to draw from. Without one, the ID is a snowflake. */
  String sequence() default "";
}
