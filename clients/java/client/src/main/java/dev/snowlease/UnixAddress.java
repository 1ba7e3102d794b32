package dev.snowlease;

import java.io.File;
import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.net.ProtocolFamily;
import java.net.SocketAddress;
import java.net.StandardProtocolFamily;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Executor;

/** A Unix socket. Java 16's classes are reached by reflection, because shading breaks a multi-release jar. */
final class UnixAddress implements Address {
  /** Linux takes 107, but Java one fewer. */
  private static final int MAX_PATH_BYTES = 106;

  private final String path;
  private final SocketAddress address;
  private final Method openChannel;

  UnixAddress(String source, String path) {
    String setting = source + " is " + Text.quote(path);
    int bytes = path.getBytes(StandardCharsets.UTF_8).length;
    if (new File(path).isDirectory()) {
      throw new SettingException(setting + ", which is a folder: give the socket in it, such as "
          + new File(path, "http.sock"));
    }
    if (bytes > MAX_PATH_BYTES) {
      throw new SettingException(setting + ", which has " + bytes + " bytes: give a shorter path, as a socket's may "
          + "have 107 on Linux and " + MAX_PATH_BYTES + " in Java");
    }
    this.path = path;
    try {
      Method ofPath = Class.forName("java.net.UnixDomainSocketAddress").getMethod("of", String.class);
      address = (SocketAddress) ofPath.invoke(null, path);
      openChannel = SocketChannel.class.getMethod("open", ProtocolFamily.class);
    } catch (InvocationTargetException error) {
      throw new SettingException(setting + ", which is not a path: give that of the sidecar's socket");
    } catch (ReflectiveOperationException error) {
      throw new SettingException("Java " + System.getProperty("java.version") + " cannot use the Unix socket " + path
          + ", which needs Java 16: give the pod the annotation snowlease.dev/http-port with a free port, and set "
          + "SNOWLEASE_URL to http://127.0.0.1:PORT");
    }
  }

  @Override
  public String host() {
    return "localhost";
  }

  @Override
  public Connection connect(Deadline deadline, Executor background) throws IOException {
    SocketChannel channel;
    try {
      channel = (SocketChannel) openChannel.invoke(null, StandardProtocolFamily.valueOf("UNIX"));
    } catch (ReflectiveOperationException error) {
      throw new IOException("cannot open a Unix socket: " + error.getCause(), error);
    }
    return Connection.open(channel, address, deadline);
  }

  @Override
  public String toString() {
    return path;
  }
}
