"use strict";

const http = require("node:http");
const { Failure, badReply, interpret } = require("./replies.js");

/**
 * @import { Json } from "./replies.js"
 * @import { Settings } from "./settings.js"
 * @import { Wait } from "./wait.js"
 */

/** @typedef {<T>(path: string, read: (json: Json) => T | undefined, wait: Wait) => Promise<T | Failure>} Get */

const MOST_IDLE_CONNECTIONS = 16;
/** So that a client which is dropped and never closed leaves nothing open. */
const LONGEST_IDLE_MS = 5000;
const LONGEST_REPLY_BYTES = 16 * 1024 * 1024;
const ABANDONED = new Failure(new Error("no reply came"), 0);

/** Single requests, on connections that are kept open. */
class Transport {
  #address;
  #agent = new http.Agent({ keepAlive: true, maxFreeSockets: MOST_IDLE_CONNECTIONS, timeout: LONGEST_IDLE_MS });
  #options;

  /** @param {Settings} settings */
  constructor({ address, endpoint }) {
    this.#address = address;
    // Node 18 would try only ::1 for `localhost`, and the sidecar listens on 127.0.0.1.
    const families = { autoSelectFamily: true };
    this.#options = { ...endpoint, ...families, agent: this.#agent };
  }

  /**
   * Never rejects. The request is given up when the wait ends.
   * @type {Get}
   */
  get = (path, read, wait) =>
    new Promise((resolve) => {
      if (wait.isOver) return resolve(ABANDONED);
      // An older sidecar does not escape a serial's prefix in JSON.
      const isText = path.startsWith("/v1/sequences/");
      /** @type {http.ClientRequest | undefined} */
      let request;
      /** @param {Failure} failure */
      const fail = (failure) => {
        resolve(failure);
        request?.destroy();
      };
      wait.interrupt = () => fail(ABANDONED);

      /** @param {http.IncomingMessage} response */
      const receive = (response) => {
        const status = response.statusCode ?? 0;
        /** @type {Buffer[]} */
        const chunks = [];
        let bytes = 0;
        response.on("data", (/** @type {Buffer} */ chunk) => {
          bytes += chunk.length;
          if (bytes <= LONGEST_REPLY_BYTES) chunks.push(chunk);
          else fail(badReply(this.#address, "its reply is longer than 16 MiB", status));
        });
        response.on("error", (cause) => fail(new Failure(new Error("the reply was cut short", { cause }), 0)));
        response.on("end", () => {
          // The connection may serve another request from now on.
          request = undefined;
          const body = Buffer.concat(chunks).toString();
          const retryAfter = response.headers["retry-after"];
          resolve(interpret({ status, retryAfter, body, isText }, read, this.#address));
        });
      };

      const headers = { accept: isText ? "text/plain" : "application/json" };
      try {
        request = http.get({ ...this.#options, path, headers }, receive);
        request.on("socket", (socket) => socket.unref());
        request.on("error", (error) => fail(this.#failureOf(error)));
      } catch (error) {
        fail(this.#failureOf(/** @type {Error} */ (error)));
      }
    });

  closeIdleConnections() {
    for (const socket of Object.values(this.#agent.freeSockets).flat()) socket?.destroy();
  }

  /** @param {NodeJS.ErrnoException} error */
  #failureOf(error) {
    if (error.code?.startsWith("HPE_")) return badReply(this.#address, "it does not speak HTTP");
    if (error.code === "EMFILE") {
      return new Failure(new Error("this process has too many files open, so share one client", { cause: error }), 0);
    }
    // The error for a name with several addresses has no message.
    return new Failure(error.message ? error : new Error(`connect ${error.code}`, { cause: error }), 0);
  }
}

exports.Transport = Transport;
