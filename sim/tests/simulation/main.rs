//! The simulation as CI runs it, and the proof that it can fail.

#![cfg(test)]

mod guards;
mod mutate;

use std::process::Command;

use snowlease_sim::Report;

const SEEDS: u64 = 10_000;

#[test]
fn no_seed_breaks_a_promise_and_every_rare_branch_is_reached() {
    let mut report = Report::default();
    for seed in 0..SEEDS {
        snowlease_sim::run(seed, None, &mut report).unwrap();
        assert_eq!(report.violations, [], "see it with: cargo run -p snowlease-sim -- --replay {seed}");
    }
    assert_eq!(report.unreached(), []);
}

#[test]
fn a_seed_gives_the_same_run_in_every_process_and_with_or_without_a_trace() {
    for seed in 0..20 {
        let (mut plain, mut traced) = (Report::default(), Report::with_trace());
        snowlease_sim::run(seed, None, &mut plain).unwrap();
        snowlease_sim::run(seed, None, &mut traced).unwrap();
        assert_eq!((plain.events, plain.ids, plain.reached), (traced.events, traced.ids, traced.reached));

        let replay =
            Command::new(env!("CARGO_BIN_EXE_snowlease-sim")).arg(format!("--replay={seed}")).output().unwrap();
        assert_eq!(String::from_utf8(replay.stdout).unwrap().lines().collect::<Vec<_>>(), traced.trace.unwrap());
    }
}

#[test]
fn a_run_too_short_to_reach_every_branch_fails_and_names_them() {
    let run = Command::new(env!("CARGO_BIN_EXE_snowlease-sim")).arg("--seeds=1").output().unwrap();
    assert_eq!(run.status.code(), Some(1));
    assert!(String::from_utf8(run.stdout).unwrap().contains("Never reached: ["));
}
