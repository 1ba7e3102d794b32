//! A real Prometheus that scrapes a test's pods and the operators, as the chart's PodMonitors tell it to.

use anyhow::{Context, Result, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use crate::cluster::{RELEASE, Test, elements, text};
use crate::command::output;
use crate::socket::Connection;
use crate::{eventually, free_port, in_repository};

pub struct Prometheus {
    address: String,
    _discovery: JoinSet<()>,
    _process: Child,
    _folder: tempfile::TempDir,
}

/// The objects of one of the chart's templates, with monitoring turned on.
async fn render(template: &str) -> Result<Vec<Value>> {
    let mut helm = Command::new("helm");
    helm.args(["template", RELEASE]).arg(in_repository("charts/snowlease")).args(["--namespace", RELEASE]);
    helm.args(["--set", "alerts.enabled=true,podMonitor.enabled=true", "--show-only", template]);
    Ok(serde_saphyr::from_multiple(&output(&mut helm).await?)?)
}

/// The chart's alerts, as a rule file.
pub async fn rule_file() -> Result<Value> {
    Ok(render("templates/alerts.yaml").await?.pop().context("the chart has no alerts")?["spec"].take())
}

/// The rules of a rule file, or of Prometheus's report on them.
pub fn rules(file: &Value) -> impl Iterator<Item = &Value> {
    elements(&file["groups"]).flat_map(|group| elements(&group["rules"]))
}

impl Prometheus {
    /// It scrapes, and evaluates the rules, every second.
    pub async fn start(t: &Test, rule_file: &Value) -> Result<Self> {
        let (folder, address) = (tempfile::tempdir()?, format!("127.0.0.1:{}", free_port("127.0.0.1")?));
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.json"],
            "scrape_configs": [{"job_name": "pods", "file_sd_configs": [{"files": ["targets.json"], "refresh_interval": "1s"}]}],
        });
        std::fs::write(folder.path().join("prometheus.yml"), config.to_string())?;
        std::fs::write(folder.path().join("rules.json"), rule_file.to_string())?;

        let (monitors, t) = (render("templates/pod-monitors.yaml").await?, t.in_namespace(&t.name));
        let file = folder.path().join("targets.json");
        list_targets(&t, &monitors, &file).await?;
        let mut discovery = JoinSet::new();
        discovery.spawn(async move {
            loop {
                tokio::time::sleep(std::time::Duration::from_secs(2)).await;
                // While the API server is down, Prometheus keeps the targets that it has.
                drop(list_targets(&t, &monitors, &file).await);
            }
        });

        let mut command = Command::new("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]);
        let process =
            command.args(["--web.listen-address", &address]).current_dir(&folder).kill_on_drop(true).spawn()?;
        let prometheus = Self { address, _discovery: discovery, _process: process, _folder: folder };
        eventually("Prometheus to start", async || prometheus.get("/-/ready").await).await?;
        Ok(prometheus)
    }

    async fn get(&self, route: &str) -> Result<String> {
        Connection::tcp(&self.address).await?.get(route).await?.ok()
    }

    async fn data(&self, route: &str) -> Result<Value> {
        Ok(serde_json::from_str::<Value>(&self.get(route).await?)?["data"].take())
    }

    /// Each series has its labels under `metric`, and a time and a number's text under `value`.
    pub async fn query(&self, expression: &str) -> Result<Vec<Value>> {
        let escaped: String = expression.bytes().map(|byte| format!("%{byte:02X}")).collect();
        Ok(serde_json::from_value(self.data(&format!("/api/v1/query?query={escaped}")).await?["result"].take())?)
    }

    /// In the rule file's order. Each has its `name`, its `health`, and its pending and firing `alerts`.
    pub async fn rules(&self) -> Result<Vec<Value>> {
        Ok(rules(&self.data("/api/v1/rules").await?).cloned().collect())
    }

    /// Waits until this many targets answer.
    pub async fn wait_for_targets(&self, count: usize) -> Result<()> {
        eventually("a scrape of every pod", async || {
            let answering = self.query("up == 1").await?;
            ensure!(answering.len() == count, "these answer: {answering:?}");
            Ok(())
        })
        .await
    }
}

/// Debian builds Prometheus without Kubernetes discovery, so this finds and labels targets as the Prometheus Operator
/// would have it do.
async fn list_targets(t: &Test, monitors: &[Value], file: &std::path::Path) -> Result<()> {
    let mut targets = Vec::new();
    for monitor in monitors {
        let (spec, home) = (&monitor["spec"], text(&monitor["metadata"]["namespace"]));
        let job = format!("{home}/{}", text(&monitor["metadata"]["name"]));
        let selector = Selector::try_from(serde_json::from_value::<LabelSelector>(spec["selector"].clone())?)?;
        let query = format!("labelSelector={selector}");
        // Other tests' pods are left out.
        let namespace = if spec["namespaceSelector"]["any"] == true { t.name.as_str() } else { home };
        for pod in t.in_namespace(namespace).list("Pod", &query).await? {
            let Some(ip) = pod["status"]["podIP"].as_str() else { continue };
            let is_scraped =
                |port: &&Value| elements(&spec["podMetricsEndpoints"]).any(|end| end["port"] == port["name"]);
            for container in elements(&pod["spec"]["initContainers"]).chain(elements(&pod["spec"]["containers"])) {
                let labels = json!({"job": job, "namespace": namespace, "pod": pod["metadata"]["name"], "container": container["name"]});
                for port in elements(&container["ports"]).filter(is_scraped) {
                    targets.push(json!({"targets": [format!("{ip}:{}", port["containerPort"])], "labels": labels}));
                }
            }
        }
    }
    let draft = file.with_extension("draft");
    std::fs::write(&draft, Value::from(targets).to_string())?;
    Ok(std::fs::rename(draft, file)?)
}
