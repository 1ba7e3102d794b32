package dev.snowlease;

import static org.junit.jupiter.api.Assertions.assertNotNull;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** A server whose every reply the test gives, when it chooses: for orders of events that a real sidecar rarely has. */
final class ScriptedSidecar implements AutoCloseable {
  static final long A_LONG_LIFE_MS = 600_000;

  private final ServerSocket listener = new ServerSocket(0, 200, InetAddress.getByName("127.0.0.1"));
  private final List<Socket> connections = new CopyOnWriteArrayList<>();
  private final BlockingQueue<Request> requests = new LinkedBlockingQueue<>();

  ScriptedSidecar() throws IOException {
    Caller.start(() -> {
      while (true) {
        Socket connection = listener.accept();
        connections.add(connection);
        Caller.start(() -> readRequests(connection));
      }
    });
  }

  Snowlease.Builder client() {
    return Snowlease.builder().url("127.0.0.1:" + listener.getLocalPort()).blocks(true).timeout(Duration.ofMinutes(1));
  }

  Request nextRequest() throws InterruptedException {
    Request request = requests.poll(20, TimeUnit.SECONDS);
    assertNotNull(request, "no request came");
    return request;
  }

  long openConnections() {
    return connections.stream().filter(connection -> !connection.isClosed()).count();
  }

  @Override
  public void close() throws IOException {
    listener.close();
    for (Socket connection : connections) {
      connection.close();
    }
  }

  private Void readRequests(Socket connection) throws IOException {
    try (BufferedReader lines = new BufferedReader(new InputStreamReader(connection.getInputStream(), "US-ASCII"))) {
      String route = null;
      for (String line = lines.readLine(); line != null; line = lines.readLine()) {
        if (line.startsWith("GET ")) {
          route = line.split(" ")[1];
        } else if (line.isEmpty()) {
          requests.add(new Request(route, connection));
        }
      }
    }
    return null;
  }

  /** A request that waits for its reply. */
  static final class Request {
    final String route;
    private final Socket connection;

    Request(String route, Socket connection) {
      this.route = route;
      this.connection = connection;
    }

    void block(long first, int count) throws IOException {
      block(first, count, A_LONG_LIFE_MS);
    }

    void block(long first, int count, long validMs) throws IOException {
      ok("{'validMs':" + validMs + ",'runs':[{'first':'" + first + "','count':" + count + ",'stride':1}]}");
    }

    void ok(String body) throws IOException {
      reply("200 OK", body);
    }

    void problem(String statusAndHeaders, String code) throws IOException {
      reply(statusAndHeaders, "{'code':'" + code + "','detail':'the detail','remedy':'the remedy'}");
    }

    void send(String bytes) throws IOException {
      connection.getOutputStream().write(bytes.getBytes(StandardCharsets.UTF_8));
    }

    void hangUp() throws IOException {
      connection.close();
    }

    private void reply(String status, String body) throws IOException {
      send("HTTP/1.1 " + status + "\r\nContent-Length: " + body.length() + "\r\n\r\n" + body.replace('\'', '"'));
    }
  }
}
