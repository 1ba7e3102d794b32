package unscanned;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import apps.jpa.Entities;
import dev.snowlease.FakeSnowlease;
import dev.snowlease.Snowlease;
import dev.snowlease.hibernate.HibernateIds;
import dev.snowlease.hibernate.SnowleaseId;
import jakarta.persistence.Column;
import jakarta.persistence.ElementCollection;
import jakarta.persistence.Embeddable;
import jakarta.persistence.Entity;
import jakarta.persistence.GeneratedValue;
import jakarta.persistence.GenerationType;
import jakarta.persistence.Id;
import java.util.List;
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

  @Entity(name = "Sale")
  static class Sale {
    @Id
    @SnowleaseId
    Long id;

    @SnowleaseId(sequence = "tickets")
    @Column(nullable = false, updatable = false)
    String ticket;

    @SnowleaseId(sequence = "orders")
    long position;

    String note;
  }

  @Test
  void aFieldBesideTheKeyIsFilledOnInsertAlone() {
    FakeSnowlease ids = new FakeSnowlease().serial("tickets", "SO", 3).startAt("orders", 41);
    Configuration hibernate = hibernate(Sale.class);
    hibernate.getProperties().put(HibernateIds.CLIENT, ids);
    try (SessionFactory sessions = hibernate.buildSessionFactory()) {
      Sale sale = new Sale();
      sessions.inTransaction(session -> session.persist(sale));
      sessions.inTransaction(session -> session.find(Sale.class, sale.id).note = "changed");
      Sale stored = sessions.fromTransaction(session -> session.find(Sale.class, sale.id));
      assertThat(new Sale[] {sale, stored}).allMatch(each -> "SO001".equals(each.ticket) && each.position == 41);
      assertThat(ids.statistics().handedOut()).isEqualTo(3);
    }
  }

  @Embeddable
  static class Line {
    @SnowleaseId
    Long position;
  }

  @Entity(name = "Basket")
  static class Basket {
    @Id
    Long id;

    @ElementCollection
    List<Line> lines;
  }

  @Test
  void aFieldThatHibernateWouldLeaveEmptyIsRefusedAtTheStart() {
    assertThatThrownBy(hibernate(Basket.class)::buildSessionFactory)
        .hasStackTraceContaining("Basket.lines: make the element an entity");
  }

  @Entity(name = "Moved")
  static class Moved {
    @Id
    @GeneratedValue(strategy = GenerationType.IDENTITY)
    @SnowleaseId
    Long id;
  }

  @Test
  void theAnnotationWinsOverALeftoverGeneratedValue() {
    try (SessionFactory sessions = hibernate(Moved.class).buildSessionFactory(); Snowlease ids = Snowlease.connect()) {
      Moved moved = new Moved();
      long before = ids.nextId();
      sessions.inTransaction(session -> session.persist(moved));
      assertThat(moved.id).isStrictlyBetween(before, ids.nextId());
    }
  }

  @Test
  void aSettingThatIsNoClientIsRefused() {
    assertThatThrownBy(hibernate(Entities.Parcel.class).setProperty(HibernateIds.CLIENT, "fake")::buildSessionFactory)
        .hasStackTraceContaining("set it in code, to a Snowlease object");
  }
}
