//! A real `snowlease serve --local`, in a folder of its own. Dropping it kills the process and removes the folder.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result, bail};
use tokio::process::{Child, Command};

use crate::clock::FakeClock;
use crate::socket::Socket;
use crate::{NO_ANSWER, command, eventually_despite, program};

pub struct Server {
    /// What follows `serve --local DIR`. A change applies from the next start.
    pub arguments: Vec<String>,
    /// A change applies from the next start.
    pub environment: Vec<(String, String)>,
    /// Another build than this checkout's. A change applies from the next start.
    pub program: Option<PathBuf>,
    process: Option<Child>,
    scratch: tempfile::TempDir,
}

impl Server {
    /// Starts one and waits until it answers.
    pub async fn start(arguments: &[&str]) -> Result<Self> {
        let mut server = Self::new(arguments)?;
        server.launch().await?;
        Ok(server)
    }

    pub async fn start_on(clock: &FakeClock, arguments: &[&str]) -> Result<Self> {
        let mut server = Self::new(arguments)?;
        server.environment.extend(clock.environment().into_iter().map(|(name, value)| (name.into(), value)));
        server.launch().await?;
        Ok(server)
    }

    /// Not yet started, so that a test can fill its folder first.
    pub fn new(arguments: &[&str]) -> Result<Self> {
        let arguments = arguments.iter().map(ToString::to_string).collect();
        let server =
            Self { arguments, environment: Vec::new(), program: None, process: None, scratch: tempfile::tempdir()? };
        std::fs::create_dir(server.folder())?;
        Ok(server)
    }

    /// Starts it, or starts it again, and waits until it answers. If it exits instead, the error holds its log.
    pub async fn launch(&mut self) -> Result<()> {
        let log = std::fs::File::options().create(true).append(true).open(self.log_path())?;
        let mut process = self.command()?.stdout(log.try_clone()?).stderr(log).spawn()?;
        let socket = self.socket();
        let answers = eventually_despite(&[NO_ANSWER], "the server to answer", async || socket.status().await);
        tokio::select! {
            status = process.wait() => bail!("the server ended ({}):\n{}", status?, self.log()),
            answered = answers => answered?,
        };
        self.process = Some(process);
        Ok(())
    }

    /// The command that [`Self::launch`] runs.
    pub fn command(&self) -> Result<Command> {
        let mut command = Command::new(self.program.clone().map_or_else(|| program("snowlease"), Ok)?);
        command.args(["serve", "--local"]).arg(self.folder()).args(&self.arguments);
        command.envs(self.environment.iter().cloned()).kill_on_drop(true);
        Ok(command)
    }

    /// Sends `KILL` or `TERM`, and waits for the process to end.
    pub async fn stop(&mut self, signal: &str) -> Result<ExitStatus> {
        command::signal(self.pid()?, signal).await?;
        Ok(self.process.take().context("the server is not running")?.wait().await?)
    }

    /// Hands over the running process, so that another can be launched beside it.
    pub fn detach(&mut self) -> Result<Child> {
        self.process.take().context("the server is not running")
    }

    pub fn pid(&self) -> Result<u32> {
        self.process.as_ref().and_then(Child::id).context("the server is not running")
    }

    pub fn folder(&self) -> PathBuf {
        self.scratch().join("ids")
    }

    /// A place for a test's own files, outside [`Self::folder`].
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn socket(&self) -> Socket {
        Socket::at(self.folder().join("http.sock"))
    }

    /// All that it has printed, across restarts.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log_path()).unwrap_or_default()
    }

    fn log_path(&self) -> PathBuf {
        self.scratch().join("log")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // The test runner shows this only if the test failed.
        eprintln!("--- the server's log\n{}", self.log());
    }
}
