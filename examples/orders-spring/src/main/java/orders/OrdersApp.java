package orders;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.CommandLineRunner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.dao.DuplicateKeyException;

/** Takes 40 orders a second, and logs each whose key was taken. It knows nothing of snowlease. */
@SpringBootApplication(proxyBeanMethods = false)
public class OrdersApp implements CommandLineRunner {
  private static final Logger LOG = LoggerFactory.getLogger(OrdersApp.class);
  private static final long PERIOD_MS = 25;

  private final OrderMapper orders;
  private final String pod;

  OrdersApp(OrderMapper orders, @Value("${HOSTNAME:unknown}") String pod) {
    this.orders = orders;
    this.pod = pod;
  }

  /** Runs until it is stopped, or an insert fails for another reason. */
  public static void main(String[] arguments) {
    SpringApplication.run(OrdersApp.class, arguments);
  }

  @Override
  public void run(String... arguments) throws InterruptedException {
    while (true) {
      // All pods wake on the same beat, and so meet in one millisecond as often as far busier pods would.
      Thread.sleep(PERIOD_MS - System.currentTimeMillis() % PERIOD_MS);
      Order order = new Order();
      order.setPod(pod);
      try {
        orders.insert(order);
      } catch (DuplicateKeyException e) {
        LOG.error("duplicate key {}", order.getId());
      }
    }
  }
}
