package dev.snowlease.mybatisplus;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import com.baomidou.mybatisplus.core.metadata.TableInfo;
import com.baomidou.mybatisplus.core.metadata.TableInfoHelper;
import dev.snowlease.Snowlease;
import java.math.BigDecimal;
import java.math.BigInteger;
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
    TableInfo table = entity == null ? null : TableInfoHelper.getTableInfo(entity.getClass());
    // MyBatis-Plus would keep only the low bits, and those repeat.
    if (table != null && table.havePK() && table.getIdType() == IdType.ASSIGN_ID && !holdsAnId(table.getKeyType())) {
      throw new IllegalArgumentException("snowlease cannot fill the key of " + entity.getClass().getName() + ", a "
          + table.getKeyType().getName() + ": make it a Long or a String, or give it another IdType, such as AUTO");
    }
    return ids.nextId();
  }

  private static boolean holdsAnId(Class<?> key) {
    return key.isAssignableFrom(Long.class) || key == long.class || key == String.class || key == BigInteger.class
        || key == BigDecimal.class;
  }
}
