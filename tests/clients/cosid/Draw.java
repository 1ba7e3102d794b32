import java.util.ArrayList;
import java.util.List;
import me.ahoo.cosid.jdbc.JdbcIdSegmentDistributor;
import me.ahoo.cosid.jdbc.JdbcIdSegmentInitializer;
import me.ahoo.cosid.segment.DefaultSegmentId;
import org.mariadb.jdbc.MariaDbPoolDataSource;

/** Lets CosId set up its table at a JDBC URL, and draws from shop.order until a line arrives. Then prints every ID. */
public final class Draw {
    private static final int STEP = 10;

    public static void main(String[] arguments) throws Exception {
        List<Long> ids = new ArrayList<>();
        try (var database = new MariaDbPoolDataSource(arguments[0])) {
            var initializer = new JdbcIdSegmentInitializer(database);
            initializer.initCosIdTable();
            initializer.initIdSegment("shop.order", 0);
            var generator = new DefaultSegmentId(new JdbcIdSegmentDistributor("shop", "order", STEP, database));
            // It ends with a segment, so that it leaves no gap.
            while (System.in.available() == 0 || ids.size() % STEP != 0) {
                ids.add(generator.generate());
            }
        }
        ids.forEach(System.out::println);
    }
}
