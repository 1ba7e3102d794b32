package bench;

import com.baomidou.mybatisplus.core.incrementer.DefaultIdentifierGenerator;
import dev.snowlease.Snowlease;
import me.ahoo.cosid.snowflake.MillisecondSnowflakeId;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.State;

/** One snowflake at a time. All three have 12 bits of sequence, so none can pass 4,096,000 a second for long. */
@State(Scope.Benchmark)
public class Snowflakes {
  private final Snowlease snowlease = Snowlease.connect();
  private final MillisecondSnowflakeId cosId = new MillisecondSnowflakeId(1);
  private final DefaultIdentifierGenerator mybatisPlus = new DefaultIdentifierGenerator(1, 1);

  /** Ours. */
  @Benchmark
  public long snowlease() {
    return snowlease.nextId();
  }

  /** CosId's. */
  @Benchmark
  public long cosId() {
    return cosId.generate();
  }

  /** MyBatis-Plus's. */
  @Benchmark
  public long mybatisPlus() {
    return mybatisPlus.nextId(null);
  }
}
