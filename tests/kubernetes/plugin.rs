//! `kubectl snowlease`, but for `doctor` and `fence`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use snowlease_tests::cluster::{anywhere, on_harness, pod, text};
use snowlease_tests::command::output;
use snowlease_tests::draws::time_of;
use snowlease_tests::{clock, eventually, program};

#[test]
fn status_shows_the_pod_that_waits_and_the_pod_on_its_reserve() -> Result<()> {
    on_harness(async |t| {
        t.create_pool(json!({"window": "6s", "reserve": "2s", "workerIds": {"max": 0}})).await?;
        let first = t.start_pod(t.pod("first")).await?;
        let status = format!("status --pool {}", t.name);
        let healthy = eventually("a healthy pool", async || t.plugin_json(0, &status).await).await?;
        assert_eq!([&healthy["pools"][0]["held"], &healthy["pools"][0]["free"]], [1, 0]);

        t.create(t.pod("second")).await?;
        t.cut_off(&first).await?;
        let troubled = eventually("both pods to be in trouble", async || {
            let report = t.plugin_json(1, &status).await?;
            ensure!(report["waiting"][0]["name"] == "second" && report["onReserve"][0]["name"] == "first", "{report}");
            t.plugin(0, &format!("{status} -n default")).await?;
            t.plugin(1, &format!("{status} -n {}", t.name)).await
        })
        .await;
        t.heal(&first).await?;
        let troubled = troubled?;
        assert!(troubled.contains("no free worker ID") && troubled.contains("timestamps are stale"), "{troubled}");

        t.delete("Pod", "second").await?;
        eventually("a healthy pool again", async || t.plugin(0, &status).await).await.map(drop)
    })
}

#[test]
fn whois_names_a_pod_that_is_gone_and_never_guesses() -> Result<()> {
    anywhere(async |t| {
        t.create_pool(json!({"workerIds": {"min": 7, "max": 7}})).await?;
        let whois = |id: &str| format!("whois {id} --pool {}", t.name);
        let first = t.start_pod(t.pod("first")).await?;
        let old_id = t.curl(&first, "/v1/id").await?;
        t.delete_pod(&first).await?;
        let second = t.start_pod(t.pod("second")).await?;
        let new_id = t.curl(&second, "/v1/id?suffix=42").await?;
        for (id, pod) in [(&old_id, &first), (&new_id, &second)] {
            let node = &pod.object["spec"]["nodeName"];
            let expected = json!({"namespace": t.name, "name": pod.name, "uid": pod.uid, "node": node});
            assert_eq!(t.plugin_json(0, &whois(id)).await?["pod"], expected);
        }
        let other_worker = (old_id.parse::<u64>()? + (1 << 12)).to_string();
        assert_eq!(t.plugin_json(1, &whois(&other_worker)).await?["answer"], "NoPool");
        assert!(t.plugin(2, &whois("12ab")).await?.contains("not an ID"));

        let twin = format!("{}-twin", t.name);
        let spec = json!({"allowOverlap": true, "workerIds": {"min": 7}});
        t.create(json!({"kind": "WorkerIdPool", "metadata": {"name": twin}, "spec": spec})).await?;
        t.wait_for_condition("WorkerIdPool", &twin, "Ready", "True").await?;
        t.start_pod(pod("third", &twin)).await?;
        let unsure = t.plugin_json(1, &format!("whois {old_id}")).await?;
        assert_eq!((text(&unsure["answer"]), &unsure["pod"]), ("SeveralPools", &Value::Null));

        t.delete("WorkerIdLease", &t.lease_name(7)).await?;
        assert!(t.plugin(1, &whois(&old_id)).await?.contains("no longer known"));
        Ok(())
    })
}

#[test]
fn a_planned_pool_runs_ahead_of_the_old_generator_and_decode_and_range_know_it() -> Result<()> {
    anywhere(async |t| {
        const DAY_MS: i64 = 86_400_000;
        let largest = (clock::now_ms() + 10 * DAY_MS - 1_288_834_974_657) << 22;
        let plan = format!("plan --from mybatis-plus --largest-id {largest} --pods 200 --clusters 2");
        t.create_pool(t.plugin_json(0, &plan).await?["clusters"][1]["values"]["pools"]["default"].clone()).await?;
        let pod = t.start_pod(t.pod("web")).await?;
        let id = t.curl(&pod, "/v1/id").await?;
        assert!(time_of(id.parse()?) >= time_of(largest.try_into()?) + 365 * DAY_MS);

        let decoded = t.plugin_json(0, &format!("decode {id} --pool {}", t.name)).await?;
        let by_sidecar: Value = serde_json::from_str(&t.curl(&pod, &format!("/v1/decode/{id}")).await?)?;
        assert_eq!((text(&decoded["id"]), &decoded["workerId"]), (id.as_str(), &json!(400)));
        assert_eq!(decoded["time"], by_sidecar["time"]);
        let offline = format!("decode {id} --layout twitter --lead 375d --kubeconfig /nonexistent");
        assert_eq!(t.plugin_json(0, &offline).await?, decoded);
        assert!(t.plugin(2, &format!("decode {id}")).await?.contains("give --pool"));

        let made: i64 = decoded["timestampMs"].to_string().parse()?;
        let range = t.plugin_json(0, &format!("range {made} {} --pool {}", made + 1, t.name)).await?;
        let tick = id.parse::<u64>()? >> 22;
        assert_eq!([&range["min"], &range["max"]], [&(tick << 22).to_string(), &(((tick + 1) << 22) - 1).to_string()]);
        Ok(())
    })
}

