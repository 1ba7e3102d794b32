package dev.snowlease;

/**
 * The timeout passed. The code is that of the sidecar's last problem, or else {@code unreachable}. It is
 * {@code interrupted} if the thread was interrupted while it waited, and the thread's flag is then still set.
 */
public final class UnavailableException extends SnowleaseException {
  private static final long serialVersionUID = 1L;

  UnavailableException(String code, String message, Throwable cause) {
    super(code, message, cause);
  }
}
