"use strict";

const { clearTimeout, now, setTimeout } = require("./clock.js");

const LONGEST_PAUSE_MS = 250;
/** A timer that is this late shows that the event loop was blocked. */
const LATE_MS = 50;
const LONGEST_GRACE_MS = 1000;

/** The time that a call or a request has. When it ends, so does the exchange or the pause that is under way. */
class Wait {
  isOver = false;
  beganMs = now();
  /** @type {(() => void) | undefined} */
  interrupt;
  #deadlineMs;
  #timer;

  /**
   * @param {number} timeoutMs
   * @param {() => void} onTimeout
   */
  constructor(timeoutMs, onTimeout) {
    this.#deadlineMs = this.beganMs + timeoutMs;
    const expire = () => {
      const lateMs = -this.leftMs();
      if (lateMs < LATE_MS) return onTimeout();
      // Timers run before sockets are read, so the reply may be there already, or the request not even written.
      const holdsProcess = this.#timer.hasRef();
      this.#timer = setTimeout(onTimeout, Math.min(lateMs, LONGEST_GRACE_MS));
      if (!holdsProcess) this.#timer.unref();
    };
    // Timers count whole milliseconds, and so can fire a little early.
    this.#timer = setTimeout(expire, Math.ceil(timeoutMs) + 1);
  }

  /** Lets the process end meanwhile. No socket holds it either: only the timers of callers do. */
  inBackground() {
    this.#timer.unref();
    return this;
  }

  leftMs() {
    return this.#deadlineMs - now();
  }

  /**
   * Pauses before asking again, for longer after each failure.
   * @param {number} earlierFailures
   * @returns {Promise<void>}
   */
  async backOff(earlierFailures) {
    if (this.isOver) return;
    await new Promise((resume) => {
      const timer = setTimeout(resume, Math.min(2 ** earlierFailures, LONGEST_PAUSE_MS)).unref();
      this.interrupt = () => {
        clearTimeout(timer);
        resume(undefined);
      };
    });
  }

  end() {
    this.isOver = true;
    clearTimeout(this.#timer);
    this.interrupt?.();
  }
}

exports.Wait = Wait;
