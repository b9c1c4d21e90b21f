//! Puts the webhook table on HTTP.

use std::sync::Arc;

use async_trait::async_trait;
use axum::{
    Router,
    body::Body,
    response::Response,
    routing::{MethodRouter, post},
};
use http::{HeaderValue, StatusCode, header};

use super::{
    Converter, Handler, Route,
    admission::Admission,
    answer::Refusal,
    body::{Intake, Rejected},
    conversion::Conversion,
    meter::Meter,
};
use crate::telemetry::Metrics;

pub struct Endpoints {
    pub webhooks: Vec<(Route, Arc<dyn Handler>)>,
    pub converters: Vec<Converter>,
    /// Denials become warnings, and nothing is patched.
    pub warn_only: bool,
}

/// One of the two protocols. Both always answer with a review.
#[async_trait]
pub trait Responder: Send + Sync + 'static {
    async fn respond(&self, body: &[u8]) -> Vec<u8>;

    fn refuse(&self, start: &[u8], refusal: Refusal, message: String) -> Vec<u8>;
}

pub fn router(endpoints: Endpoints, metrics: &Metrics) -> Router {
    let (reviews, batches) = (Arc::new(Intake::new(16, 64)), Arc::new(Intake::new(128, 128)));
    let conversion = Box::new(Conversion::new(endpoints.converters, metrics));
    let convert = Endpoint { responder: conversion, intake: batches, meter: Meter::new(metrics, "/convert".into()) };
    let mut router = Router::new().route("/convert", convert.into_route());
    for (route, handler) in endpoints.webhooks {
        for path in route.versions.iter().map(|version| route.path(version)) {
            let responder =
                Box::new(Admission::new(path.clone(), route, handler.clone(), endpoints.warn_only, metrics));
            let endpoint = Endpoint { responder, intake: reviews.clone(), meter: Meter::new(metrics, path.clone()) };
            router = router.route(&path, endpoint.into_route());
        }
    }
    let no_such_path = async || (StatusCode::NOT_FOUND, "no webhook has this path; is it switched on in --webhooks?\n");
    // Giving the state now builds each route once, instead of on every request.
    router.fallback(no_such_path).with_state(())
}

struct Endpoint {
    responder: Box<dyn Responder>,
    intake: Arc<Intake>,
    meter: Meter,
}

impl Endpoint {
    fn into_route(self) -> MethodRouter {
        let endpoint = Arc::new(self);
        post(move |body: Body| async move {
            let request = endpoint.meter.begin();
            let response = endpoint.serve(body).await;
            request.finish(response.status());
            response
        })
    }

    async fn serve(self: &Arc<Self>, body: Body) -> Response {
        match self.intake.receive(body).await {
            Ok(received) if received.is_large() => {
                let (endpoint, runtime) = (self.clone(), tokio::runtime::Handle::current());
                let turn = self.intake.turn(&received).await;
                let work = move || {
                    let (_turn, received) = (turn, received);
                    runtime.block_on(endpoint.responder.respond(&received.bytes))
                };
                match tokio::task::spawn_blocking(work).await {
                    Ok(answer) => reply(StatusCode::OK, answer),
                    Err(_) => reply(StatusCode::INTERNAL_SERVER_ERROR, Vec::new()),
                }
            }
            Ok(received) => reply(StatusCode::OK, self.responder.respond(&received.bytes).await),
            Err(Rejected { refusal, message, start }) => {
                let status = StatusCode::from_u16(refusal.code_and_reason().0).unwrap_or(StatusCode::BAD_REQUEST);
                let mut response = reply(status, self.responder.refuse(&start, refusal, message));
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                if refusal == Refusal::Unavailable {
                    // With this header the API server tries again by itself.
                    response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
                }
                response
            }
        }
    }
}

fn reply(status: StatusCode, json: Vec<u8>) -> Response {
    let mut response = Response::new(Body::from(json));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
