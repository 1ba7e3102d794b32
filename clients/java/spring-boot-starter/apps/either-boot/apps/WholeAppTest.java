package apps;

import static apps.Ids.assertDrawsFrom;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import apps.jpa.Entities;
import com.baomidou.mybatisplus.core.toolkit.IdWorker;
import com.jayway.jsonpath.DocumentContext;
import com.jayway.jsonpath.JsonPath;
import dev.snowlease.Snowlease;
import dev.snowlease.Statistics;
import jakarta.persistence.EntityManagerFactory;
import java.net.StandardProtocolFamily;
import java.net.URI;
import java.net.UnixDomainSocketAddress;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.channels.ServerSocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import org.hibernate.SessionFactory;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;

/** A web app that has the starter on its class path, and no line of code for it. */
class WholeAppTest {
  private static final Duration PATIENCE = Duration.ofSeconds(60);

  @EnableAutoConfiguration
  static class App { }

  private static ConfigurableApplicationContext context;
  private static Snowlease ids;
  /** Where the app looks for its sidecar. It starts with none. */
  private static Path socket;

  @BeforeAll
  static void start(@TempDir Path folder) {
    socket = folder.resolve("http.sock");
    // With this timeout, a health check that waited as long as a draw would outlast the test's patience.
    context = SpringApplication.run(App.class, "--snowlease.socket=" + socket, "--snowlease.timeout=10m",
        "--server.address=127.0.0.1", "--server.port=0", "--management.endpoint.health.show-details=always",
        "--management.endpoints.web.exposure.include=health,metrics", "--management.health.diskspace.enabled=false");
    ids = context.getBean(Snowlease.class);
    context.getBean(JdbcTemplate.class).execute(Purchases.TABLE);
  }

  @AfterAll
  static void stop() {
    context.close();
  }

  private static void reachTheSidecar() throws Exception {
    Files.createSymbolicLink(socket, Path.of(System.getenv("SNOWLEASE_SOCKET")));
  }

  @AfterEach
  void loseTheSidecar() throws Exception {
    Files.deleteIfExists(socket);
    ids.close();
  }

  private static DocumentContext actuator(String path) throws Exception {
    String port = context.getEnvironment().getProperty("local.server.port");
    HttpRequest request = HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + port + "/actuator/" + path))
        .timeout(PATIENCE).build();
    HttpResponse<String> reply = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
    assertThat(reply.statusCode()).as(reply.body()).isEqualTo(200);
    return JsonPath.parse(reply.body());
  }

  private static Map<String, Object> healthDetails(String expectedStatus) throws Exception {
    DocumentContext health = actuator("health");
    assertThat(health.<String>read("status")).isEqualTo("UP");
    assertThat(health.<String>read("components.snowlease.status")).isEqualTo(expectedStatus);
    return health.read("components.snowlease.details");
  }

  private static <T> T save(T entity) {
    SessionFactory sessions = context.getBean(EntityManagerFactory.class).unwrap(SessionFactory.class);
    sessions.inTransaction(session -> session.persist(entity));
    return entity;
  }

  @Test
  void mybatisPlusDrawsFromTheBean() throws Exception {
    reachTheSidecar();
    assertDrawsFrom(ids, context.getBean(Purchases.class)::add);
    assertDrawsFrom(ids, IdWorker::getId);
  }

  @Test
  void hibernateDrawsFromTheBean() throws Exception {
    reachTheSidecar();
    assertDrawsFrom(ids, () -> save(new Entities.Parcel()).id);
    assertDrawsFrom(ids, () -> Long.parseLong(save(new Entities.Note()).id));
    long lastInvoice = ids.sequence("invoices").nextLong();
    assertThat(save(new Entities.Invoice()).getId()).isEqualTo(lastInvoice + 1);
    assertThat(save(new Entities.Ticket()).id).matches("SO\\d+");
  }

  @Test
  void healthShowsASidecarThatServes() throws Exception {
    reachTheSidecar();
    int workerId = ids.status().workerId().orElseThrow();
    await().atMost(PATIENCE).untilAsserted(() -> assertThat(healthDetails("UP"))
        .containsEntry("ready", true).containsEntry("state", "serving").containsEntry("workerId", workerId));
  }

  @Test
  void aDeadSidecarLeavesTheAppInService() throws Exception {
    Map<String, Object> details = healthDetails("UNKNOWN");
    assertThat(details).containsEntry("ready", false).containsEntry("state", "unreachable");
    assertThat(details.get("message")).asString().contains(socket.toString());
  }

  @Test
  void aFrozenSidecarLeavesTheAppInService() throws Exception {
    // As with a stopped process, the kernel accepts connections until its queue is full, and nothing answers.
    try (ServerSocketChannel frozen = ServerSocketChannel.open(StandardProtocolFamily.UNIX)) {
      frozen.bind(UnixDomainSocketAddress.of(socket), 1);
      for (int probe = 0; probe < 4; probe++) {
        assertThat(healthDetails("UNKNOWN")).containsEntry("ready", false).containsEntry("state", "unreachable");
      }
    }
  }

  @Test
  void theMetricsAreTheClientsTotals() throws Exception {
    reachTheSidecar();
    for (int call = 0; call < 5000; call++) {
      ids.nextId();
    }
    ids.close();
    await().atMost(PATIENCE).untilAsserted(() -> {
      Statistics totals = ids.statistics();
      assertThat(metric("handed.out")).isEqualTo(totals.handedOut()).isGreaterThanOrEqualTo(5000);
      assertThat(metric("thrown.away")).isEqualTo(totals.thrownAway());
      assertThat(metric("requests")).isEqualTo(totals.requests()).isPositive();
      assertThat(metric("retries")).isEqualTo(totals.retries());
      assertThat(metric("failures")).isEqualTo(totals.failures());
      assertThat(metric("waited")).isEqualTo(totals.waitedNanos() / 1e9).isPositive();
    });
  }

  private static double metric(String name) throws Exception {
    return actuator("metrics/snowlease.client." + name).read("measurements[0].value", Double.class);
  }
}
