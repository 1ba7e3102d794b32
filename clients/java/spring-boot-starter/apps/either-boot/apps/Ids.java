package apps;

import static org.assertj.core.api.Assertions.assertThat;

import dev.snowlease.Snowlease;
import java.util.function.LongSupplier;

/** Tells a client's IDs from those of MyBatis-Plus's own generator, which have the same layout. */
public final class Ids {
  private Ids() { }

  /** Asserts that the draw gives an ID, and takes it from this client. */
  public static void assertDrawsFrom(Snowlease client, LongSupplier draw) {
    long before = client.nextId();
    long handedOut = client.statistics().handedOut();
    long drawn = draw.getAsLong();
    assertThat(client.statistics().handedOut()).as("values handed out").isEqualTo(handedOut + 1);
    assertThat(drawn).isStrictlyBetween(before, client.nextId());
  }
}
