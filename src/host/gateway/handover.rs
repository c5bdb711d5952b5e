//! Passes listening sockets between a keeper and a relay, which may be of different releases.
//!
//! Each message is one byte with the whole set of sockets attached.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use tokio::io::Interest;

/// Linux's limit for one message.
const MOST_SOCKETS: usize = 253;

pub struct Handover(tokio::net::UnixStream);

impl Handover {
    /// With the other end, to be a new process's standard input.
    pub fn pair() -> io::Result<(Handover, Stdio)> {
        let (ours, theirs) = UnixStream::pair()?;
        Ok((Handover::of(ours)?, OwnedFd::from(theirs).into()))
    }

    pub fn from_stdin() -> io::Result<Handover> {
        Handover::of(io::stdin().as_fd().try_clone_to_owned()?.into())
    }

    fn of(stream: UnixStream) -> io::Result<Handover> {
        stream.set_nonblocking(true)?;
        tokio::net::UnixStream::from_std(stream).map(Handover)
    }

    pub fn send(&self, sockets: &[impl AsFd]) -> io::Result<()> {
        let sockets: Vec<BorrowedFd> = sockets.iter().take(MOST_SOCKETS).map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_SOCKETS))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&sockets));
        sendmsg(&self.0, &[IoSlice::new(b"P")], &mut attached, SendFlags::empty())?;
        Ok(())
    }

    /// `None` once the other process has gone.
    pub async fn receive(&self) -> Option<Vec<OwnedFd>> {
        let read = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_SOCKETS))];
            let mut attached = RecvAncillaryBuffer::new(&mut space);
            let received = recvmsg(&self.0, &mut [IoSliceMut::new(&mut [0])], &mut attached, RecvFlags::empty())?;
            let mut sockets = Vec::new();
            for message in attached.drain() {
                if let RecvAncillaryMessage::ScmRights(rights) = message {
                    sockets.extend(rights);
                }
            }
            sockets.iter().try_for_each(|socket| fcntl_setfd(socket, FdFlags::CLOEXEC))?;
            Ok((received.bytes > 0).then_some(sockets))
        };
        self.0.async_io(Interest::READABLE, read).await.ok().flatten()
    }
}
