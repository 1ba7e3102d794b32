package bench;

import dev.snowlease.Sequence;
import dev.snowlease.Snowlease;
import java.util.concurrent.atomic.AtomicLong;
import me.ahoo.cosid.segment.IdSegmentDistributor;
import me.ahoo.cosid.segment.SegmentChainId;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.State;

/** One sequence value at a time. Ours come from the sidecar, and CosId's from a counter in memory. */
@State(Scope.Benchmark)
public class Sequences {
  private final Sequence snowlease = Snowlease.connect().sequence("orders");
  private final SegmentChainId cosId = new SegmentChainId(new InMemoryDistributor());

  /** Ours. */
  @Benchmark
  public long snowlease() {
    return snowlease.nextLong();
  }

  /** CosId's. */
  @Benchmark
  public long cosId() {
    return cosId.generate();
  }

  /** CosId 4 no longer ships one. Its step is large, so that the chain is measured at its best. */
  private static final class InMemoryDistributor implements IdSegmentDistributor {
    private final AtomicLong maxId = new AtomicLong();

    @Override
    public String getNamespace() {
      return "bench";
    }

    @Override
    public String getName() {
      return "orders";
    }

    @Override
    public long getStep() {
      return 1_000_000;
    }

    @Override
    public long nextMaxId(long step) {
      return maxId.addAndGet(step);
    }
  }
}
