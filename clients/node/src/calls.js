"use strict";

const { now } = require("./clock.js");
const { unavailable } = require("./errors.js");
const { Gate } = require("./gate.js");
const { Failure } = require("./replies.js");
const { Wait } = require("./wait.js");

/** @import { Settings } from "./settings.js" */

const MOST_DIRECT_CALLS = 64;
/** A shorter `Retry-After` is no reason to give up: the sidecar may be ready sooner than it says. */
const PATIENCE_MS = 10_000;

/**
 * A caller who waits. The first outcome counts, and later ones are ignored.
 * @template T
 */
class Call {
  /** @type {(value: T) => void} */
  #resolve = () => {};
  /** @type {(error: unknown) => void} */
  #reject = () => {};
  #onEnd;
  /** @type {Promise<T>} */
  promise = new Promise((resolve, reject) => {
    this.#resolve = resolve;
    this.#reject = reject;
  });

  /**
   * @param {number} timeoutMs
   * @param {() => void} onTimeout
   * @param {() => void} onEnd
   */
  constructor(timeoutMs, onTimeout, onEnd) {
    this.wait = new Wait(timeoutMs, onTimeout);
    this.#onEnd = onEnd;
  }

  /** @param {T} value */
  resolve(value) {
    this.#resolve(value);
    this.#end();
  }

  /** @param {unknown} error */
  reject(error) {
    this.#reject(error);
    this.#end();
  }

  /** @param {Failure} failure */
  refuseIfHopeless(failure) {
    if (isLasting(failure) && failure.retryAfterMs > this.wait.leftMs()) this.reject(failure.error);
  }

  #end() {
    if (this.wait.isOver) return;
    this.wait.end();
    this.#onEnd();
  }
}

/** @param {Failure} failure */
function isLasting(failure) {
  return failure.retryAfterMs > PATIENCE_MS;
}

/** The calls that wait for one kind of thing, and what has lately gone wrong for them. */
class Calls {
  /** How many direct calls have yet to return. */
  directCount = 0;
  #settings;
  /** @type {Set<{ promise: Promise<unknown> }>} */
  #waiting = new Set();
  #gate = new Gate(MOST_DIRECT_CALLS);
  /** @type {{ failure: Failure, atMs: number } | undefined} */
  #lastFailure;
  /** @type {{ failure: Failure, atMs: number } | undefined} */
  #lastProblem;
  #lastTimeoutMs = -Infinity;

  /** @param {Settings} settings */
  constructor(settings) {
    this.#settings = settings;
  }

  get count() {
    return this.#waiting.size;
  }

  promises() {
    return Array.from(this.#waiting, (call) => call.promise);
  }

  /**
   * @template T
   * @param {() => void} [onEnd]
   * @returns {Call<T>}
   */
  begin(onEnd) {
    const expire = () => {
      this.#lastTimeoutMs = now();
      call.reject(this.#unavailableSince(call.wait.beganMs));
    };
    /** @type {Call<T>} */
    const call = new Call(this.#settings.timeoutMs, expire, () => {
      this.#waiting.delete(call);
      onEnd?.();
    });
    this.#waiting.add(call);
    return call;
  }

  /** @param {Failure} failure */
  note(failure) {
    this.#lastFailure = { failure, atMs: now() };
    if (failure.problem) this.#lastProblem = this.#lastFailure;
  }

  /**
   * Makes requests for this call alone, beside those of other calls, until it has ended.
   * @template T
   * @param {Call<T>} call
   * @param {() => Promise<T | Failure>} attempt
   */
  askDirectly(call, attempt) {
    this.directCount++;
    this.#gate.run(async () => {
      try {
        // A crowd is timing out. A request for each would only delay their timers.
        if (call.wait.leftMs() <= 0 && this.#lastTimeoutMs >= call.wait.beganMs) return;
        // A call keeps its place while it pauses, so that an outage is not met with a request for every caller.
        for (let failures = 0; !call.wait.isOver; failures++) {
          const outcome = await attempt();
          if (!(outcome instanceof Failure)) return call.resolve(outcome);
          if (call.wait.isOver) return;
          this.note(outcome);
          call.refuseIfHopeless(outcome);
          await call.wait.backOff(failures);
        }
      } catch (error) {
        call.reject(error);
      } finally {
        this.directCount--;
      }
    });
  }

  /** @param {number} beganMs */
  #unavailableSince(beganMs) {
    const [last, lastProblem] = [this.#lastFailure, this.#lastProblem].map((noted) =>
      noted && noted.atMs >= beganMs ? noted.failure : undefined,
    );
    return unavailable(this.#settings.address, this.#settings.timeoutMs, last?.error, lastProblem?.problem);
  }
}

exports.Call = Call;
exports.Calls = Calls;
exports.isLasting = isLasting;
