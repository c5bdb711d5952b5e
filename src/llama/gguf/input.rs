//! A window over a file that hashes what it passes, and trusts no length.

use std::io::{Read, Seek, SeekFrom};

use twox_hash::XxHash3_128;

use super::{HeaderProblem, Result, at_most};

/// The most that can be taken in one piece.
const WINDOW: usize = 64 << 10;
/// The largest real headers, of 260,000 tokens with their merges, are about 16 MiB.
const MAX_HEADER_BYTES: u64 = 256 << 20;

pub struct HeaderReader<R> {
    file: R,
    size: u64,
    window: Vec<u8>,
    window_offset: u64,
    /// Bytes of the window before `hashed` are in the hash, and those before `next` are consumed.
    hashed: usize,
    next: usize,
    hash: XxHash3_128,
}

impl<R: Read + Seek> HeaderReader<R> {
    pub fn new(mut file: R) -> Result<Self> {
        let size = file.seek(SeekFrom::End(0))?;
        file.rewind()?;
        let window = Vec::with_capacity(WINDOW);
        Ok(Self { file, size, window, window_offset: 0, hashed: 0, next: 0, hash: XxHash3_128::new() })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn position(&self) -> u64 {
        self.window_offset + self.next as u64
    }

    /// Refuses a claim of `bytes` more header before any of it is read or allocated.
    pub fn expect(&self, bytes: u64) -> Result<()> {
        let needed = self.position().saturating_add(bytes);
        if needed > self.size {
            return Err(HeaderProblem::Truncated { what: "its header", needed, size: self.size });
        }
        at_most(MAX_HEADER_BYTES, "its length in bytes", needed).map(drop)
    }

    /// The next `bytes` bytes, at most [`WINDOW`], without consuming them.
    #[inline]
    pub fn peek(&mut self, bytes: usize) -> Result<&[u8]> {
        if self.window.len() - self.next < bytes {
            self.refill(bytes)?;
        }
        Ok(&self.window[self.next..self.next + bytes])
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        bytes.copy_from_slice(self.peek(N)?);
        self.next += N;
        Ok(bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    #[inline]
    pub fn skip(&mut self, mut bytes: u64) -> Result<()> {
        while bytes > (self.window.len() - self.next) as u64 {
            self.expect(bytes)?;
            bytes -= (self.window.len() - self.next) as u64;
            self.next = self.window.len();
            self.refill(1)?;
        }
        self.next += bytes as usize;
        Ok(())
    }

    pub fn skip_strings(&mut self, count: u64) -> Result<()> {
        self.expect(count.saturating_mul(8))?;
        let mut left = count;
        loop {
            left -= self.skip_strings_in_window(left);
            if left == 0 {
                return Ok(());
            }
            let length = self.u64()?;
            self.skip(length)?;
            left -= 1;
        }
    }

    /// A header is mostly short strings, so this loop is most of the time that reading takes.
    fn skip_strings_in_window(&mut self, most: u64) -> u64 {
        let (mut rest, mut skipped) = (&self.window[self.next..], 0);
        while skipped < most
            && let Some((length, text)) = rest.split_first_chunk()
            && let Some(after) = usize::try_from(u64::from_le_bytes(*length)).ok().and_then(|end| text.get(end..))
        {
            (rest, skipped) = (after, skipped + 1);
        }
        self.next = self.window.len() - rest.len();
        skipped
    }

    /// Reads a string, or skips it if it is longer than `limit`, which must not exceed [`WINDOW`].
    pub fn short_string(&mut self, limit: usize) -> Result<Option<String>> {
        let length = self.u64()?;
        let text = match usize::try_from(length) {
            Ok(length) if length <= limit => Some(String::from_utf8_lossy(self.peek(length)?).into_owned()),
            _ => None,
        };
        self.skip(length)?;
        Ok(text)
    }

    /// The hash of everything consumed so far.
    pub fn hash(&mut self) -> &mut XxHash3_128 {
        self.hash.write(&self.window[self.hashed..self.next]);
        self.hashed = self.next;
        &mut self.hash
    }

    #[cold]
    fn refill(&mut self, bytes: usize) -> Result<()> {
        self.expect(bytes as u64)?;
        self.hash();
        self.window_offset = self.position();
        self.window.drain(..self.next);
        (self.hashed, self.next) = (0, 0);
        let room = WINDOW - self.window.len();
        self.file.by_ref().take(room as u64).read_to_end(&mut self.window)?;
        if self.window.len() < bytes {
            let size = self.window_offset + self.window.len() as u64;
            let needed = self.window_offset + bytes as u64;
            return Err(HeaderProblem::Truncated { what: "its header", needed, size });
        }
        Ok(())
    }
}
