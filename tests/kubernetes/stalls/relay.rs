//! Stands between an operator and the API server, and loses the requests that a test chooses.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Empty, StreamBody};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

type Body = UnsyncBoxBody<Bytes, kube::Error>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Read,
    Watch,
    Write,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Call {
    pub verb: Verb,
    pub path: String,
}

impl Call {
    fn of(request: &Request<Incoming>) -> Self {
        let verb = match request.uri().query() {
            _ if request.method() != Method::GET => Verb::Write,
            Some(query) if query.contains("watch=true") => Verb::Watch,
            _ => Verb::Read,
        };
        Self { verb, path: request.uri().path().into() }
    }

    pub fn is(&self, verb: Verb, resource: &str) -> bool {
        self.verb == verb && self.path.rsplit('/').next() == Some(resource)
    }
}

pub enum Fate {
    Passed,
    /// No reply ever comes.
    Swallowed,
    /// The reply begins, and then nothing follows.
    Silenced,
    Unavailable,
}

/// Gets a call, and how many like it came before.
type Rule = dyn Fn(&Call, usize) -> Fate + Send + Sync;

pub struct Relay {
    pub url: String,
    shared: Arc<Shared>,
    _listener: JoinSet<std::io::Result<()>>,
}

struct Shared {
    client: kube::Client,
    rule: Box<Rule>,
    calls: Mutex<Vec<Call>>,
}

impl Relay {
    /// Whatever the rule, it refuses every write but an election's, so that other tests are not disturbed.
    pub async fn start(
        client: kube::Client,
        rule: impl Fn(&Call, usize) -> Fate + Send + Sync + 'static,
    ) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let shared = Arc::new(Shared { client, rule: Box::new(rule), calls: Mutex::default() });
        let mut task = JoinSet::new();
        task.spawn(listen(listener, shared.clone()));
        Ok(Self { url, shared, _listener: task })
    }

    pub fn count(&self, verb: Verb, resource: &str) -> usize {
        let calls = self.shared.calls.lock().unwrap_or_else(PoisonError::into_inner);
        calls.iter().filter(|call| call.is(verb, resource)).count()
    }
}

async fn listen(listener: TcpListener, shared: Arc<Shared>) -> std::io::Result<()> {
    let mut connections = JoinSet::new();
    loop {
        let (stream, shared) = (TokioIo::new(listener.accept().await?.0), shared.clone());
        let service = hyper::service::service_fn(move |request| shared.clone().answer(request));
        connections.spawn(hyper::server::conn::http1::Builder::new().serve_connection(stream, service));
    }
}

impl Shared {
    fn decide(&self, call: &Call) -> Fate {
        let mut calls = self.calls.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = calls.iter().filter(|earlier| *earlier == call).count();
        calls.push(call.clone());
        (self.rule)(call, earlier)
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let call = Call::of(&request);
        let refusal =
            |status| Response::builder().status(status).body(Body::new(Empty::new().map_err(|never| match never {})));
        match self.decide(&call) {
            Fate::Swallowed => std::future::pending().await,
            Fate::Silenced => Ok(Response::new(Body::new(StreamBody::new(futures::stream::pending())))),
            Fate::Unavailable => Ok(refusal(StatusCode::SERVICE_UNAVAILABLE)?),
            // As if the installed operator had been quicker, which it soon is.
            Fate::Passed if call.verb == Verb::Write && call.path.starts_with("/apis/snowlease.dev/") => {
                Ok(refusal(StatusCode::CONFLICT)?)
            }
            Fate::Passed if call.verb == Verb::Write && !call.path.starts_with("/apis/coordination.k8s.io/") => {
                Ok(refusal(StatusCode::FORBIDDEN)?)
            }
            Fate::Passed => {
                let (mut head, body) = request.into_parts();
                head.headers.remove(http::header::HOST);
                let request = Request::from_parts(head, body.collect().await?.to_bytes().into());
                Ok(self.client.send(request).await?.map(Body::new))
            }
        }
    }
}
