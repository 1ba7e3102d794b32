package apps.jpa;

import static apps.Ids.assertDrawsFrom;
import static org.assertj.core.api.Assertions.assertThat;

import dev.snowlease.FakeSnowlease;
import jakarta.persistence.EntityManager;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.boot.autoconfigure.AutoConfigurationPackage;
import org.springframework.transaction.annotation.Transactional;

/** The body of a {@code @DataJpaTest}, whose package differs between the versions of Boot. */
@Transactional
abstract class JpaSliceChecks {
  @SpringBootConfiguration
  @AutoConfigurationPackage
  static class App { }

  @Autowired
  FakeSnowlease fake;

  @Autowired
  EntityManager entities;

  @Test
  void theAnnotationDrawsFromTheFake() {
    assertDrawsFrom(fake, () -> save(new Entities.Parcel()).id);
    fake.startAt("invoices", 41);
    assertThat(save(new Entities.Invoice()).getId()).isEqualTo(41);
  }

  private <T> T save(T entity) {
    entities.persist(entity);
    entities.flush();
    return entity;
  }
}
