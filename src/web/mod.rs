//! `fleet ui`: a page on loopback that shows what `ops` finds, and changes nothing.

mod api;
mod assets;
mod guard;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use self::api::PageApi;
use crate::base::tls::random_key;
use crate::ops::Scope;

const TEXT: &str = "text/plain; charset=utf-8";
const HEADERS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; object-src 'none'",
    ),
    // The token is in the address.
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

pub struct PageServer {
    listener: TcpListener,
    token: String,
    api: PageApi,
}

impl PageServer {
    /// Port 0 takes any that is free.
    pub async fn bind(scope: &Scope, port: u16) -> Result<PageServer> {
        let api = PageApi::new(scope)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener =
            listener.with_context(|| format!("cannot listen on port {port}; choose another with `--port`"))?;
        Ok(PageServer { listener, token: random_key()?, api })
    }

    /// The token is the start of every path. A cookie would be sent to every other port of this machine too.
    pub fn url(&self) -> Result<String> {
        Ok(format!("http://{}/{}/", self.listener.local_addr()?, self.token))
    }

    /// It needs a `LocalSet`, since a host's connection stays on one thread.
    pub async fn serve(self) -> Infallible {
        let server = Rc::new(self);
        loop {
            let Ok((stream, _)) = server.listener.accept().await else {
                // Such as for want of file descriptors, which others will free.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let (server, _) = (server.clone(), stream.set_nodelay(true));
            tokio::task::spawn_local(async move {
                let service = service_fn(|request| async { Ok::<_, Infallible>(server.answer(request).await) });
                let _ = http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(stream), service)
                    .await;
            });
        }
    }

    async fn answer<B>(&self, request: Request<B>) -> Response<Full<Bytes>> {
        let (status, kind, body): (_, _, Bytes) = match guard::admit(&request, &self.token) {
            Err((status, cause)) => (status, TEXT, cause.into()),
            Ok(path) if let Some((kind, bytes)) = assets::find(path) => (StatusCode::OK, kind, bytes.into()),
            Ok(path) => match self.api.answer(path, request.uri().query().unwrap_or_default()).await {
                Some(Ok(json)) => (StatusCode::OK, "application/json", json.into()),
                Some(Err(error)) => (StatusCode::UNPROCESSABLE_ENTITY, TEXT, format!("{error:#}").into()),
                None => (StatusCode::NOT_FOUND, TEXT, "There is no such page.".into()),
            },
        };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        let headers = HEADERS.into_iter().chain([(header::CONTENT_TYPE, kind)]);
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
