import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.config.DefaultDriverOption;
import com.datastax.oss.driver.api.core.config.DriverConfigLoader;
import com.datastax.oss.driver.api.core.cql.BatchStatement;
import com.datastax.oss.driver.api.core.cql.BatchType;
import com.datastax.oss.driver.api.core.cql.SimpleStatement;
import com.datastax.oss.driver.api.core.data.CqlDuration;
import com.datastax.oss.driver.api.core.data.CqlVector;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;

/** An application's work through the Java driver, on the port in WIDEROW_PORT. */
public class Clients {
  public static void main(String[] arguments) {
    var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(System.getenv("WIDEROW_PORT")));
    var patient =
        DriverConfigLoader.programmaticBuilder()
            .withDuration(DefaultDriverOption.REQUEST_TIMEOUT, Duration.ofMinutes(1))
            .withDuration(DefaultDriverOption.METADATA_SCHEMA_REQUEST_TIMEOUT, Duration.ofMinutes(1))
            .withDuration(DefaultDriverOption.METADATA_SCHEMA_WINDOW, Duration.ofMillis(10))
            .withInt(DefaultDriverOption.NETTY_IO_SHUTDOWN_QUIET_PERIOD, 0)
            .withInt(DefaultDriverOption.NETTY_ADMIN_SHUTDOWN_QUIET_PERIOD, 0);
    var builder = CqlSession.builder().addContactPoint(address).withLocalDatacenter("datacenter1");
    try (var session = builder.withConfigLoader(patient.build()).build()) {
      session.execute("DROP KEYSPACE IF EXISTS java");
      session.execute("CREATE KEYSPACE java WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}");
      concurrentWritesAreReadBackInPages(session);
      namedValuesBatchesAndTimestampsAreHonoured(session);
      typesAreKnownFromTheSchema(session);
    }
    System.out.println("The Java driver's checks hold.");
  }

  static void concurrentWritesAreReadBackInPages(CqlSession session) {
    session.execute("CREATE TABLE java.events (device text, n int, PRIMARY KEY (device, n))");
    var insert = session.prepare("INSERT INTO java.events (device, n) VALUES (?, ?)");
    var writes = IntStream.range(0, 500).mapToObj(n -> session.executeAsync(insert.bind("attic", n)).toCompletableFuture());
    CompletableFuture.allOf(writes.toArray(CompletableFuture[]::new)).join();

    var select = session.prepare("SELECT * FROM java.events WHERE device = :device");
    var pages = session.execute(select.bind().setString("device", "attic").setPageSize(64));
    equal(pages.getAvailableWithoutFetching(), 64);
    equal(pages.map(row -> row.getInt("n")).all(), IntStream.range(0, 500).boxed().toList());

    session.execute("ALTER TABLE java.events ADD added text");
    equal(session.execute(select.bind("attic")).one().isNull("added"), true);
  }

  static void namedValuesBatchesAndTimestampsAreHonoured(CqlSession session) {
    session.execute("CREATE TABLE java.notes (id int PRIMARY KEY, note text)");
    var text = "INSERT INTO java.notes (id, note) VALUES (:id, :note)";
    session.execute(SimpleStatement.newInstance(text, Map.<String, Object>of("note", "named", "id", 1)).setQueryTimestamp(7));
    var insert = session.prepare(text);
    session.execute(BatchStatement.newInstance(BatchType.LOGGED, insert.bind(1), insert.bind(2, "batched")).setQueryTimestamp(8));
    var rows = session.execute("SELECT note, writetime(note) FROM java.notes WHERE id IN (1, 2)");
    equal(rows.map(row -> row.getString(0) + row.getLong(1)).all(), List.of("named7", "batched8"));
  }

  static void typesAreKnownFromTheSchema(CqlSession session) {
    session.execute("CREATE TYPE java.place (city text, stay duration)");
    session.execute("CREATE TABLE java.people (id int PRIMARY KEY, home frozen<place>, looks vector<float, 2>)");
    var keyspace = session.getMetadata().getKeyspace("java").orElseThrow();
    var home = keyspace.getUserDefinedType("place").orElseThrow().newValue("Zürich", CqlDuration.from("1mo2h"));
    var looks = CqlVector.newInstance(0.5f, -1f);
    var insert = session.prepare("INSERT INTO java.people (id, home, looks) VALUES (?, ?, ?)").bind(1, home, looks);
    session.execute(insert);
    var row = session.execute("SELECT home, looks FROM java.people").one();
    equal(List.of(row.getUdtValue(0), row.getObject(1)), List.of(home, looks));
    equal(session.getMetadata().getTokenMap().orElseThrow().getReplicas("java", insert.getRoutingKey()).size(), 1);
  }

  static void equal(Object got, Object wanted) {
    if (!Objects.equals(got, wanted)) {
      throw new AssertionError("got " + got + ", wanted " + wanted);
    }
  }
}
