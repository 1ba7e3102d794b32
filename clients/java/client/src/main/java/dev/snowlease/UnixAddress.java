package dev.snowlease;

import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.net.ProtocolFamily;
import java.net.SocketAddress;
import java.net.StandardProtocolFamily;
import java.nio.channels.SocketChannel;
import java.util.concurrent.Executor;

/** A Unix socket. Java 16's classes are reached by reflection, because shading breaks a multi-release jar. */
final class UnixAddress implements Address {
  private final String path;
  private final SocketAddress address;
  private final Method openChannel;

  UnixAddress(String path) {
    this.path = path;
    try {
      Method ofPath = Class.forName("java.net.UnixDomainSocketAddress").getMethod("of", String.class);
      address = (SocketAddress) ofPath.invoke(null, path);
      openChannel = SocketChannel.class.getMethod("open", ProtocolFamily.class);
    } catch (InvocationTargetException error) {
      throw new SettingException("the socket " + Text.quote(path) + " is not a path: correct the option or "
          + "SNOWLEASE_SOCKET");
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
