//! A process runs on after its lease is gone, while a successor uses the same worker ID.

use anyhow::{Result, ensure};
use serde_json::json;
use snowlease_tests::cluster::{Pod, Test, alone, mark_of, on_harness, tiny_pool};
use snowlease_tests::draws::{Drawer, time_of, worker_of};
use snowlease_tests::{NO_ANSWER, clock, eventually, eventually_despite};

/// A pool of one worker ID, a pod that holds it, and a successor whose sidecar already waits for it.
struct Succession {
    zombie: Pod,
    successor: Pod,
    drawer: Drawer,
}

impl Succession {
    async fn begin(t: &Test) -> Result<Self> {
        t.create_pool(tiny_pool(1)).await?;
        let zombie = t.start_pod(t.pod("zombie")).await?;
        let successor = Pod::from(t.create(t.pod("successor")).await?);
        let socket = successor.socket()?;
        let refusal =
            eventually_despite(&[NO_ANSWER], "the successor's sidecar", async || socket.get("/v1/id").await).await?;
        assert_eq!(refusal.status, 503, "with no lease it must not guess a worker ID");
        let mut drawer = Drawer::default();
        drawer.add_pods([&zombie])?;
        drawer.progress().await?;
        Ok(Self { zombie, successor, drawer })
    }

    /// Without its label, the zombie does not get the worker ID back.
    async fn disown(&self, t: &Test) -> Result<()> {
        t.patch("Pod", &self.zombie.name, json!({"metadata": {"labels": {"snowlease.dev/pool": null}}})).await.map(drop)
    }

    async fn take_lease_away(&self, t: &Test) -> Result<()> {
        self.disown(t).await?;
        t.patch("WorkerIdLease", &t.lease_name(0), json!({"spec": {"holder": null}})).await.map(drop)
    }

    async fn draw_from_both(&mut self) -> Result<()> {
        self.successor.next_id().await?;
        self.drawer.add_pods([&self.successor])?;
        self.drawer.progress().await
    }

    /// Stronger than "no repeat", which luck could give: the two never even used the same millisecond.
    async fn check(self, may_fail: &[&str]) -> Result<()> {
        let draws = self.drawer.stop().await;
        draws.check()?;
        draws.check_no_failure(may_fail)?;
        let (old, new) = (draws.of("zombie"), draws.of("successor"));
        ensure!(old.iter().chain(new).all(|id| worker_of(*id) == 0), "they did not share a worker ID");
        ensure!(time_of(old[old.len() - 1]) < time_of(new[0]), "the zombie reached its successor's window");
        Ok(())
    }
}

#[test]
fn a_pod_that_is_cut_off_never_meets_its_successor() -> Result<()> {
    on_harness(async |t| {
        let mut succession = Succession::begin(t).await?;
        t.cut_off(&succession.zombie).await?;
        succession.take_lease_away(t).await?;
        succession.draw_from_both().await?;
        t.heal(&succession.zombie).await?;
        succession.drawer.progress().await?;
        succession.check(&[]).await
    })
}

#[test]
fn a_paused_sidecar_wakes_inside_its_own_window() -> Result<()> {
    on_harness(async |t| {
        let mut succession = Succession::begin(t).await?;
        succession.zombie.signal_sidecar("STOP").await?;
        succession.take_lease_away(t).await?;
        succession.successor.next_id().await?;
        succession.zombie.signal_sidecar("CONT").await?;
        succession.draw_from_both().await?;
        succession.check(&["zombie"]).await
    })
}

#[test]
fn a_sidecar_paused_for_longer_than_its_window_catches_up() -> Result<()> {
    on_harness(async |t| {
        let mut drawer = Drawer::default();
        t.create_pool(tiny_pool(1)).await?;
        let pod = t.start_pod(t.pod("web")).await?;
        drawer.add_pods([&pod])?;
        drawer.progress().await?;
        pod.signal_sidecar("STOP").await?;
        clock::pass(mark_of(&t.lease_of(&pod).await?)?).await;
        pod.signal_sidecar("CONT").await?;
        drawer.catch_up().await?;
        let draws = drawer.stop().await;
        draws.check().and(draws.check_no_failure(&[]))
    })
}

#[test]
fn a_force_deleted_pod_under_a_frozen_kubelet_never_meets_its_successor() -> Result<()> {
    alone(async |t| {
        let mut succession = Succession::begin(t).await?;
        t.harness(&["signal", "STOP", "kubelet"]).await?;
        t.force_delete_pod(&succession.zombie).await?;
        succession.draw_from_both().await?;
        succession.check(&[]).await
    })
}

#[test]
fn a_lease_deleted_behind_its_holders_back_cools_past_any_window() -> Result<()> {
    on_harness(async |t| {
        let mut succession = Succession::begin(t).await?;
        t.cut_off(&succession.zombie).await?;
        succession.disown(t).await?;
        let deleted_ms = clock::now_ms();
        t.delete("WorkerIdLease", &t.lease_name(0)).await?;
        let mark = mark_of(&t.wait_for_phase(0, "Cooling").await?)?;
        assert!(mark >= deleted_ms + 20_000 + 59_000, "maxWindow and a minute, from the API server's whole second");
        succession.draw_from_both().await?;
        t.heal(&succession.zombie).await?;
        succession.check(&[]).await
    })
}

#[test]
fn a_pod_whose_lease_is_deleted_moves_to_another_without_a_failed_call() -> Result<()> {
    on_harness(async |t| {
        let mut drawer = Drawer::default();
        t.create_pool(tiny_pool(4)).await?;
        let holder = t.start_pod(t.pod("holder")).await?;
        drawer.add_pods([&holder])?;
        drawer.progress().await?;
        t.delete("WorkerIdLease", &t.lease_name(0)).await?;
        drawer.add_pods([&t.start_pod(t.pod("newcomer")).await?])?;
        eventually("the holder to move", async || {
            ensure!(worker_of(drawer.last("holder")?) != 0, "it still uses worker ID 0");
            Ok(())
        })
        .await?;
        drawer.catch_up().await?;

        let draws = drawer.stop().await;
        assert!(draws.of("newcomer").iter().all(|id| worker_of(*id) != 0));
        let restarts = &t.get("Pod", "holder").await?["status"]["initContainerStatuses"][0]["restartCount"];
        assert_eq!(*restarts, 0);
        draws.check_no_failure(&[])?;
        draws.check()
    })
}
