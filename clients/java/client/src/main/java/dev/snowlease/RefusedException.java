package dev.snowlease;

/** The call was refused, and waiting does not help. The code is {@code bad-reply} if no sidecar answered. */
public final class RefusedException extends SnowleaseException {
  private static final long serialVersionUID = 1L;

  private final int status;
  private final String detail;
  private final String remedy;

  RefusedException(int status, String code, String detail, String remedy) {
    super(code, code + ": " + detail + "; " + remedy, null);
    this.status = status;
    this.detail = detail;
    this.remedy = remedy;
  }

  /** The HTTP status, which is 400 for an argument that the client refused itself, and 0 if a reply had none. */
  public int status() {
    return status;
  }

  /** The cause, in words. */
  public String detail() {
    return detail;
  }

  /** What to do about it. */
  public String remedy() {
    return remedy;
  }
}
