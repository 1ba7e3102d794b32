package dev.snowlease;

/** A variable or an option cannot be used. The code is {@code bad-setting}. */
public final class SettingException extends SnowleaseException {
  private static final long serialVersionUID = 1L;

  SettingException(String message) {
    super("bad-setting", message, null);
  }
}
