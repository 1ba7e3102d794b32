package dev.snowlease.mybatisplus;

import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import dev.snowlease.Snowlease;
import java.util.Objects;

/**
 * Fills every MyBatis-Plus key of the type {@code IdType.ASSIGN_ID}. Spring Boot sets it up; elsewhere, pass it to
 * {@code GlobalConfig.setIdentifierGenerator}.
 */
public final class MybatisPlusIds implements IdentifierGenerator {
  private final Snowlease ids;

  /** Draws from this client. */
  public MybatisPlusIds(Snowlease ids) {
    this.ids = Objects.requireNonNull(ids, "MybatisPlusIds needs a client, such as Snowlease.connect()");
  }

  @Override
  public Long nextId(Object entity) {
    return ids.nextId();
  }
}
