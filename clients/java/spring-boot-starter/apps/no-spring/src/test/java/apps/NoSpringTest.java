package apps;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.baomidou.mybatisplus.core.MybatisConfiguration;
import com.baomidou.mybatisplus.core.MybatisSqlSessionFactoryBuilder;
import com.baomidou.mybatisplus.core.toolkit.GlobalConfigUtils;
import com.baomidou.mybatisplus.core.toolkit.IdWorker;
import dev.snowlease.Snowlease;
import dev.snowlease.mybatisplus.MybatisPlusIds;
import javax.persistence.Entity;
import javax.persistence.GeneratedValue;
import javax.persistence.Id;
import org.hibernate.Session;
import org.hibernate.SessionFactory;
import org.hibernate.annotations.GenericGenerator;
import org.hibernate.cfg.Configuration;
import org.junit.jupiter.api.Test;

class NoSpringTest {
  private final Snowlease ids = Snowlease.connect();

  @Test
  void theStarterBringsNoSpring() {
    assertThrows(ClassNotFoundException.class, () -> Class.forName("org.springframework.core.SpringVersion"));
  }

  @Test
  void mybatisPlusTakesTheGenerator() {
    MybatisConfiguration configuration = new MybatisConfiguration();
    GlobalConfigUtils.getGlobalConfig(configuration).setIdentifierGenerator(new MybatisPlusIds(ids));
    new MybatisSqlSessionFactoryBuilder().build(configuration);
    assertTrue(IdWorker.getId() < ids.nextId());
    assertEquals(2, ids.statistics().handedOut());
  }

  @Entity(name = "Parcel")
  static class Parcel {
    @Id
    @GeneratedValue(generator = "snowlease")
    @GenericGenerator(name = "snowlease", strategy = "dev.snowlease.hibernate.HibernateIds")
    Long id;
  }

  @Test
  void hibernate5TakesTheGenerator() {
    Configuration hibernate = new Configuration().addAnnotatedClass(Parcel.class)
        .setProperty("hibernate.connection.url", "jdbc:h2:mem:plain").setProperty("hibernate.hbm2ddl.auto", "create");
    try (SessionFactory sessions = hibernate.buildSessionFactory(); Session session = sessions.openSession()) {
      Parcel parcel = new Parcel();
      long before = ids.nextId();
      session.beginTransaction();
      session.persist(parcel);
      session.getTransaction().commit();
      assertTrue(before < parcel.id && parcel.id < ids.nextId());
    }
  }
}
