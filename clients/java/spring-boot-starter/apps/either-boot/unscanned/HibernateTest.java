package unscanned;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import apps.jpa.Entities;
import dev.snowlease.Snowlease;
import dev.snowlease.hibernate.HibernateIds;
import dev.snowlease.hibernate.SnowleaseId;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import org.hibernate.SessionFactory;
import org.hibernate.cfg.Configuration;
import org.junit.jupiter.api.Test;

/** The annotation where Spring has no hand in Hibernate. No app scans this package, which has a bad entity. */
class HibernateTest {
  private static Configuration hibernate(Class<?> entity) {
    return new Configuration().addAnnotatedClass(entity)
        .setProperty("hibernate.connection.url", "jdbc:h2:mem:plain").setProperty("hibernate.hbm2ddl.auto", "create");
  }

  @Test
  void withoutTheSettingItDrawsFromTheSidecarThatTheVariablesName() {
    try (SessionFactory sessions = hibernate(Entities.Parcel.class).buildSessionFactory();
        Snowlease ids = Snowlease.connect()) {
      Entities.Parcel parcel = new Entities.Parcel();
      long before = ids.nextId();
      sessions.inTransaction(session -> session.persist(parcel));
      assertThat(parcel.id).isStrictlyBetween(before, ids.nextId());
    }
  }

  @Entity(name = "Narrow")
  static class Narrow {
    @Id
    @SnowleaseId
    Integer id;
  }

  @Test
  void aKeyThatCannotHoldAnIdIsRefusedAtTheStart() {
    assertThatThrownBy(hibernate(Narrow.class)::buildSessionFactory)
        .hasStackTraceContaining("Narrow, a java.lang.Integer: make it a Long or a String");
  }

  @Test
  void aSettingThatIsNoClientIsRefused() {
    assertThatThrownBy(hibernate(Entities.Parcel.class).setProperty(HibernateIds.CLIENT, "fake")::buildSessionFactory)
        .hasStackTraceContaining("set it in code, to a Snowlease object");
  }
}
