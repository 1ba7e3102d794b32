//! The product on a real cluster, one module per topic. Run it with `tests/run kubernetes [FILTER]`.

mod admission;
mod alerts;
mod clocks;
mod doctor;
mod durations;
mod fence;
mod first_use;
mod injection;
mod install;
mod leasing;
mod monitoring;
mod moving_in;
mod orders;
mod outages;
mod plugin;
mod pools;
mod ports;
mod restores;
mod ranges;
mod renewals;
mod second_injector;
mod sequences;
mod stalls;
mod swaps;
mod visibility;
mod zombies;
