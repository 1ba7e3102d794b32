//! Watches that never end, never hang and never hammer the API server.
//!
//! `kube`'s own watcher waits for a list without limit, and does not tell a quiet watch from a dead one. Here each
//! request has a deadline, and each watch is so short that its orderly end proves the connection alive.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use snowlease_crds::api::{ApiError, within};

use crate::clock;
use crate::health::{Pulse, Pulses};

/// To fill one page of labelled pods, the API server may have to read every pod.
const LONGEST_PAGE: Duration = Duration::from_secs(30);
/// The API server ends a watch after this long, and the next one resumes where it ended.
const WATCH_SECONDS: u32 = 15;
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
/// A watch that ends sooner counts as a failure, or a broken proxy would make a busy loop.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

/// Every change to every `K` that `config` selects. A failure is logged once, and retried after a pause.
///
/// Of `config`, the selectors and the page size count. The stream must be polled, or its pulse stops.
pub fn changes_in<K>(api: Api<K>, config: Config, pulses: &Pulses) -> impl Stream<Item = Event<K>> + Send + use<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let pulse = pulses.start(format!("the watch of {}", api.resource_url()));
    let watch = Watch { api, config, pulse, position: Position::Start, most_pages: 0, is_failing: false };
    let batches = stream::unfold(watch, |mut watch| async move { Some((watch.next_events().await, watch)) });
    batches.flat_map(stream::iter)
}

enum Position<K> {
    Start,
    Listing { pages: usize, token: Option<String> },
    Between { version: String },
    Watching { version: String, opened: Instant, events: BoxStream<'static, kube::Result<WatchEvent<K>>> },
}

struct Watch<K> {
    api: Api<K>,
    config: Config,
    pulse: Pulse,
    position: Position<K>,
    /// How far any attempt at the present list has come. Fetching the same first pages again and again is no progress.
    most_pages: usize,
    is_failing: bool,
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static> Watch<K> {
    async fn next_events(&mut self) -> Vec<Event<K>> {
        let error = match self.advance().await {
            Ok(events) => return events,
            Err(error) => error,
        };
        self.pulse.miss();
        if matches!(&error, ApiError::Refused(status) if status.code == 410) {
            // The API server no longer has the changes since that version.
            self.position = Position::Start;
        }
        if !std::mem::replace(&mut self.is_failing, true) {
            tracing::warn!(resource = self.api.resource_url(), %error, "a watch is failing");
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(1000..3000))).await;
        Vec::new()
    }

    fn note_progress(&mut self) {
        self.pulse.beat();
        self.is_failing = false;
    }

    /// After a failure a list starts again, and a watch resumes.
    async fn advance(&mut self) -> Result<Vec<Event<K>>, ApiError> {
        match std::mem::replace(&mut self.position, Position::Start) {
            Position::Start => {
                self.position = Position::Listing { pages: 0, token: None };
                Ok(vec![Event::Init])
            }
            Position::Listing { pages, token } => self.list_page(pages + 1, token).await,
            Position::Between { version } => {
                self.position = Position::Between { version: version.clone() };
                self.position = self.open(version).await?;
                Ok(Vec::new())
            }
            Position::Watching { version, opened, mut events } => {
                self.position = Position::Between { version: version.clone() };
                let (newer, event) = match within(LONGEST_SILENCE, events.try_next()).await? {
                    Some(WatchEvent::Added(object) | WatchEvent::Modified(object)) => {
                        (object.resource_version(), Some(Event::Apply(object)))
                    }
                    Some(WatchEvent::Deleted(object)) => (object.resource_version(), Some(Event::Delete(object))),
                    Some(WatchEvent::Bookmark(bookmark)) => (Some(bookmark.metadata.resource_version), None),
                    Some(WatchEvent::Error(status)) => return Err(ApiError::Refused(status)),
                    None if clock::monotonic() - opened < SHORTEST_WATCH => return Err(ApiError::WatchEnded),
                    None => {
                        self.note_progress();
                        return Ok(Vec::new());
                    }
                };
                self.note_progress();
                self.position = Position::Watching { version: newer.unwrap_or(version), opened, events };
                Ok(event.into_iter().collect())
            }
        }
    }

    async fn list_page(&mut self, number: usize, token: Option<String>) -> Result<Vec<Event<K>>, ApiError> {
        let parameters = ListParams {
            label_selector: self.config.label_selector.clone(),
            field_selector: self.config.field_selector.clone(),
            limit: self.config.page_size,
            continue_token: token,
            ..ListParams::default()
        };
        let page = within(LONGEST_PAGE, self.api.list(&parameters)).await?;
        let mut events: Vec<_> = page.items.into_iter().map(Event::InitApply).collect();
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => {
                if number > self.most_pages {
                    self.most_pages = number;
                    self.note_progress();
                }
                self.position = Position::Listing { pages: number, token: Some(token) };
            }
            None => {
                self.most_pages = 0;
                self.note_progress();
                self.position = Position::Between { version: page.metadata.resource_version.unwrap_or_default() };
                events.push(Event::InitDone);
            }
        }
        Ok(events)
    }

    async fn open(&mut self, version: String) -> Result<Position<K>, ApiError> {
        let parameters = WatchParams {
            label_selector: self.config.label_selector.clone(),
            field_selector: self.config.field_selector.clone(),
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
        let events = within(LONGEST_SILENCE, self.api.watch(&parameters, &version)).await?.boxed();
        Ok(Position::Watching { version, opened: clock::monotonic(), events })
    }
}
