import dev.snowlease.Sequence;
import dev.snowlease.Snowlease;

/** Draws from the installed jar, shaded into another package as some apps do. */
public final class App {
  private App() { }

  /** Fails unless the values increase. */
  public static void main(String[] arguments) {
    try (Snowlease ids = Snowlease.connect()) {
      Sequence orders = ids.sequence("orders");
      long id = 0;
      long order = 0;
      for (int calls = 0; calls < 1_000; calls++) {
        id = above(id, ids.nextId());
        order = above(order, orders.nextLong());
      }
      System.out.println("Java " + System.getProperty("java.version") + " drew " + id + " and the order " + order);
    }
  }

  private static long above(long last, long next) {
    if (next <= last) {
      throw new AssertionError(next + " came after " + last);
    }
    return next;
  }
}
