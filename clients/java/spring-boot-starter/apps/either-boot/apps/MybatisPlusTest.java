package apps;

import static apps.Ids.assertDrawsFrom;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;
import com.baomidou.mybatisplus.annotation.TableName;
import com.baomidou.mybatisplus.autoconfigure.MybatisPlusAutoConfiguration;
import com.baomidou.mybatisplus.core.MybatisConfiguration;
import com.baomidou.mybatisplus.core.MybatisSqlSessionFactoryBuilder;
import com.baomidou.mybatisplus.core.incrementer.DefaultIdentifierGenerator;
import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import com.baomidou.mybatisplus.core.toolkit.GlobalConfigUtils;
import com.baomidou.mybatisplus.core.toolkit.IdWorker;
import dev.snowlease.FakeSnowlease;
import dev.snowlease.Snowlease;
import dev.snowlease.SnowleaseException;
import dev.snowlease.mybatisplus.MybatisPlusIds;
import dev.snowlease.spring.SnowleaseAutoConfiguration;
import dev.snowlease.spring.SnowleaseMybatisPlusAutoConfiguration;
import java.util.List;
import javax.sql.DataSource;
import org.apache.ibatis.mapping.Environment;
import org.apache.ibatis.session.SqlSessionFactory;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.mybatis.spring.SqlSessionTemplate;
import org.mybatis.spring.transaction.SpringManagedTransactionFactory;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.embedded.EmbeddedDatabaseBuilder;
import org.springframework.jdbc.datasource.embedded.EmbeddedDatabaseType;

@ExtendWith(OutputCaptureExtension.class)
class MybatisPlusTest {
  private static final IdentifierGenerator ALWAYS_SEVEN = entity -> 7L;

  private final ApplicationContextRunner app = new ApplicationContextRunner()
      .withConfiguration(AutoConfigurations.of(MybatisPlusAutoConfiguration.class, SnowleaseAutoConfiguration.class,
          SnowleaseMybatisPlusAutoConfiguration.class))
      .withBean(DataSource.class, MybatisPlusTest::database);

  private static DataSource database() {
    DataSource database = new EmbeddedDatabaseBuilder().setType(EmbeddedDatabaseType.H2).generateUniqueName(true)
        .build();
    new JdbcTemplate(database).execute(Purchases.TABLE + "; CREATE TABLE token (id varchar(32) PRIMARY KEY)");
    return database;
  }

  private static SqlSessionFactory buildFactory(IdentifierGenerator generator) {
    Environment environment = new Environment("own", new SpringManagedTransactionFactory(), database());
    MybatisConfiguration configuration = new MybatisConfiguration(environment);
    GlobalConfigUtils.getGlobalConfig(configuration).setIdentifierGenerator(generator);
    return new MybatisSqlSessionFactoryBuilder().build(configuration);
  }

  private static <T> T mapper(SqlSessionFactory factory, Class<T> type) {
    factory.getConfiguration().addMapper(type);
    return new SqlSessionTemplate(factory).getMapper(type);
  }

  private static void assertAllDrawFromTheBean(ApplicationContext context) {
    Snowlease ids = context.getBean(Snowlease.class);
    assertDrawsFrom(ids, IdWorker::getId);
    assertThat(context.getBeansOfType(SqlSessionFactory.class).values()).isNotEmpty()
        .allSatisfy(factory -> assertDrawsFrom(ids, mapper(factory, Purchases.class)::add));
  }

  @Test
  void snowleaseWinsOverLeftoverWorkerIdProperties() {
    app.withPropertyValues("mybatis-plus.global-config.sequence.worker-id=3",
        "mybatis-plus.global-config.sequence.datacenter-id=4").run(MybatisPlusTest::assertAllDrawFromTheBean);
  }

  static class Token {
    @TableId(type = IdType.ASSIGN_UUID)
    private String id;
  }

  interface Tokens extends BaseMapper<Token> { }

  @Test
  void assignUuidGoesOnWorking() {
    app.run(context -> {
      Token token = new Token();
      mapper(context.getBean(SqlSessionFactory.class), Tokens.class).insert(token);
      assertThat(token.id).matches("[0-9a-f]{32}");
    });
  }

  static class Keyed<K> {
    @TableId(type = IdType.ASSIGN_ID)
    K id;
  }

  @TableName("token")
  static class Narrow extends Keyed<Integer> { }

  interface Narrows extends BaseMapper<Narrow> { }

  @TableName("token")
  static class Wide extends Keyed<String> { }

  interface Wides extends BaseMapper<Wide> { }

  static class Counted {
    @TableId(type = IdType.AUTO)
    Integer id;
  }

  interface Counteds extends BaseMapper<Counted> { }

  @Test
  void onlyAKeyThatWouldCutTheIdShortIsRefused() {
    app.run(context -> {
      SqlSessionFactory factory = context.getBean(SqlSessionFactory.class);
      Narrows narrows = mapper(factory, Narrows.class);
      assertThatThrownBy(() -> narrows.insert(new Narrow()))
          .hasStackTraceContaining("Narrow, a java.lang.Integer: make it a Long or a String");
      assertThat(narrows.selectCount(null)).isZero();

      assertThat(mapper(factory, Wides.class).insert(new Wide())).isOne();
      mapper(factory, Counteds.class);
      assertThat(IdWorker.getId(new Counted())).isPositive();
    });
  }