#[test]
fn what_plan_writes_passes_helm_and_the_api_server() -> Result<()> {
    anywhere(async |t| {
        let folder = tempfile::tempdir()?;
        for (index, from) in [
            "none --layout wide",
            "hutool --epoch 2020-01-01 --largest-id 900000000000000000",
            "t42,w9,s12 --largest-id 1",
            "leaf --largest-id 1169786042799259000",
            "sonyflake --largest-id 1",
            "redis --key order:id --largest-id 41",
            "leaf-segment --key order --largest-id 41",
            "auto-increment --largest-id 41",
            "uid-generator --largest-id 9223372002536005631",
            "seata --largest-id 1 --from redis --key order:{yyyyMMdd} --zone Asia/Shanghai --key-encoding java \
             --from tinyid --key parcel* --table ids --store postgresql",
        ]
        .into_iter()
        .enumerate()
        {
            let written = format!("{}/{index}", folder.path().display());
            let plan = format!("plan --from {from} --pods 50 --clusters 2 --pool {} --write {written}", t.name);
            std::fs::write(format!("{written}.yaml"), t.plugin(0, &plan).await?)?;
            let render = async |file: &str| {
                t.helm(&["template", "snowlease", "charts/snowlease", "-s", "templates/pools.yaml", "-f", file]).await
            };
            let pools = render(&format!("{written}/values-2.yaml")).await?;
            assert_eq!(pools.matches("kind: WorkerIdPool").count(), 1, "{pools}");
            std::fs::write(format!("{written}/pools.yaml"), pools)?;
            let files = ["pools.yaml", "sequence-2.yaml"].map(|file| format!("{written}/{file}"));
            let files: Vec<_> = files.into_iter().filter(|file| std::path::Path::new(file).exists()).collect();
            t.kubectl(&["create", "--dry-run=server", "-f", &files.join(",")]).await?;
            if index == 0 {
                assert!(t.plugin(2, &plan).await?.contains("exists"));
                let both = render(&format!("{written}.yaml")).await;
                assert!(both.is_err_and(|error| error.to_string().contains("cluster-1")));
            }
        }
        Ok(())
    })
}

#[test]
fn the_plugin_follows_kubectls_flags_and_completion() -> Result<()> {
    anywhere(async |t| {
        let folder = tempfile::tempdir()?;
        let mut config: Value = serde_json::from_str(&t.kubectl(&["config", "view", "--flatten", "-o=json"]).await?)?;
        let context = std::mem::replace(&mut config["current-context"], "elsewhere".into());
        let file = folder.path().join("config");
        std::fs::write(&file, config.to_string())?;
        let decode = format!("decode 1 --pool default --kubeconfig {}", file.display());
        assert!(t.plugin(2, &decode).await?.contains("elsewhere"));
        t.plugin(0, &format!("{decode} --context {}", text(&context))).await?;
        assert!(t.plugin(2, "status --pool nonesuch").await?.contains("default"));

        std::os::unix::fs::symlink(program("kubectl-snowlease")?, folder.path().join("kubectl_complete-snowlease"))?;
        let script = r#"PATH=$0:$PATH
            kubectl __complete snowlease wh
            kubectl __complete snowlease status --context ''
            source <(kubectl snowlease completion bash)
            COMP_WORDS=(kubectl-snowlease fence --keep) COMP_CWORD=2
            $(complete -p kubectl-snowlease | grep -o '_clap\S*') kubectl-snowlease --keep fence
            echo "${COMPREPLY[@]}""#;
        let offered = output(t.command_with_plugin("bash")?.args(["-ec", script]).arg(folder.path())).await?;
        let words: Vec<_> = offered.lines().filter_map(|line| line.split('\t').next()).collect();
        assert_eq!(words, ["whois", ":4", text(&context), ":4", "--keep-sequences"]);
        Ok(())
    })
}
