import cn.hutool.core.lang.Snowflake;
import com.baomidou.mybatisplus.core.incrementer.DefaultIdentifierGenerator;
import com.github.yitter.contract.IdGeneratorOptions;
import com.github.yitter.idgen.DefaultIdGenerator;
import io.seata.common.util.IdWorker;
import java.io.PrintStream;
import java.util.function.LongSupplier;
import me.ahoo.cosid.snowflake.MillisecondSnowflakeId;
import org.apache.shardingsphere.core.strategy.keygen.SnowflakeShardingKeyGenerator;

/** {@code Generators NAME COUNT} prints IDs from that generator, with its default settings and worker ID 0. */
public final class Generators {
    private Generators() {}

    public static void main(String[] arguments) {
        // Some of them greet on standard output.
        PrintStream out = System.out;
        System.setOut(System.err);
        LongSupplier generator = named(arguments[0]);
        StringBuilder lines = new StringBuilder();
        for (int left = Integer.parseInt(arguments[1]); left > 0; left--) {
            lines.append(generator.getAsLong()).append('\n');
        }
        out.print(lines);
        out.flush();
    }

    private static LongSupplier named(String name) {
        switch (name) {
            case "mybatis-plus":
                DefaultIdentifierGenerator myBatisPlus = new DefaultIdentifierGenerator(0, 0);
                return () -> myBatisPlus.nextId(null);
            case "hutool":
                return new Snowflake(0, 0)::nextId;
            case "cosid":
                return new MillisecondSnowflakeId(0)::generate;
            case "shardingsphere":
                SnowflakeShardingKeyGenerator shardingSphere = new SnowflakeShardingKeyGenerator();
                return () -> (Long) shardingSphere.generateKey();
            case "yitter":
                return new DefaultIdGenerator(new IdGeneratorOptions((short) 0))::newLong;
            case "seata":
                return new IdWorker(0L)::nextId;
            default:
                throw new IllegalArgumentException("no generator is named " + name);
        }
    }
}
