//! One client's connection: its limits, TLS, and HTTP.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::exchange;
use super::relay::{Count, Phase, Relay};
use crate::deploy::PublicPort;

/// For a connection to send a request's head, or to begin its next request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// For a client to take any of what it has been sent.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// The largest head of a request, and the most that is buffered for a connection.
pub const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    Gateway,
    Server(String),
}

/// A port, as the connections that came in by it know it.
pub struct Entrance {
    pub terms: RefCell<(Owner, PublicPort)>,
    pub is_closed: Cell<bool>,
}

pub fn serve(relay: &Rc<Relay>, entrance: &Rc<Entrance>, stream: TcpStream) {
    let (relay, entrance, counted) = (relay.clone(), entrance.clone(), Count::of(&relay.connections));
    tokio::task::spawn_local(async move {
        let _counted = counted;
        let _ = set_options(&stream);
        let files = entrance.terms.borrow().1.tls.clone();
        let Some(files) = files else { return speak_http(relay, entrance, stream).await };
        let Ok(acceptor) = relay.tls.acceptor(&files, &relay.table().home) else { return };
        if let Ok(Ok(stream)) = tokio::time::timeout(IDLE_TIMEOUT, acceptor.accept(stream)).await {
            // Boxed, so that a plain connection does not carry the room for it.
            Box::pin(speak_http(relay, entrance, stream)).await;
        }
    });
}

fn set_options(stream: &TcpStream) -> std::io::Result<()> {
    let socket = SockRef::from(stream);
    socket.set_tcp_nodelay(true)?;
    // So that any build can take the port back while this connection lingers.
    socket.set_reuse_port(true)?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(READ_TIMEOUT))?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(READ_TIMEOUT))
}

async fn speak_http(
    relay: Rc<Relay>,
    entrance: Rc<Entrance>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) {
    let service = service_fn(|request| {
        let (relay, entrance) = (relay.clone(), entrance.clone());
        Box::pin(async move {
            let mut response = exchange::answer(&relay, &entrance, request).await;
            // Closing an idle connection could cross with its next request, so the client is told in a reply.
            let is_last = relay.phase() != Phase::Serving || entrance.is_closed.get() || relay.is_crowded();
            if is_last && !response.status().is_informational() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        })
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(BUFFER_BYTES)
        .title_case_headers(true);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = relay.until_stopping() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
