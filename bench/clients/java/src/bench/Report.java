package bench;

import dev.snowlease.Snowlease;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.regex.Pattern;
import java.util.stream.DoubleStream;
import me.ahoo.cosid.snowflake.MillisecondSnowflakeId;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.Options;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.TimeValue;
import org.openjdk.jmh.runner.options.VerboseMode;

/** Prints a line for each measure: its name, the peer, our figure, the peer's and the unit, between tabs. */
public final class Report {
  private Report() { }

  /** Measures the parts that the arguments name, or all: snowflakes, sequences, latency and waste. */
  public static void main(String[] arguments) throws RunnerException {
    List<String> all = List.of("snowflakes", "sequences", "latency", "waste");
    for (String part : arguments.length > 0 ? List.of(arguments) : all) {
      switch (part) {
        case "snowflakes" -> {
          snowflakes(1, "Snowflakes on 1 thread");
          snowflakes(8, "Snowflakes on 8 threads");
        }
        case "sequences" -> sequences();
        case "latency" -> latency();
        case "waste" -> waste();
        default -> throw new IllegalArgumentException(part + " is not one of " + all);
      }
    }
  }

  static double median(DoubleStream figures) {
    double[] sorted = figures.sorted().toArray();
    return sorted[sorted.length / 2];
  }

  private static void snowflakes(int threads, String measure) throws RunnerException {
    double ours = throughput("Snowflakes.snowlease", threads, 3);
    print(measure, "CosId", ours, throughput("Snowflakes.cosId", threads, 3), "IDs/s");
    print(measure, "MyBatis-Plus", ours, throughput("Snowflakes.mybatisPlus", threads, 3), "IDs/s");
  }

  private static void sequences() throws RunnerException {
    double ours = throughput("Sequences.snowlease", 1, 5);
    print("Sequence values on 1 thread", "CosId segment chain", ours, throughput("Sequences.cosId", 1, 5), "values/s");
  }

  private static void latency() {
    try (Snowlease ids = Snowlease.connect()) {
      double ours = Latency.p999(ids::nextId);
      double theirs = Latency.p999(new MillisecondSnowflakeId(1)::generate);
      print("Time for one ID at 100,000 a second, p99.9", "CosId", ours, theirs, "ns");
    }
  }

  /** All the rates run side by side, each with a client of its own. */
  private static void waste() {
    Map<String, CompletableFuture<Double>> shares = new LinkedHashMap<>();
    for (String kind : List.of("Snowflakes", "Sequence values")) {
      Consumer<Snowlease> draw = kind.equals("Snowflakes") ? Snowlease::nextId : ids -> ids.nextValue("orders");
      for (int rate : new int[] {1, 10, 100, 1_000, 100_000}) {
        shares.put(String.format(Locale.ROOT, "%s thrown away at %,d a second", kind, rate),
            CompletableFuture.supplyAsync(() -> Waste.percent(rate, draw), task -> new Thread(task).start()));
      }
    }
    shares.forEach((measure, share) -> System.out.printf(Locale.ROOT, "%s\t-\t%.2f\t-\t%%%n", measure, share.join()));
  }

  /** The median of rounds of a second, in a JVM of its own, so that no benchmark's profile shapes another's code. */
  private static double throughput(String benchmark, int threads, int rounds) throws RunnerException {
    Options options = new OptionsBuilder()
        .include(Pattern.quote(benchmark) + "$")
        .threads(threads)
        .forks(1)
        .warmupIterations(2).warmupTime(TimeValue.seconds(1))
        .measurementIterations(rounds).measurementTime(TimeValue.seconds(1))
        // CosId's threads would keep the JVM for 30 s more.
        .jvmArgsAppend("-Djmh.shutdownTimeout=0")
        .shouldFailOnError(true)
        .verbosity(VerboseMode.SILENT)
        .build();
    return new Runner(options).runSingle().getPrimaryResult().getStatistics().getPercentile(50);
  }

  private static void print(String measure, String peer, double ours, double theirs, String unit) {
    System.out.printf(Locale.ROOT, "%s\t%s\t%.0f\t%.0f\t%s%n", measure, peer, ours, theirs, unit);
  }
}
