package dev.snowlease;

/** A reply's body is not what its route promises. The message completes "the reply ...". */
final class MalformedException extends Exception {
  private static final long serialVersionUID = 1L;

  MalformedException(String fault) {
    super(fault, null, false, false);
  }
}
