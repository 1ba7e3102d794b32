//! What the sidecar's and the operator's clients do with every request: send the current token, and heed `Retry-After`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::header::{AUTHORIZATION, RETRY_AFTER};
use http::{HeaderValue, Request, Response, StatusCode};
use kube::client::Body;
use kube::core::Status;
use kube::{Client, Config};
use tokio::time::Instant;
use tower::BoxError;

/// The API server itself asks for at most 32 s. A proxy that asks for hours must not cost a pod its window.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A call waits out this much of a pause. With more left it fails at once, so that its caller hears the true cause.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// Gives `connect` the configuration to build a client from, and wraps that client. Its background work runs on the
/// runtime that is current here.
pub fn client<E>(mut config: Config, connect: impl FnOnce(Config) -> Result<Client, E>) -> Result<Client, E> {
    // `kube` would read the file again by the wall clock, and so not for a day after a leap of a day and back.
    let token_file = config.auth_info.token_file.take_if(|_| config.auth_info.token.is_none());
    let namespace = config.default_namespace.clone();
    let connection = Arc::new(Connection { client: connect(config)?, token_file, pauses: Mutex::default() });
    Ok(Client::new(tower::service_fn(move |request| connection.clone().send(request)), namespace))
}

struct Connection {
    client: Client,
    token_file: Option<String>,
    /// Each pause's end, by resource: a sequence that is throttled must not hold up the lease's renewals.
    pauses: Mutex<HashMap<String, Instant>>,
}

impl Connection {
    async fn send(self: Arc<Self>, mut request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let resource = resource_of(request.uri().path()).to_owned();
        self.await_pause(&resource).await?;
        if let Some(file) = &self.token_file {
            request.headers_mut().insert(AUTHORIZATION, read_token(file)?);
        }
        let response = self.client.send(request).await?;
        if let Some(pause) = pause_asked_by(&response) {
            let end = Instant::now() + pause;
            self.pauses().entry(resource).and_modify(|known| *known = end.max(*known)).or_insert(end);
        }
        Ok(response)
    }

    async fn await_pause(&self, resource: &str) -> kube::Result<()> {
        let end = self.pauses().get(resource).copied();
        let left = end.map_or(Duration::ZERO, |end| end.saturating_duration_since(Instant::now()));
        if left > LONGEST_WAIT {
            let message = "it is shedding load, and has asked for a pause that is not over yet";
            return Err(kube::Error::Api(Status::failure(message, "TooManyRequests").with_code(429).boxed()));
        }
        if !left.is_zero() {
            tokio::time::sleep(left).await;
        }
        Ok(())
    }

    fn pauses(&self) -> MutexGuard<'_, HashMap<String, Instant>> {
        self.pauses.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The kubelet keeps the file in memory, so reading it costs far less than the request.
fn read_token(file: &str) -> Result<HeaderValue, String> {
    let token =
        std::fs::read_to_string(file).map_err(|error| format!("the token in {file} cannot be read: {error}"))?;
    let header = HeaderValue::try_from(format!("Bearer {}", token.trim()));
    let mut header = header.map_err(|_| format!("{file} does not hold a token"))?;
    header.set_sensitive(true);
    Ok(header)
}

fn pause_asked_by<B>(response: &Response<B>) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok()?;
    let is_overloaded = matches!(response.status(), StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
    is_overloaded.then(|| Duration::from_secs(seconds).min(LONGEST_PAUSE))
}

/// Such as `pods`. Empty for a path that names no resource.
fn resource_of(path: &str) -> &str {
    // A proxy may put a prefix before the API's own path.
    let parts: Vec<_> = path.split('/').skip_while(|part| !matches!(*part, "api" | "apis")).collect();
    let (["api", _, rest @ ..] | ["apis", _, _, rest @ ..]) = parts.as_slice() else { return "" };
    match rest {
        ["namespaces", _, resource, ..] | [resource, ..] => resource,
        [] => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_covers_every_request_for_one_resource() {
        for (path, resource) in [
            ("/apis/snowlease.dev/v1alpha1/workeridleases", "workeridleases"),
            ("/apis/snowlease.dev/v1alpha1/workeridleases/default-0/status", "workeridleases"),
            ("/clusters/one/api/v1/namespaces/shop/pods/web", "pods"),
            ("/api/v1/namespaces/shop", "namespaces"),
            ("/version", ""),
        ] {
            assert_eq!(resource_of(path), resource);
        }
    }

    #[test]
    fn a_pause_is_as_long_as_asked_up_to_a_limit() {
        let pause = |code: u16, header| {
            let response = Response::builder().status(code).header(RETRY_AFTER, header).body(()).unwrap();
            pause_asked_by(&response).map(|pause| pause.as_secs())
        };
        assert_eq!([pause(429, "8"), pause(503, "1"), pause(429, "86400")], [Some(8), Some(1), Some(60)]);
        assert_eq!([pause(200, "8"), pause(429, "soon")], [None, None]);
    }
}
