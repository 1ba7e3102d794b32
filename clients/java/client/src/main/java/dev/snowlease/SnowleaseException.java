package dev.snowlease;

/** A call gave no value. Fail the request: an ID made elsewhere could repeat. */
public abstract class SnowleaseException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final String code;

  SnowleaseException(String code, String message, Throwable cause) {
    super(message, cause);
    this.code = code;
  }

  /** A name for the cause that never changes, such as {@code unknown-sequence}. */
  public String code() {
    return code;
  }
}
