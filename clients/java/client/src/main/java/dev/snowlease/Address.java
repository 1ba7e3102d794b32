package dev.snowlease;

import java.io.IOException;
import java.util.concurrent.Executor;

/** Where the sidecar listens. Its text is for messages. */
interface Address {
  /** The value of a request's Host header. */
  String host();

  /** Opens a connection. A step that can neither time out nor be interrupted runs on the executor. */
  Connection connect(Deadline deadline, Executor background) throws IOException;
}
