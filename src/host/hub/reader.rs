//! A file on a web server, read by ranges. A connection that breaks is taken up where it stopped.

use std::io::{self, Read, Seek, SeekFrom};

use anyhow::Result;

use super::client::{HubClient, site};
use super::refusal::{HubFailure, header};
use crate::base::units::MIB;

/// A later shard's header is far smaller than this, and the largest is covered by the third range.
const FIRST_RANGE: u64 = MIB;
const GROWTH: u64 = 4;
/// The Hub refuses to send the whole of a very large file at once.
const LONGEST_RANGE: u64 = 1024 * MIB;

pub struct RangeReader<'a> {
    client: &'a HubClient<'a>,
    url: String,
    size: Option<u64>,
    position: u64,
    /// How much the next request asks for.
    range: u64,
    body: Option<Body>,
}

/// An answer that is being read.
struct Body {
    bytes: ureq::BodyReader<'static>,
    position: u64,
    end: u64,
}

impl<'a> RangeReader<'a> {
    /// Asks for little at first, since only the start will be read.
    pub fn for_header(client: &'a HubClient<'a>, url: String, size: Option<u64>) -> Result<RangeReader<'a>> {
        let mut reader = RangeReader { client, url, size, position: 0, range: FIRST_RANGE, body: None };
        reader.body = Some(client.retrying(|| reader.request())?);
        Ok(reader)
    }

    pub fn for_rest(client: &'a HubClient<'a>, url: String, position: u64, size: u64) -> RangeReader<'a> {
        RangeReader { client, url, size: Some(size), position, range: LONGEST_RANGE, body: None }
    }

    pub fn size(&self) -> u64 {
        self.size.unwrap_or_default()
    }

    fn request(&mut self) -> Result<Body, HubFailure> {
        let last =
            (self.position + self.range).min(self.size.filter(|size| *size > self.position).unwrap_or(u64::MAX)) - 1;
        let response = self.client.get(&self.url, Some(&format!("bytes={}-{last}", self.position)))?;
        let lasting = |what: &str| HubFailure::Lasting(format!("{} {what}", site(&self.url)));
        let (start, end, size) = if response.status() == 206 {
            let range = header(&response, "content-range").and_then(content_range);
            range
                .filter(|&(start, end, _)| (start..end).contains(&self.position))
                .ok_or_else(|| lasting("sent another range than was asked for"))?
        } else if header(&response, "content-type").is_some_and(|kind| kind.starts_with("text/html")) {
            return Err(lasting("sent a web page; name the file itself, at an address that needs no login"));
        } else {
            // It ignores ranges, and sends the file from its start. That is dropped once enough has come.
            (0, u64::MAX, response.body().content_length())
        };
        let size = size
            .or(self.size)
            .ok_or_else(|| lasting("does not say how large the file is; download it, and name its path"))?;
        if let Some(expected) = self.size.replace(size).filter(|&expected| expected != size) {
            return Err(lasting(&format!(
                "has {size} bytes there now, not {expected}; if the file was replaced, run `fleet lock --update`"
            )));
        }
        self.range = (self.range * GROWTH).min(LONGEST_RANGE);
        let mut bytes = response.into_body().into_reader();
        let unwanted = self.position - start;
        match io::copy(&mut bytes.by_ref().take(unwanted), &mut io::sink()) {
            Ok(skipped) if skipped == unwanted => Ok(Body { bytes, position: self.position, end }),
            _ => Err(self.broken()),
        }
    }

    fn read_once(&mut self, buffer: &mut [u8]) -> Result<usize, HubFailure> {
        let open = self.body.take().filter(|body| body.position == self.position && body.position < body.end);
        let mut body = open.map_or_else(|| self.request(), Ok)?;
        let count = body.bytes.read(buffer).ok().filter(|&count| count > 0).ok_or_else(|| self.broken())?;
        self.position += count as u64;
        self.body = Some(Body { position: self.position, ..body });
        Ok(count)
    }

    fn broken(&self) -> HubFailure {
        HubFailure::passing(format!("the connection to {} broke", site(&self.url)))
    }
}

/// `bytes 0-99/1234` as its start, its end and the file's size, which may be `*`.
fn content_range(text: &str) -> Option<(u64, u64, Option<u64>)> {
    let (range, size) = text.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    Some((first.parse().ok()?, last.parse::<u64>().ok()?.checked_add(1)?, size.parse().ok()))
}

impl Read for RangeReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.size().saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        self.client.retrying(|| self.read_once(&mut buffer[..wanted])).map_err(io::Error::other)
    }
}

impl Seek for RangeReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
