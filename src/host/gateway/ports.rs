//! Keeps the listening sockets as the table has them.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::{Shutdown, SocketAddr, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::task::{JoinHandle, spawn_local};

use super::connection::{Entrance, Owner, serve};
use super::relay::Relay;
use super::say;
use crate::deploy::{GatewayTable, PublicPort};
use crate::host::probe::port::Port;

/// Connections queue here while one relay gives way to the next.
const BACKLOG: i32 = 4096;

#[derive(Default)]
pub struct Ports {
    open: Vec<OpenPort>,
    /// Why each of the others is not.
    pub unbound: Vec<String>,
}

struct OpenPort {
    address: SocketAddr,
    socket: Socket,
    /// `None` for one that was inherited, until the table has been read.
    served: Option<(Rc<Entrance>, JoinHandle<()>)>,
}

impl Ports {
    pub fn inherit(sockets: Vec<OwnedFd>) -> Ports {
        let open = |socket: Socket| {
            let address = socket.local_addr().ok()?.as_socket()?;
            // One that an earlier relay shut down listens again, until the table says that it should not.
            socket.listen(BACKLOG).ok()?;
            Some(OpenPort { address, socket, served: None })
        };
        Ports { open: sockets.into_iter().map(Socket::from).filter_map(open).collect(), unbound: Vec::new() }
    }

    pub fn sockets(&self) -> Vec<&Socket> {
        self.open.iter().map(|port| &port.socket).collect()
    }

    /// Returns whether the set of sockets has changed. New ones listen before the old ones close.
    pub fn follow(&mut self, relay: &Rc<Relay>) -> bool {
        let (mut in_use, mut unbound, before) = (Vec::new(), Vec::new(), self.open.len());
        for (owner, port) in wanted(&relay.table()) {
            let name = format!("{}:{}", port.bind, port.port);
            match self.serve(relay, owner, port) {
                Ok(address) => in_use.push(address),
                Err(error) => unbound.push(format!("cannot listen on {name}: {error}")),
            }
        }
        unbound
            .iter()
            .filter(|problem| !self.unbound.contains(problem))
            .for_each(|problem| say(&format!("warning: {problem}")));
        self.unbound = unbound;
        let has_opened = self.open.len() > before;
        let closed = self.open.extract_if(.., |port| !in_use.contains(&port.address)).map(|port| port.close(relay));
        closed.count() > 0 || has_opened
    }

    /// Stops accepting, and leaves the sockets open for the next relay. Open connections still follow the table.
    pub fn leave(&mut self, relay: &Relay) {
        self.unbound.clear();
        for (entrance, accepting) in self.open.iter().filter_map(|port| port.served.as_ref()) {
            accepting.abort();
            let held = entrance.terms.borrow().1.clone();
            if let Some(terms) =
                wanted(&relay.table()).find(|(_, port)| (&port.bind, port.port) == (&held.bind, held.port))
            {
                entrance.terms.replace(terms);
            }
        }
    }

    fn serve(&mut self, relay: &Rc<Relay>, owner: Owner, port: PublicPort) -> io::Result<SocketAddr> {
        let mut addresses: Vec<SocketAddr> = (port.bind.as_str(), port.port).to_socket_addrs()?.collect();
        addresses.sort_by_key(SocketAddr::is_ipv6);
        let address = *addresses.first().ok_or(io::ErrorKind::AddrNotAvailable)?;
        if !self.open.iter().any(|open| open.address == address) {
            let socket = self.bind(address, &port)?;
            self.open.push(OpenPort { address, socket, served: None });
        }
        let open = self.open.iter_mut().find(|open| open.address == address).ok_or(io::ErrorKind::NotFound)?;
        match &open.served {
            Some((entrance, _)) => drop(entrance.terms.replace((owner, port))),
            None => {
                let entrance = Rc::new(Entrance { terms: RefCell::new((owner, port)), is_closed: Cell::new(false) });
                let listener = tokio::net::TcpListener::from_std(open.socket.try_clone()?.into())?;
                open.served = Some((entrance.clone(), spawn_local(accept(relay.clone(), entrance, listener))));
            }
        }
        Ok(address)
    }

    /// An older build's closed connections, and a socket of ours on another address, give way only to `SO_REUSEPORT`.
    /// It is not kept, since another program could then share the port.
    fn bind(&self, address: SocketAddr, port: &PublicPort) -> io::Result<Socket> {
        let ours = || self.open.iter().filter(|open| open.address.port() == address.port());
        listen(address, false).or_else(|error| {
            let listeners = Port::new(&port.bind, port.port).listeners();
            if error.kind() != io::ErrorKind::AddrInUse || listeners.len() > ours().count() {
                return Err(error);
            }
            ours().try_for_each(|open| open.socket.set_reuse_port(true))?;
            listen(address, true)
        })
    }
}

fn wanted(table: &GatewayTable) -> impl Iterator<Item = (Owner, PublicPort)> + use<> {
    let mut ports = Vec::from_iter(table.spec.address.clone().map(|port| (Owner::Gateway, port)));
    for (name, gate) in &table.gates {
        ports.extend(gate.route.own_port.clone().map(|port| (Owner::Server(name.clone()), port)));
    }
    ports.into_iter()
}

fn listen(address: SocketAddr, reuses_port: bool) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_reuse_port(reuses_port)?;
    // An address that comes late, such as a VPN's, works the moment that it does.
    #[cfg(target_os = "linux")]
    socket.set_freebind_v4(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    socket.set_reuse_port(false)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

async fn accept(relay: Rc<Relay>, entrance: Rc<Entrance>, listener: tokio::net::TcpListener) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => serve(&relay, &entrance, stream),
            // Such as for want of file descriptors, which others will free.
            Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
}

impl OpenPort {
    fn close(self, relay: &Rc<Relay>) {
        if let Some((entrance, accepting)) = self.served {
            accepting.abort();
            entrance.is_closed.set(true);
            while let Ok((queued, _)) = self.socket.accept() {
                let stream = queued.set_nonblocking(true).and_then(|()| tokio::net::TcpStream::from_std(queued.into()));
                let _ = stream.map(|stream| serve(relay, &entrance, stream));
            }
        }
        // Closing ours would leave it listening, as the keeper and systemd have it too.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}
