//! The bodies that clients are sent: the gateway's own, a server's as it comes, and a stream that is kept alive.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use futures_util::stream;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::{Response, StatusCode};
use serde_json::Value;

use super::metrics::Ticket;
use super::peers::PASSED_HEADER;
use super::refusal::{Api, Refusal};
use super::relay::Count;
use super::turns::SeatHold;
use super::upstream::{Sender, Upstream, Upstreams};

const RETRY_AFTER_SECONDS: u16 = 5;
const MOST_ERROR_BYTES: usize = 64 << 10;

type Error = Box<dyn std::error::Error + Send + Sync>;
pub type ReplyBody = Pin<Box<dyn Body<Data = Bytes, Error = Error>>>;
pub type Delivery = LocalBoxFuture<'static, Result<Response<ReplyBody>, Refusal>>;

pub fn whole(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response<ReplyBody> {
    let mut response: Response<ReplyBody> = Response::new(Box::pin(Full::new(body.into()).map_err(Error::from)));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn json(status: StatusCode, body: &Value) -> Response<ReplyBody> {
    whole(status, "application/json; charset=utf-8", body.to_string())
}

pub fn refuse(api: Api, refusal: &Refusal) -> Response<ReplyBody> {
    let mut response = json(refusal.status(), &api.error(refusal.status(), &refusal.to_string()));
    if refusal.status() == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, RETRY_AFTER_SECONDS.into());
    }
    if let Refusal::PassedOver { was_sent } = refusal {
        response
            .headers_mut()
            .insert(PASSED_HEADER, HeaderValue::from_static(if *was_sent { "sent" } else { "unsent" }));
    }
    response
}

/// A server's reply. Each piece is passed on as it comes, and dropping this closes the connection that it comes by.
pub struct Relayed {
    /// Read before the reply was begun, since until then the request could be sent again.
    pub first: Option<Bytes>,
    pub rest: Incoming,
    pub has_ended: bool,
    /// Resolves if the host that it comes from is cut off.
    pub lost: Option<LocalBoxFuture<'static, ()>>,
    pub connection: Option<(Upstreams, Rc<Upstream>, Sender)>,
    pub ticket: Rc<Ticket>,
    /// Its place among its replica's requests, and among all.
    pub counts: [Count; 2],
    pub _place: Option<SeatHold>,
}

impl Body for Relayed {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let frame = match self.first.take() {
            Some(first) => Some(Ok(Frame::data(first))),
            None if self.has_ended => None,
            None if self.lost.as_mut().is_some_and(|lost| lost.as_mut().poll(context).is_ready()) => {
                Some(Err("its host was cut off".into()))
            }
            None => ready!(Pin::new(&mut self.rest).poll_frame(context)).map(|frame| frame.map_err(Error::from)),
        };
        match &frame {
            Some(Ok(frame)) => frame.data_ref().into_iter().for_each(|data| self.ticket.ends.borrow_mut().add(data)),
            Some(Err(_)) => self.ticket.was_cut.set(true),
            None => self.has_ended = true,
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_none() && (self.has_ended || self.rest.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let first = self.first.as_ref().map_or(0, Bytes::len) as u64;
        self.rest.size_hint().exact().map_or_else(SizeHint::new, |rest| SizeHint::with_exact(first + rest))
    }
}

impl Drop for Relayed {
    fn drop(&mut self) {
        // Beside other requests it could hold a thread that one of those is waiting for.
        if self.is_end_stream()
            && self.counts[0].is_alone()
            && let Some((idle, upstream, sender)) = self.connection.take()
        {
            idle.keep(upstream, sender);
        }
    }
}

/// Begins a stream for a request that has had no answer yet, and sends it comments, which no client takes for content.
/// Its real status is lost by that, so an error follows as an event.
pub fn kept_alive(delivery: Delivery, api: Api, interval: Duration, ticket: Rc<Ticket>) -> Response<ReplyBody> {
    enum Stage {
        Beginning(Delivery),
        Waiting(Delivery),
        Relaying(ReplyBody),
        Ended,
    }
    let data = |text: String| Ok(Frame::data(Bytes::from(text)));
    let next = move |stage| {
        let ticket = ticket.clone();
        async move {
            let mut body = match stage {
                Stage::Beginning(delivery) => return Some((data(": waiting\n\n".into()), Stage::Waiting(delivery))),
                Stage::Waiting(mut delivery) => match tokio::time::timeout(interval, &mut delivery).await {
                    Err(_) => return Some((data(": waiting\n\n".into()), Stage::Waiting(delivery))),
                    Ok(Ok(response)) if response.status().is_success() => response.into_body(),
                    Ok(Ok(response)) => {
                        return Some((
                            data(api.error_event(response.status(), &message_in(response).await)),
                            Stage::Ended,
                        ));
                    }
                    Ok(Err(refusal)) => {
                        ticket.status.set(Some(refusal.status()));
                        return Some((data(api.error_event(refusal.status(), &refusal.to_string())), Stage::Ended));
                    }
                },
                Stage::Relaying(body) => body,
                Stage::Ended => return None,
            };
            Some((body.frame().await?, Stage::Relaying(body)))
        }
    };
    let mut response: Response<ReplyBody> =
        Response::new(Box::pin(StreamBody::new(stream::unfold(Stage::Beginning(delivery), next))));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response
}

async fn message_in(error: Response<ReplyBody>) -> String {
    let bytes = Limited::new(error.into_body(), MOST_ERROR_BYTES)
        .collect()
        .await
        .map(|body| body.to_bytes())
        .unwrap_or_default();
    let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    body["error"]["message"].as_str().map_or_else(|| String::from_utf8_lossy(&bytes).into_owned(), str::to_owned)
}
