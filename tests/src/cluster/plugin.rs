//! The kubectl plugin, found by kubectl on the `PATH` as a user's is.

use std::process::Stdio;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tokio::process::Command;

use super::Test;
use crate::wait::{FailedCall, PLUGIN_ERROR};

impl Test {
    /// A command for any program, with the plugin on its `PATH`.
    pub fn command_with_plugin(&self, program: &str) -> Result<Command> {
        let plugin = crate::program("kubectl-snowlease")?;
        let path = format!("{}:{}", plugin.parent().context("it has no folder")?.display(), std::env::var("PATH")?);
        let mut command = self.command(program);
        command.env("PATH", path).stdin(Stdio::null()).kill_on_drop(true);
        Ok(command)
    }

    /// Runs `kubectl snowlease`, and returns its exit status and its report, or with status 2 its error.
    pub async fn try_plugin(&self, line: &str) -> Result<(i32, String)> {
        let ended = self.command_with_plugin("kubectl")?.arg("snowlease").args(line.split(' ')).output().await?;
        let status = ended.status.code().context("a signal ended it")?;
        Ok((status, String::from_utf8(if status < 2 { ended.stdout } else { ended.stderr })?))
    }

    /// As [`Self::try_plugin`], and it must exit with `expected`.
    pub async fn plugin(&self, expected: i32, line: &str) -> Result<String> {
        let (status, printed) = self.try_plugin(line).await?;
        if status == expected {
            return Ok(printed);
        }
        let description = format!("`kubectl snowlease {line}` exited with {status}, not {expected}:\n{printed}");
        if status >= 2 {
            bail!(FailedCall::new(PLUGIN_ERROR, description));
        }
        bail!(description)
    }

    pub async fn plugin_json(&self, expected: i32, line: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.plugin(expected, &format!("{line} -o json")).await?)?)
    }
}
