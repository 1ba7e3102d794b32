"use strict";

const { Queue } = require("./queue.js");

/** Lets a few tasks run at a time, and the others in the order in which they came. */
class Gate {
  #room;
  /** @type {Queue<() => void>} */
  #waiting = new Queue();

  /** @param {number} width */
  constructor(width) {
    this.#room = width;
  }

  /**
   * @template T
   * @param {() => Promise<T>} task
   */
  async run(task) {
    if (this.#room > 0) this.#room--;
    else await new Promise((enter) => this.#waiting.push(() => enter(undefined)));
    try {
      return await task();
    } finally {
      const enter = this.#waiting.shift();
      if (enter) enter();
      else this.#room++;
    }
  }
}

exports.Gate = Gate;
