//! Connections to servers and to peers.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep_until, timeout};

use super::connection::BUFFER_BYTES;
use super::tls::Tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// An idle connection holds one of a server's few HTTP threads.
const IDLE_TIMEOUT: Duration = Duration::from_millis(500);

pub type Sender = SendRequest<Full<Bytes>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Upstream {
    pub address: String,
    pub port: u16,
    pub is_tls: bool,
    pub key: Option<String>,
}

impl Upstream {
    pub fn authority(&self) -> String {
        crate::base::address::with_port(&self.address, self.port)
    }

    pub async fn connect(&self, tls: &Tls) -> io::Result<Sender> {
        let connect = async {
            let stream = TcpStream::connect((self.address.as_str(), self.port)).await?;
            stream.set_nodelay(true)?;
            if !self.is_tls {
                return speak_http(stream).await;
            }
            let name = self.address.clone().try_into().map_err(io::Error::other)?;
            let connector = tls.connector().map_err(io::Error::other)?;
            Box::pin(async { speak_http(connector.connect(name, stream).await?).await }).await
        };
        timeout(CONNECT_TIMEOUT, connect).await?
    }
}

/// The connection closes when its request is dropped, which is what makes llama-server cancel the work.
async fn speak_http(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> io::Result<Sender> {
    let mut builder = Builder::new();
    let handshake = builder.max_buf_size(BUFFER_BYTES).title_case_headers(true).handshake(TokioIo::new(stream));
    let (sender, connection) = handshake.await.map_err(io::Error::other)?;
    spawn_local(connection.with_upgrades());
    Ok(sender)
}

/// At most one idle connection to each, for a client that sends one request after another.
#[derive(Clone, Default)]
pub struct Upstreams(Rc<RefCell<HashMap<Rc<Upstream>, Idle>>>);

struct Idle {
    sender: Option<Sender>,
    until: Instant,
}

impl Upstreams {
    pub fn take(&self, upstream: &Rc<Upstream>) -> Option<Sender> {
        self.0.borrow_mut().get_mut(upstream)?.sender.take()
    }

    pub fn close_idle(&self) {
        self.0.borrow_mut().values_mut().for_each(|idle| idle.sender = None);
    }

    pub fn keep(&self, upstream: Rc<Upstream>, sender: Sender) {
        let idle = Idle { sender: Some(sender), until: Instant::now() + IDLE_TIMEOUT };
        if self.0.borrow_mut().insert(upstream.clone(), idle).is_none() {
            spawn_local(self.clone().expire(upstream));
        }
    }

    async fn expire(self, upstream: Rc<Upstream>) {
        let deadline = || self.0.borrow().get(&upstream).map(|idle| idle.until).filter(|until| *until > Instant::now());
        while let Some(until) = deadline() {
            sleep_until(until).await;
        }
        self.0.borrow_mut().remove(&upstream);
    }
}
