"use strict";

/**
 * @template T
 * @typedef {{ item: T, next: Link<T> | undefined }} Link
 */

/**
 * First in, first out. An array's `shift` moves all other items once there are many.
 * @template T
 */
class Queue {
  /** @type {Link<T> | undefined} */
  #first;
  /** @type {Link<T> | undefined} */
  #last;

  get first() {
    return this.#first?.item;
  }

  get last() {
    return this.#last?.item;
  }

  /** @param {T} item */
  push(item) {
    /** @type {Link<T>} */
    const link = { item, next: undefined };
    if (this.#last) this.#last.next = link;
    else this.#first = link;
    this.#last = link;
  }

  shift() {
    const link = this.#first;
    this.#first = link?.next;
    if (!this.#first) this.#last = undefined;
    return link?.item;
  }

  *[Symbol.iterator]() {
    for (let link = this.#first; link; link = link.next) yield link.item;
  }
}

exports.Queue = Queue;
