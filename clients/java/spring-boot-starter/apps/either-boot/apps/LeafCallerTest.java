package apps;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;
import org.springframework.web.client.RestTemplate;

/** Code that was written for Meituan's Leaf, with only its address changed. */
class LeafCallerTest {
  private static final String URL = System.getenv("SNOWLEASE_TEST_URL");

  @Test
  @SuppressWarnings({"deprecation", "removal"})
  void restTemplateReadsLeafsRoutesAsALongAndAsAString() {
    RestTemplate leaf = new RestTemplate();
    for (String route : new String[] {"/api/snowflake/get/orders", "/api/segment/get/orders"}) {
      Long first = leaf.getForObject(URL + route, Long.class);
      assertThat(first).isPositive().isLessThan(Long.parseLong(leaf.getForObject(URL + route, String.class)));
    }
    assertThat(leaf.getForObject(URL + "/api/segment/get/tickets", String.class)).startsWith("SO");
  }
}
