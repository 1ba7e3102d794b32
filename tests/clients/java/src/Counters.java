import io.lettuce.core.SetArgs;
import io.lettuce.core.api.sync.RedisCommands;
import java.time.Duration;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.LongSupplier;
import java.util.function.Predicate;
import org.redisson.Redisson;
import org.redisson.api.RAtomicLong;
import org.redisson.api.RedissonClient;
import org.redisson.client.RedisException;
import org.redisson.config.Config;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.core.RedisTemplate;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.data.redis.support.atomic.RedisAtomicLong;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.params.SetParams;

/** Makes order numbers in the usual ways, with each client's defaults. Its arguments are a port and a day's key. */
public final class Counters {
  private static final String HOST = "127.0.0.1";
  private static final Duration DAY = Duration.ofDays(1);

  /** What counter code calls, in one client's spelling. */
  private record Calls(
      Function<String, Long> incr,
      Consumer<String> expire,
      Function<String, Long> ttl,
      Predicate<String> exists,
      BiConsumer<String, Long> set,
      BiConsumer<String, Long> setIfAbsent) { }

  private Counters() { }

  /** Prints a line for each way: its key, and the two numbers that it made. */
  public static void main(String[] arguments) {
    int port = Integer.parseInt(arguments[0]);
    String day = arguments[1];
    jedis(port, day);
    lettuce(port, day);
    spring(port, day);
    redisson(port);
    // Netty's threads would linger for seconds.
    System.exit(0);
  }

  private static void twice(String key, LongSupplier next) {
    System.out.println(key + " " + next.getAsLong() + " " + next.getAsLong());
  }

  private static void count(String client, String day, Calls calls) {
    String plain = client + ":plain";
    twice(plain, () -> calls.incr.apply(plain));
    twice(day, () -> {
      long number = calls.incr.apply(day);
      if (number == 1 || calls.ttl.apply(day) == -1) {
        calls.expire.accept(day);
      }
      return number;
    });
    String set = client + ":set";
    twice(set, () -> {
      if (!calls.exists.test(set)) {
        calls.set.accept(set, 1000L);
      }
      return calls.incr.apply(set);
    });
    String setnx = client + ":setnx";
    twice(setnx, () -> {
      calls.setIfAbsent.accept(setnx, 500L);
      return calls.incr.apply(setnx);
    });
  }

  private static void jedis(int port, String day) {
    RedisClient redis = RedisClient.create(HOST, port);
    count("jedis", day, new Calls(
        redis::incr,
        key -> redis.expire(key, DAY.toSeconds()),
        redis::ttl,
        redis::exists,
        (key, seed) -> redis.set(key, seed.toString()),
        (key, seed) -> redis.set(key, seed.toString(), SetParams.setParams().nx())));
  }

  private static void lettuce(int port, String day) {
    RedisCommands<String, String> redis =
        io.lettuce.core.RedisClient.create("redis://" + HOST + ":" + port).connect().sync();
    count("lettuce", day, new Calls(
        redis::incr,
        key -> redis.expire(key, DAY),
        redis::ttl,
        key -> redis.exists(key) == 1,
        (key, seed) -> redis.set(key, seed.toString()),
        (key, seed) -> redis.set(key, seed.toString(), SetArgs.Builder.nx())));
  }

  private static <V> Calls callsOf(RedisTemplate<? super String, V> redis, Function<Long, V> value) {
    return new Calls(
        key -> redis.opsForValue().increment(key),
        key -> redis.expire(key, DAY),
        redis::getExpire,
        redis::hasKey,
        (key, seed) -> redis.opsForValue().set(key, value.apply(seed), DAY),
        (key, seed) -> redis.opsForValue().setIfAbsent(key, value.apply(seed)));
  }

  private static void spring(int port, String day) {
    LettuceConnectionFactory factory = new LettuceConnectionFactory(HOST, port);
    factory.afterPropertiesSet();
    count("strings", day, callsOf(new StringRedisTemplate(factory), Object::toString));

    // Its default serializer writes keys and values as Java objects.
    RedisTemplate<Object, Object> objects = new RedisTemplate<>();
    objects.setConnectionFactory(factory);
    objects.afterPropertiesSet();
    count("objects", day, callsOf(objects, seed -> seed));
    count("ints", day, callsOf(objects, Long::intValue));
    count("订单😀", day, callsOf(objects, Object::toString));

    twice("atomic:new", () -> atomicLong("atomic:new", factory));
    RedisAtomicLong seeded = new RedisAtomicLong("atomic:seeded", factory, 1000);
    twice("atomic:seeded", seeded::incrementAndGet);
  }

  private static long atomicLong(String key, RedisConnectionFactory factory) {
    RedisAtomicLong counter = new RedisAtomicLong(key, factory);
    long number = counter.incrementAndGet();
    if (counter.getExpire() == -1) {
      counter.expire(DAY);
    }
    return number;
  }

  private static void redisson(int port) {
    Config config = new Config();
    config.useSingleServer().setAddress("redis://" + HOST + ":" + port);
    RedissonClient redis = Redisson.create(config);
    RAtomicLong counter = redis.getAtomicLong("redisson:seeded");
    if (!counter.isExists() && counter.get() == 0) {
      counter.set(1000);
    }
    twice("redisson:seeded", counter::incrementAndGet);
    twice("redisson:ranges", () -> redis.getAtomicLong("redisson:ranges").addAndGet(10));
    System.out.println("remainTimeToLive " + counter.remainTimeToLive());
    attempt("expire", () -> counter.expire(DAY));
    attempt("compareAndSet", () -> counter.compareAndSet(0, 1));
  }

  private static void attempt(String call, Runnable run) {
    try {
      run.run();
      System.out.println(call + " works");
    } catch (RedisException refusal) {
      System.out.println(call + " " + refusal.getMessage().replaceAll("(?s).*?(\\[[a-z-]+\\]).*", "$1"));
    }
  }
}
