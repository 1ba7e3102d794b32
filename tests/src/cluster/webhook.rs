//! An admission webhook that the test itself serves. Only the harness's API server can reach it.

use std::sync::Arc;

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::{TlsAcceptor, rustls};

use super::{Test, merged};

impl Test {
    /// Registers `webhook` in a configuration of this kind and name, which goes with the test's namespace. `decide` turns
    /// a review's request into its response. The API server begins to call it a moment after this returns.
    pub async fn serve_webhook<F: Future<Output = Result<Value>> + Send + 'static>(
        &self,
        kind: &str,
        name: &str,
        webhook: Value,
        decide: impl Fn(Value) -> F + Clone + Send + Sync + 'static,
    ) -> Result<()> {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is kube's provider here")]
        let tls = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let tls = tls.with_safe_default_protocol_versions()?.with_no_client_auth();
        let tls = tls.with_single_cert(vec![identity.cert.der().clone()], identity.signing_key.into())?;
        let (tls, listener) = (TlsAcceptor::from(Arc::new(tls)), TcpListener::bind("127.0.0.1:0").await?);
        let url = format!("https://{}/", listener.local_addr()?);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (handshake, decide) = (tls.accept(stream), decide.clone());
                tokio::spawn(async move {
                    let stream = TokioIo::new(handshake.await?);
                    let service = hyper::service::service_fn(move |request| review(request, decide.clone()));
                    anyhow::Ok(hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await?)
                });
            }
        });

        let uid = self.get("Namespace", &self.name).await?["metadata"]["uid"].take();
        let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": self.name, "uid": uid});
        let client = json!({"url": url, "caBundle": ByteString(identity.cert.pem().into_bytes())});
        let served = json!({"admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client});
        let metadata = json!({"name": name, "ownerReferences": [owner]});
        self.create(json!({"kind": kind, "metadata": metadata, "webhooks": [merged(served, webhook)]})).await.map(drop)
    }
}

async fn review<F: Future<Output = Result<Value>>>(
    request: http::Request<Incoming>,
    decide: impl Fn(Value) -> F,
) -> Result<http::Response<String>> {
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let response = merged(decide(review["request"].clone()).await?, json!({"uid": review["request"]["uid"]}));
    let reply = merged(review, json!({"request": null, "response": response}));
    Ok(http::Response::builder().header("content-type", "application/json").body(reply.to_string())?)
}
