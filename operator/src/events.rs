//! Kubernetes events. They are a courtesy: they are paced so as not to slow assignments, and dropped when too many wait.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Client, Resource};
use snowlease_core::lease::model::Holder;
use snowlease_crds::{IdSequence, WorkerIdPool};
use tokio::sync::mpsc::{self, Sender};

use crate::client::bounded;

const QUEUE_LIMIT: usize = 1024;
const PACE: Duration = Duration::from_millis(40);
/// The API server refuses a longer note.
const LONGEST_NOTE: usize = 1024;

pub struct Events {
    action: &'static str,
    warnings: Sender<(Event, ObjectReference)>,
    news: Sender<(Event, ObjectReference)>,
}

/// `action` says what the controller does. Also returns the task that publishes the events.
pub fn channel(client: Client, action: &'static str) -> (Events, impl Future<Output = ()>) {
    let ((warnings, mut next_warning), (news, mut next_news)) =
        (mpsc::channel(QUEUE_LIMIT), mpsc::channel(QUEUE_LIMIT));
    let publish = async move {
        loop {
            let (event, about) = tokio::select! {
                biased;
                Some(warning) = next_warning.recv() => warning,
                Some(news) = next_news.recv() => news,
                else => return,
            };
            // One that is kept would count this as a repeat of the last with its reason, and drop the new note.
            let recorder = Recorder::new(client.clone(), "snowlease".into());
            if let Err(error) = bounded(recorder.publish(&event, &about)).await {
                tracing::debug!(reason = event.reason, %error, "cannot publish an event");
            }
            tokio::time::sleep(PACE).await;
        }
    };
    (Events { action, warnings, news }, publish)
}

impl Events {
    /// Says whether the event was queued.
    pub fn on_pod(&self, pod: &Holder, kind: EventType, reason: &str, note: String) -> bool {
        let about = ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Pod".into()),
            namespace: Some(pod.namespace.clone()),
            name: Some(pod.name.clone()),
            uid: Some(pod.uid.clone()),
            ..ObjectReference::default()
        };
        self.queue(about, kind, reason, note)
    }

    pub fn on_pool(&self, pool: &WorkerIdPool, kind: EventType, reason: &str, note: String) {
        self.queue(pool.object_ref(&()), kind, reason, note);
    }

    pub fn on_sequence(&self, sequence: &IdSequence, kind: EventType, reason: &str, note: String) {
        self.queue(sequence.object_ref(&()), kind, reason, note);
    }

    fn queue(&self, about: ObjectReference, kind: EventType, reason: &str, mut note: String) -> bool {
        note.truncate(note.floor_char_boundary(LONGEST_NOTE));
        let event =
            Event { type_: kind, reason: reason.into(), note: Some(note), action: self.action.into(), secondary: None };
        if kind == EventType::Warning { &self.warnings } else { &self.news }.try_send((event, about)).is_ok()
    }
}
