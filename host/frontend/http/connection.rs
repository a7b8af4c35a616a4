//! Accepting and serving connections, and draining them at a shutdown.
//!
//! The loop is our own, and not `axum::serve`, so that it can limit the number of connections and
//! the time that a client may take.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse as _, Redirect, Response};
use http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tower_service::Service as _;

use super::error::{ApiError, ApiErrorCode};
use super::routes;
use super::server::Server;
use super::socket::Socket;

/// How many connections past the limit may be getting a `BUSY` response at once. Any more are closed
/// without a response.
const MAX_REJECTING: usize = 32;
/// How long a rejected client has to send its request and read the response.
const REJECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Accepting fails when the process is out of files, and would fail again at once.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
/// What hyper may buffer for one connection, in each direction.
const BUFFER_SIZE: usize = 64 << 10;

/// Serves connections until the shutdown, and then until they finish or the time to drain is up.
pub(super) async fn accept(listener: TcpListener, server: &Arc<Server>) {
    let router = routes::router(server);
    let serving = Arc::new(Semaphore::new(server.limits.connections));
    let rejecting = Arc::new(Semaphore::new(MAX_REJECTING));
    let mut connections = JoinSet::new();

    while let Some(accepted) = server.shutdown.run_until_cancelled(listener.accept()).await {
        // Finished tasks stay in the set until they are joined.
        while connections.try_join_next().is_some() {}
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(PAUSE_AFTER_ERROR).await;
                continue;
            }
        };
        if let Ok(permit) = serving.clone().try_acquire_owned() {
            let served = serve(stream, server.clone(), router.clone());
            connections.spawn(async move {
                served.await;
                drop(permit);
            });
        } else if let Ok(permit) = rejecting.clone().try_acquire_owned() {
            let rejected = timeout(REJECT_TIMEOUT, reject(stream));
            connections.spawn(async move {
                _ = rejected.await;
                drop(permit);
            });
        }
    }

    drop(listener);
    let drained = async { while connections.join_next().await.is_some() {} };
    if timeout(server.limits.drain, drained).await.is_err() {
        tracing::warn!(
            "the time to drain is up: closing {} connections",
            connections.len()
        );
        connections.shutdown().await;
    }
}

/// Serves one connection. When the client goes, hyper drops the request's future, and that stops the guest.
async fn serve(stream: TcpStream, server: Arc<Server>, router: Router) {
    let mut socket = Socket::new(stream, server.limits.client_timeout);
    let service = service_fn(|request| respond(request, server.clone(), router.clone()));
    {
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(server.limits.client_timeout)
                .max_header_size(server.limits.head.bytes())
                .max_buf_size(BUFFER_SIZE)
                .serve_connection(TokioIo::new(&mut socket), service)
        );
        let ended = tokio::select! {
            biased;
            ended = &mut connection => ended,
            () = server.shutdown.child_token().cancelled_owned() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = ended {
            tracing::debug!("a connection ended: {error}");
        }
    }
    server.shutdown.run_until_cancelled(socket.close()).await;
}

/// Answers one request, and adds the headers that every response has.
async fn respond(
    request: Request<Incoming>,
    server: Arc<Server>,
    router: Router,
) -> Result<Response, Infallible> {
    let mut response = dispatch(request, &server, router)
        .await
        .unwrap_or_else(ApiError::into_response);
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers
        .entry(CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("no-store"));
    Ok(response)
}

/// Checks that a request is meant for this server, strips the public URL's path, and routes it.
async fn dispatch(
    mut request: Request<Incoming>,
    server: &Server,
    mut router: Router,
) -> Result<Response, ApiError> {
    server.addresses.check(request.headers())?;
    match server.addresses.after_prefix(request.uri()) {
        Some(rest) if rest.starts_with('/') => {
            *request.uri_mut() = rest
                .parse()
                .map_err(|error| ApiErrorCode::BadRequest.because(error))?;
        }
        // The console's links are relative, so its address must end in a slash.
        Some(_) => {
            return Ok(Redirect::temporary(&format!("{}/", request.uri().path())).into_response());
        }
        None => {}
    }
    let Ok(response) = router.call(request.map(Body::new)).await;
    Ok(response)
}

/// Answers a connection past the limit with `BUSY`, and closes it.
async fn reject(stream: TcpStream) {
    let mut socket = Socket::new(stream, REJECT_TIMEOUT);
    let busy = service_fn(|_| {
        let error =
            ApiErrorCode::Busy.because("the server has too many connections: try again shortly");
        std::future::ready(Ok::<_, Infallible>(error.into_response()))
    });
    let mut builder = http1::Builder::new();
    _ = builder
        .keep_alive(false)
        .max_buf_size(BUFFER_SIZE)
        .serve_connection(TokioIo::new(&mut socket), busy)
        .await;
    socket.close().await;
}
