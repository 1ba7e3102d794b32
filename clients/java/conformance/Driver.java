import dev.snowlease.DecodedId;
import dev.snowlease.FakeSnowlease;
import dev.snowlease.RefusedException;
import dev.snowlease.SettingException;
import dev.snowlease.Snowlease;
import dev.snowlease.SnowleaseException;
import dev.snowlease.TextFormat;
import java.io.BufferedReader;
import java.io.BufferedWriter;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStreamWriter;
import java.io.Writer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;

/** The conformance driver that clients/README.md describes. Arguments: TIMEOUT_MS [fake]. */
public final class Driver {
  private final AtomicLong tickets = new AtomicLong();
  private Snowlease ids;
  private SettingException badSetting;

  private Driver(Duration timeout, boolean isFake) {
    try {
      ids = isFake ? new FakeSnowlease() : Snowlease.builder().timeout(timeout).build();
    } catch (SettingException error) {
      badSetting = error;
    }
  }

  /** Obeys commands until its input ends. It leaves the client open, which must not keep it from ending. */
  public static void main(String[] arguments) throws IOException, InterruptedException, ExecutionException {
    boolean isFake = arguments.length > 1 && arguments[1].equals("fake");
    Driver driver = new Driver(Duration.ofMillis(Long.parseLong(arguments[0])), isFake);
    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    Writer answers = new BufferedWriter(new OutputStreamWriter(System.out, StandardCharsets.UTF_8), 1 << 16);
    for (String command = commands.readLine(); command != null; command = commands.readLine()) {
      driver.obey(command.split(" "), answers);
      answers.write("done\n");
      answers.flush();
    }
  }

  private void obey(String[] words, Writer answers) throws IOException, InterruptedException, ExecutionException {
    if (words[0].equals("draw")) {
      List<String> calls = Arrays.asList(words).subList(4, words.length);
      List<Future<StringBuilder>> reports = new ArrayList<>();
      for (int threads = Integer.parseInt(words[1]); threads > 0; threads--) {
        reports.add(start(() -> draw(Integer.parseInt(words[2]), Long.parseLong(words[3]), calls)));
      }
      for (Future<StringBuilder> report : reports) {
        report.get();
      }
      for (Future<StringBuilder> report : reports) {
        answers.append(report.get());
      }
    } else if (!words[0].equals("close")) {
      throw new IllegalArgumentException("unknown command: " + words[0]);
    } else if (ids != null) {
      ids.close();
    }
  }

  private static <T> Future<T> start(Callable<T> work) {
    FutureTask<T> task = new FutureTask<>(work);
    new Thread(task).start();
    return task;
  }

  private StringBuilder draw(int count, long pauseMs, List<String> calls) throws InterruptedException {
    StringBuilder report = new StringBuilder();
    for (int made = 0; made < count; made++) {
      long began = tickets.incrementAndGet();
      try {
        String values = call(calls.get(made % calls.size()));
        long ended = tickets.incrementAndGet();
        report.append(began).append(' ').append(ended).append(' ').append(values).append('\n');
      } catch (SnowleaseException error) {
        long ended = tickets.incrementAndGet();
        return report.append(began + " " + ended + " !" + kind(error) + " " + error.code() + " " + error.getMessage())
            .append('\n');
      }
      if (pauseMs > 0) {
        Thread.sleep(pauseMs);
      }
    }
    return report;
  }

  private String call(String call) {
    if (badSetting != null) {
      throw badSetting;
    }
    String[] parts = call.split(":", -1);
    switch (parts[0]) {
      case "id": return Long.toString(ids.nextId());
      case "ids": return join(ids.nextIds(Integer.parseInt(parts[1])));
      case "text": return ids.nextTextId(format(parts[1]));
      case "texts": return join(ids.nextTextIds(Integer.parseInt(parts[1]), format(parts[2])));
      case "encode": return format(parts[1]).encode(Long.parseLong(parts[2]));
      case "read": return Long.toString(ids.decode(parts[2], format(parts[1])).id());
      case "note": return Boolean.toString(ids.decode(parts[1]).note().isPresent());
      case "gene": return Long.toString(ids.nextGeneId(parts[1], Integer.parseInt(parts[2])));
      case "genes": return join(ids.nextGeneIds(parts[2], Integer.parseInt(parts[3]), Integer.parseInt(parts[1])));
      case "suffix": return ids.nextSuffixId(parts[1]);
      case "suffixes": return join(ids.nextSuffixIds(parts[2], Integer.parseInt(parts[1])));
      case "value": return ids.nextValue(call.split(":", 2)[1]);
      case "values": return join(ids.sequence(call.split(":", 3)[2]).nextValues(Integer.parseInt(parts[1])));
      case "number": return Long.toString(ids.sequence(call.split(":", 2)[1]).nextLong());
      case "uuid": return ids.nextUuid(Integer.parseInt(parts[1])).toString();
      case "uuids": return join(ids.nextUuids(Integer.parseInt(parts[1]), Integer.parseInt(parts[2])));
      case "decode":
        DecodedId decoded = ids.decode(parts[1]);
        return decoded.timestampMs() + " " + decoded.workerId() + " " + decoded.sequence();
      default: throw new IllegalArgumentException("unknown call: " + call);
    }
  }

  private static TextFormat format(String name) {
    return TextFormat.valueOf(name.toUpperCase(Locale.ROOT));
  }

  private static String kind(SnowleaseException error) {
    if (error instanceof SettingException) {
      return "setting";
    }
    return error instanceof RefusedException ? "refused" : "unavailable";
  }

  private static String join(long[] values) {
    return Arrays.stream(values).mapToObj(Long::toString).collect(Collectors.joining(" "));
  }

  private static String join(List<?> values) {
    return values.stream().map(Object::toString).collect(Collectors.joining(" "));
  }
}
