//! Loopback ports for servers that tests start on this machine.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::ops::Range;

use socket2::{Domain, Socket, Type};

/// Below the ports that the kernel hands out, so that no other socket gets one by chance before its server binds it.
const PORTS: Range<u16> = 20_000..30_000;

/// A port that any build can bind, and that no other test is given, in this process or another.
pub fn free_port() -> u16 {
    let folder = super::cache_folder("ports");
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    let next = fs::read_to_string(folder.join("next")).ok().and_then(|text| text.parse().ok()).unwrap_or(PORTS.start);
    let port = (next..PORTS.end).chain(PORTS).find(|port| is_unused(*port)).unwrap();
    fs::write(folder.join("next"), (port + 1).to_string()).unwrap();
    port
}

/// With no reuse option, so that a closed connection counts too.
fn is_unused(port: u16) -> bool {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], port)).into()).is_ok()
}
