//! Accepts connections and serves HTTP/1.1 on them, until the drain ends.

use std::{
    collections::HashMap,
    convert::Infallible,
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Context;
use axum::Router;
use http::{HeaderValue, header};
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, BufReader},
    net::{TcpListener, TcpStream},
    task::{AbortHandle, JoinSet},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{debug, warn};

use super::BindAddress;

const HANDSHAKE: Duration = Duration::from_secs(10);
/// Above the 90 s for which the API server keeps a connection: it does not retry a call on one that we close.
const IDLE: Duration = Duration::from_secs(120);
/// At this many, the connection that has been quiet for longest makes room, so idle clients lock nobody out.
const MOST_CONNECTIONS: usize = 1024;
/// rustls reads 4 KiB at a time; this saves most of those system calls.
const SOCKET_BUFFER: usize = 32 * 1024;
/// Also the limit on a request's headers.
const HTTP_BUFFER: usize = 32 * 1024;

/// The steps of shutting listeners down without losing a call.
#[derive(Clone, Default)]
pub struct Drain {
    begun: Arc<AtomicBool>,
    closing: CancellationToken,
    connections: TaskTracker,
}

impl Drain {
    /// Keeps serving, but asks each client to close its connection after its next answer.
    pub fn begin(&self) {
        self.begun.store(true, Relaxed);
    }

    pub fn has_begun(&self) -> bool {
        self.begun.load(Relaxed)
    }

    /// Stops accepting, and waits for the requests in flight.
    pub async fn finish(&self) {
        self.closing.cancel();
        self.connections.close();
        self.connections.wait().await;
    }
}

pub struct Listener {
    socket: std::net::TcpListener,
    pub address: SocketAddr,
}

impl Listener {
    /// `None` if the address turns it off.
    pub fn bind(address: BindAddress) -> anyhow::Result<Option<Self>> {
        let Some(socket) = address.bind().with_context(|| format!("cannot listen on {address}"))? else {
            return Ok(None);
        };
        Ok(Some(Self { address: socket.local_addr()?, socket }))
    }

    /// Ends only if the socket cannot be used.
    pub async fn serve(self, router: Router, tls: Option<rustls::ServerConfig>, drain: Drain) {
        let socket = match TcpListener::from_std(self.socket) {
            Ok(socket) => socket,
            Err(error) => return warn!(%error, "cannot listen"),
        };
        let tls = tls.map(|config| TlsAcceptor::from(Arc::new(config)));
        let (mut open, clock) = (Open::default(), Arc::new(AtomicU64::new(0)));
        while let Some(accepted) = drain.closing.run_until_cancelled(socket.accept()).await {
            match accepted {
                Ok((stream, _)) => {
                    let last_used = Arc::new(AtomicU64::new(clock.fetch_add(1, Relaxed)));
                    let connection =
                        Connection { router: router.clone(), drain: drain.clone(), clock: clock.clone(), last_used };
                    open.add(
                        connection.last_used.clone(),
                        drain.connections.track_future(connection.run(stream, tls.clone())),
                    );
                }
                Err(error) => {
                    warn!(%error, "cannot accept a connection");
                    // Usually descriptors have run out.
                    open.close_quietest();
                    sleep(Duration::from_millis(10)).await;
                }
            }
        }
        drop(socket);
        std::future::pending().await
    }
}

#[derive(Default)]
struct Open {
    tasks: JoinSet<()>,
    last_used: HashMap<tokio::task::Id, (Arc<AtomicU64>, AbortHandle)>,
}

impl Open {
    fn add(&mut self, last_used: Arc<AtomicU64>, connection: impl Future<Output = ()> + Send + 'static) {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.last_used.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        }
        if self.last_used.len() >= MOST_CONNECTIONS {
            self.close_quietest();
        }
        let task = self.tasks.spawn(connection);
        self.last_used.insert(task.id(), (last_used, task));
    }

    fn close_quietest(&mut self) {
        let quietest = self.last_used.iter().min_by_key(|(_, (used, _))| used.load(Relaxed)).map(|(id, _)| *id);
        if let Some((_, task)) = quietest.and_then(|id| self.last_used.remove(&id)) {
            task.abort();
        }
    }
}

struct Connection {
    router: Router,
    drain: Drain,
    /// Ticks once per connection and per request.
    clock: Arc<AtomicU64>,
    last_used: Arc<AtomicU64>,
}

impl Connection {
    async fn run(self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = tls else { return self.serve_http(stream).await };
        match timeout(HANDSHAKE, tls.accept(BufReader::with_capacity(SOCKET_BUFFER, stream))).await {
            Ok(Ok(stream)) => self.serve_http(stream).await,
            Ok(Err(error)) => debug!(%error, "a TLS handshake failed"),
            Err(_) => debug!("a TLS handshake took too long"),
        }
    }

    async fn serve_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(|request| {
            self.last_used.store(self.clock.fetch_add(1, Relaxed), Relaxed);
            let response = router.call(request);
            async {
                let Ok(mut response) = response.await;
                if self.drain.has_begun() {
                    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(HTTP_BUFFER);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        let outcome = match self.drain.closing.child_token().run_until_cancelled(connection.as_mut()).await {
            Some(outcome) => outcome,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = outcome {
            debug!(%error, "a connection ended badly");
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn keeps_an_idle_connection_for_longer_than_the_api_server_does() {
        let (mut client, stream) = tokio::io::duplex(1024);
        let (drain, clock, last_used) = Default::default();
        tokio::spawn(async { Connection { router: Router::new(), drain, clock, last_used }.serve_http(stream).await });
        let mut answer = [0; 1024];
        for _ in 0..3 {
            client.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
            assert_ne!(client.read(&mut answer).await.unwrap(), 0);
            sleep(Duration::from_secs(95)).await;
        }
        assert_eq!(client.read(&mut answer).await.unwrap(), 0, "but not for ever");
    }
}
