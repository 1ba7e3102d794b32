//! Requests that are never answered. Each test runs operators of its own, behind a relay that lets them change nothing.

mod relay;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use snowlease_tests::cluster::{Test, on_harness};
use snowlease_tests::command::signal;
use snowlease_tests::socket::{Connection, Reply};
use snowlease_tests::{eventually, eventually_within, free_port, metrics, program};
use tokio::process::{Child, Command};

use relay::{Call, Fate, Relay, Verb};

const MINUTE: Duration = Duration::from_secs(60);
const LEADER: &str = "snowlease_operator_leader";
const STALLED: &str = "snowlease_operator_stalled";
const STEP_DOWNS: &str = "snowlease_operator_step_downs_total";

struct Operator {
    relay: Relay,
    process: Child,
    metrics_port: u16,
    folder: tempfile::TempDir,
}

impl Operator {
    /// It holds its election in `home`'s namespace.
    async fn start(
        home: &Test,
        arguments: &[&str],
        rule: impl Fn(&Call, usize) -> Fate + Send + Sync + 'static,
    ) -> Result<Self> {
        let (relay, folder) = (Relay::start(home.client.clone(), rule).await?, tempfile::tempdir()?);
        let kubeconfig = json!({
            "current-context": "relay",
            "clusters": [{"name": "relay", "cluster": {"server": relay.url}}],
            "contexts": [{"name": "relay", "context": {"cluster": "relay", "namespace": home.name}}],
        });
        std::fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string())?;
        let mut command = Command::new(program("snowlease-operator")?);
        let installed = home.operators().await?.pop().context("no operator is installed")?;
        for variable in installed.object["spec"]["containers"][0]["env"].as_array().into_iter().flatten() {
            command.envs(variable["name"].as_str().zip(variable["value"].as_str()));
        }
        let metrics_port = free_port("127.0.0.1")?;
        command.args(["run", "--webhook-port=0", &format!("--metrics-port={metrics_port}")]).args(arguments);
        command.env("KUBECONFIG", folder.path().join("kubeconfig")).kill_on_drop(true);
        let process = command.stdout(std::fs::File::create(folder.path().join("log"))?).spawn()?;
        Ok(Self { relay, process, metrics_port, folder })
    }

    async fn get(&self, route: &str) -> Result<Reply> {
        Connection::tcp(&format!("127.0.0.1:{}", self.metrics_port)).await?.get(route).await
    }

    async fn check(&self, metric: &str, labels: &str, wanted: f64) -> Result<()> {
        let value = metrics::sum(&self.get("/metrics").await?.ok()?, metric, labels)?;
        ensure!(value == wanted, "{metric}{{{labels}}} is {value}, not {wanted}");
        Ok(())
    }

    async fn wait_for(&self, metric: &str, labels: &str, wanted: f64) -> Result<()> {
        eventually(metric, async || self.check(metric, labels, wanted).await).await
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        // The test runner shows this only if the test failed.
        eprintln!("--- an operator's log\n{}", self.log());
    }
}

#[test]
fn an_operator_asks_again_when_a_list_or_a_watch_goes_unanswered() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        let rule = |call: &Call, earlier| match earlier {
            0 if call.is(Verb::Read, "pods") || call.is(Verb::Read, "idsequences") => Fate::Swallowed,
            0 if call.is(Verb::Watch, "idcounters") => Fate::Swallowed,
            0 if call.is(Verb::Watch, "workeridleases") => Fate::Silenced,
            _ => Fate::Passed,
        };
        let operator = Operator::start(t, &["--identity=a", "--no-leader-election"], rule).await?;
        eventually_within(MINUTE, "each to be asked again", async || {
            for (resource, watches) in [("pods", 1), ("idsequences", 1), ("idcounters", 2), ("workeridleases", 2)] {
                ensure!(operator.relay.count(Verb::Watch, resource) >= watches, "{resource} are not watched");
            }
            Ok(())
        })
        .await?;
        operator.wait_for("snowlease_pool_waiting_pods", &format!(r#"pool="{}""#, t.name), 0.0).await?;
        assert!(operator.log().contains("did not answer within"));
        Ok(())
    })
}

#[test]
fn an_operator_without_an_election_makes_its_parting_rounds_before_it_exits() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({})).await?;
        let operator = Operator::start(t, &["--identity=a", "--no-leader-election"], |_, _| Fate::Passed).await?;
        operator.wait_for("snowlease_pool_waiting_pods", &format!(r#"pool="{}""#, t.name), 0.0).await?;

        // The metrics of pools are cleared after the last rounds.
        signal(operator.process.id().context("the operator has ended")?, "TERM").await?;
        eventually_within(MINUTE / 2, "the lease controller's last round", async || {
            let shown = operator.get("/metrics").await?.ok()?;
            ensure!(metrics::sum(&shown, "snowlease_pool_waiting_pods", "").is_err(), "it still shows pools");
            operator.check(LEADER, "", 0.0).await
        })
        .await
    })
}

#[test]
fn a_leader_that_never_gets_its_first_list_gives_way_within_a_minute() -> Result<()> {
    on_harness(async |t| {
        let rule = |call: &Call, _| if call.is(Verb::Read, "pods") { Fate::Swallowed } else { Fate::Passed };
        let stuck = Operator::start(t, &["--identity=stuck"], rule).await?;
        stuck.wait_for(LEADER, "", 1.0).await?;
        let sound = Operator::start(t, &["--identity=sound"], |_, _| Fate::Passed).await?;
        eventually_within(MINUTE, "the other to lead", async || sound.check(LEADER, "", 1.0).await).await?;

        assert_eq!(t.get("Lease", "snowlease-operator").await?["spec"]["holderIdentity"], "sound");
        stuck.check(LEADER, "", 0.0).await?;
        stuck.check(STEP_DOWNS, "", 1.0).await?;
        assert!(stuck.log().lines().any(|line| line.contains("stepping down") && line.contains("/pods")));
        // A restart would not bring the list.
        stuck.get("/healthz").await?.ok()?;
        sound.check(STALLED, "", 0.0).await
    })
}

#[test]
#[ignore = "takes a minute"]
fn an_outage_shows_as_a_stall_and_costs_neither_the_leadership_nor_a_restart() -> Result<()> {
    on_harness(async |t| {
        let outage = Arc::new(AtomicBool::new(false));
        let is_down = outage.clone();
        let rule = move |_: &Call, _| if is_down.load(SeqCst) { Fate::Unavailable } else { Fate::Passed };
        let operator = Operator::start(t, &["--identity=a"], rule).await?;
        operator.wait_for(LEADER, "", 1.0).await?;

        outage.store(true, SeqCst);
        for task in ["leasing", "sequences", "webhook", "certificate"] {
            operator.wait_for(STALLED, &format!(r#"task="{task}""#), 1.0).await?;
        }
        operator.get("/healthz").await?.ok()?;
        assert!(operator.log().contains("stopped making progress"));

        outage.store(false, SeqCst);
        operator.wait_for(STALLED, "", 0.0).await?;
        operator.check(LEADER, "", 1.0).await?;
        operator.check(STEP_DOWNS, "", 0.0).await
    })
}