  /** Both of the usual ways to have a factory for each database, and a bean that inserts while the app starts. */
  static class TwoDatabases {
    @Bean
    SqlSessionFactory first() throws Exception {
      return second().getObject();
    }

    @Bean
    OwnFactoryBean second() {
      OwnFactoryBean factory = new OwnFactoryBean();
      factory.setDataSource(database());
      return factory;
    }

    @Bean
    String checkedWhileStarting(ApplicationContext context) {
      assertAllDrawFromTheBean(context);
      return "checked";
    }

    @Bean
    SqlSessionTemplate template(SqlSessionFactory first) {
      return new SqlSessionTemplate(first);
    }
  }

  @Test
  void factoriesThatTheAppBuildsDrawFromSnowleaseAtOnce() {
    app.withUserConfiguration(TwoDatabases.class).run(context -> {
      assertThat(context).hasBean("checkedWhileStarting").getBeans(SqlSessionFactory.class).hasSize(2);
      assertDrawsFrom(context.getBean(Snowlease.class), IdWorker::getId);
    });
  }

  record Router(List<SqlSessionFactory> factories) { }

  @Test
  void factoriesThatAreNotBeansAreTakenOverOrWarnedOf(CapturedOutput log) {
    IdentifierGenerator subclass = new DefaultIdentifierGenerator(1, 1) { };
    app.withBean(Router.class, () -> new Router(List.of(buildFactory(null), buildFactory(subclass)))).run(context -> {
      SqlSessionFactory factory = context.getBean(Router.class).factories().get(0);
      assertDrawsFrom(context.getBean(Snowlease.class), mapper(factory, Purchases.class)::add);
      assertAllDrawFromTheBean(context);
    });
    assertThat(log).containsPattern("WARN.*not a bean has the generator \\Q" + subclass.getClass().getName());
  }

  static class EarlyCallers {
    @Bean
    String setsAWorkerId(Snowlease ids) {
      assertDrawsFrom(ids, IdWorker::getId);
      IdWorker.initSequence(1, 1);
      return "set";
    }

    @Bean
    Boolean drawsAfterThat(Snowlease ids, String setsAWorkerId) {
      assertDrawsFrom(ids, IdWorker::getId);
      return true;
    }
  }

  @Test
  void idWorkerDrawsFromSnowleaseBeforeAnyFactoryIsBuiltAndDespiteInitSequence() {
    app.withUserConfiguration(EarlyCallers.class).run(context -> assertThat(context).hasBean("drawsAfterThat"));
  }

  @Test
  void aBeanOfMybatisPlussOwnGeneratorIsReplacedWithAWarning(CapturedOutput log) {
    app.withBean("idGenerator", IdentifierGenerator.class, () -> new DefaultIdentifierGenerator(1, 1)).run(context -> {
      assertAllDrawFromTheBean(context);
      assertDrawsFrom(context.getBean(Snowlease.class),
          () -> context.getBean(IdentifierGenerator.class).nextId(null).longValue());
    });
    assertThat(log).containsPattern("WARN.*'idGenerator'.*replaced");
  }

  @Test
  void theAppsOwnGeneratorStopsTheApp() {
    app.withBean("seven", IdentifierGenerator.class, () -> ALWAYS_SEVEN).run(context -> assertThat(context)
        .getFailure().hasMessageContainingAll("bean 'seven'", "snowlease.mybatis-plus.enabled=false"));
    app.withBean("own", SqlSessionFactory.class, () -> buildFactory(ALWAYS_SEVEN)).run(context -> assertThat(context)
        .getFailure().hasMessageContainingAll("SqlSessionFactory 'own'", "snowlease.mybatis-plus.enabled=false"));
  }

  @Test
  void switchedOffItLeavesTheAppsOwnGenerator() {
    app.withBean(IdentifierGenerator.class, () -> ALWAYS_SEVEN).withPropertyValues("snowlease.mybatis-plus.enabled=off")
        .run(context -> {
          assertThat(mapper(context.getBean(SqlSessionFactory.class), Purchases.class).add()).isEqualTo(7);
          assertThat(IdWorker.getId()).isEqualTo(7);
        });
  }

  @Test
  void anyWordForTrueSwitchesItOn() {
    app.withPropertyValues("snowlease.mybatis-plus.enabled=yes").run(MybatisPlusTest::assertAllDrawFromTheBean);
  }

  @Test
  void theAppsOwnMybatisPlusIdsStays() {
    Snowlease own = Snowlease.connect();
    app.withBean(IdentifierGenerator.class, () -> new MybatisPlusIds(own)).run(context ->
        assertDrawsFrom(own, mapper(context.getBean(SqlSessionFactory.class), Purchases.class)::add));
  }

  @Test
  void withoutAnIdTheInsertFails() {
    app.withBean(Snowlease.class, () -> new FakeSnowlease().failWith("no-lease")).run(context -> {
      Purchases purchases = mapper(context.getBean(SqlSessionFactory.class), Purchases.class);
      assertThatThrownBy(purchases::add).rootCause().isInstanceOf(SnowleaseException.class);
      assertThat(purchases.selectCount(null)).isZero();
    });
  }
}
