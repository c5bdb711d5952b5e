//! Who listens on a port, who is connected to it, and whether a new server could bind it.

use std::io;
use std::net::ToSocketAddrs;

use procfs_core::FromReadSI;
use procfs_core::net::{TcpNetEntries, TcpNetEntry, TcpState};
use socket2::{Domain, Socket, Type};

use super::process::{Process, SYSTEM};
use crate::base::address::{addresses_overlap, each};
use crate::llama::{Key, Settings};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub bind: String,
    pub number: u16,
}

/// A listener's socket options, which its connections keep for a minute after they close. Until then the port can be
/// bound only with an option that they have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    /// `SO_REUSEADDR`, as newer builds set it. Older ones set only `SO_REUSEPORT`.
    Address,
    /// Both, as newer builds set them with `--reuse-port`.
    AddressAndPort,
    Neither,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listener {
    pub inode: u64,
}

impl Port {
    pub fn new(bind: &str, number: u16) -> Port {
        Port { bind: bind.into(), number }
    }

    pub fn of(settings: &Settings) -> Port {
        Port::new(settings.text(Key::Bind).unwrap_or("127.0.0.1"), settings.int(Key::Port).unwrap_or_default() as u16)
    }

    /// The listening sockets that a server on this port would clash with.
    pub fn listeners(&self) -> Vec<Listener> {
        self.sockets(TcpState::Listen).map(|socket| Listener { inode: socket.inode }).collect()
    }

    /// Those that wait to be accepted count too.
    pub fn connections(&self) -> usize {
        self.sockets(TcpState::Established).count()
    }

    fn sockets(&self, state: TcpState) -> impl Iterator<Item = TcpNetEntry> {
        let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| TcpNetEntries::from_file(path, &*SYSTEM));
        tables.into_iter().flatten().flat_map(|table| table.0).filter(move |socket| {
            let local = socket.local_address;
            let is_on_port = socket.state == state && local.port() == self.number;
            is_on_port && addresses_overlap(&self.bind, &local.ip().to_canonical().to_string())
        })
    }

    /// Binds it, and lets it go at once. It never listens, so no client is taken in.
    pub fn try_binding(&self, reuse: Reuse) -> io::Result<()> {
        each(&self.bind).try_for_each(|bind| self.try_binding_on(bind, reuse))
    }

    fn try_binding_on(&self, bind: &str, reuse: Reuse) -> io::Result<()> {
        let mut result = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in (bind, self.number).to_socket_addrs().into_iter().flatten() {
            result = Socket::new(Domain::for_address(address), Type::STREAM, None).and_then(|socket| {
                socket.set_reuse_address(reuse != Reuse::Neither)?;
                socket.set_reuse_port(reuse == Reuse::AddressAndPort)?;
                socket.bind(&address.into())
            });
            if !matches!(&result, Err(error) if error.kind() != io::ErrorKind::AddrInUse) {
                break;
            }
        }
        result
    }

    /// Whether something is bound to it that a listener with these options would clash with.
    pub fn is_closed_to(&self, reuse: Reuse) -> bool {
        self.try_binding(reuse).is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
    }
}

impl Listener {
    pub fn is_held_by(&self, process: &Process) -> bool {
        process.sockets().is_some_and(|sockets| sockets.contains(&self.inode))
    }

    /// `None` when it belongs to a process that we may not look into.
    pub fn owner(&self) -> Option<Process> {
        Process::all().find(|process| self.is_held_by(process))
    }

    pub fn owner_in_words(&self) -> String {
        let name = |process: Process| format!("{} (process {})", process.name(), process.pid);
        self.owner().map_or("another account's process".into(), name)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Read;
    use std::net::{SocketAddr, TcpListener, TcpStream};

    use super::*;

    #[test]
    fn finds_the_owner_of_a_port_only_where_addresses_overlap() {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let number = socket.local_addr().unwrap().port();
        let listeners = Port::new("0.0.0.0", number).listeners();
        assert_eq!(Vec::from_iter(listeners.iter().map(|one| one.owner().unwrap().pid)), [std::process::id()]);
        assert!(Port::new("127.0.0.2", number).listeners().is_empty());
    }

    #[test]
    fn an_older_builds_closed_connection_admits_only_a_listener_that_reuses_ports() {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_port(true).unwrap();
        socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).and_then(|()| socket.listen(1)).unwrap();
        let address = socket.local_addr().unwrap().as_socket().unwrap();
        let mut client = TcpStream::connect(address).unwrap();
        drop(socket.accept().unwrap());
        assert_eq!(client.read(&mut [0]).unwrap(), 0);
        drop((client, socket));

        let port = Port::new("127.0.0.1", address.port());
        let closed = [Reuse::Neither, Reuse::Address, Reuse::AddressAndPort].map(|reuse| port.is_closed_to(reuse));
        assert_eq!(closed, [true, true, false]);
    }
}
