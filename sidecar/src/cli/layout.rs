//! The flags that choose a layout.

use clap::Args;
use snowlease_core::lease::pool::Settings;

#[derive(Args, Default, PartialEq)]
pub struct LayoutFlags {
    /// A preset, or fields such as "t41 d5 w5 s12" [default: twitter]
    #[arg(long, visible_alias = "preset")]
    layout: Option<String>,
    /// The unit of the time field, such as 10ms
    #[arg(long, value_name = "DURATION")]
    tick: Option<String>,
    /// When the time field was 0: a date, an RFC 3339 time or Unix milliseconds
    #[arg(long, value_name = "TIME")]
    epoch: Option<String>,
    /// Moves the epoch earlier by this long, such as 365d
    #[arg(long, value_name = "DURATION")]
    lead: Option<String>,
}

impl LayoutFlags {
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    pub fn settings(self) -> Settings {
        let is_fields = |layout: &String| layout.trim().chars().nth(1).is_some_and(|second| second.is_ascii_digit());
        Settings {
            fields: self.layout.clone().filter(is_fields),
            preset: self.layout.filter(|layout| !is_fields(layout)),
            tick: self.tick,
            epoch: self.epoch,
            lead: self.lead,
            ..Settings::default()
        }
    }
}
