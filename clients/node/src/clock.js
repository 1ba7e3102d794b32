"use strict";

// Taken once, so that fake timers which a test installs later neither hang a call nor keep a block alive.
const { performance } = require("node:perf_hooks");
const { clearTimeout, setImmediate, setTimeout } = require("node:timers");

/** @typedef {{ monotonicMs: number, wallMs: number }} Moment */

const now = performance.now.bind(performance);

/** @returns {Moment} */
function moment() {
  return { monotonicMs: now(), wallMs: Date.now() };
}

exports.clearTimeout = clearTimeout;
exports.moment = moment;
exports.now = now;
exports.setImmediate = setImmediate;
exports.setTimeout = setTimeout;
