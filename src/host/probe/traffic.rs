//! A server's connections, as the kernel has them. They show a stream's progress when nothing answers us, and the
//! queue, which the server gives only on a route that resets other scrapers' gauges.

use std::collections::BTreeMap;
use std::ops::Range;

/// A connection that has been silent so long after a reply is between requests. Sooner it may be a stream, and
/// llama-server closes an idle one after 5 s, so later it is a stream that has been sent its head and has no slot yet.
const KEPT_ALIVE_MS: Range<u32> = 1000..5500;

#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// By the kernel's name for each open connection.
    connections: BTreeMap<[u8; 8], Flow>,
}

#[derive(Clone, Copy, Debug)]
struct Flow {
    bytes_sent: u64,
    bytes_received: u64,
    /// How long ago, in milliseconds.
    last_sent: u32,
    last_received: u32,
}

impl Traffic {
    /// Empty where the kernel does not say.
    pub fn on(port: u16) -> Traffic {
        Traffic { connections: kernel::flows(port).unwrap_or_default() }
    }

    /// Whether a reply that had begun has gone on. A new one proves nothing, as older builds send headers at once.
    pub fn has_streamed_since(&self, earlier: &Traffic) -> bool {
        let has_grown = |(name, before): (_, &Flow)| {
            self.connections.get(name).is_some_and(|now| now.bytes_sent > before.bytes_sent)
        };
        earlier.connections.iter().filter(|(_, before)| before.bytes_sent > 0).any(has_grown)
    }

    /// Those that are being served, and those that wait.
    pub fn open_requests(&self) -> usize {
        let is_idle = |flow: &Flow| {
            flow.bytes_sent > 0 && flow.last_sent <= flow.last_received && KEPT_ALIVE_MS.contains(&flow.last_sent)
        };
        self.connections.values().filter(|flow| flow.bytes_received > 0 && !is_idle(flow)).count()
    }
}

#[cfg(not(target_os = "linux"))]
mod kernel {
    pub(super) fn flows(_port: u16) -> Option<std::collections::BTreeMap<[u8; 8], super::Flow>> {
        None
    }
}

/// See sock_diag(7).
#[cfg(target_os = "linux")]
mod kernel {
    use std::collections::BTreeMap;

    use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
    use netlink_packet_sock_diag::inet::nlas::Nla;
    use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags};
    use netlink_packet_sock_diag::{AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage};
    use netlink_sys::Socket;
    use netlink_sys::protocols::NETLINK_SOCK_DIAG;

    use super::Flow;

    pub(super) fn flows(port: u16) -> Option<BTreeMap<[u8; 8], Flow>> {
        let mut flows = BTreeMap::new();
        for (family, any) in [(AF_INET, SocketId::new_v4()), (AF_INET6, SocketId::new_v6())] {
            for connection in established(family, SocketId { source_port: port, ..any })? {
                for fact in &connection.nlas {
                    if let Nla::TcpInfo(info) = fact {
                        let flow = Flow {
                            bytes_sent: info.bytes_acked,
                            bytes_received: info.bytes_received,
                            last_sent: info.last_data_sent,
                            last_received: info.last_data_recv,
                        };
                        flows.insert(connection.header.socket_id.cookie, flow);
                    }
                }
            }
        }
        Some(flows)
    }

    fn established(family: u8, socket_id: SocketId) -> Option<Vec<InetResponse>> {
        let (protocol, extensions, states) = (IPPROTO_TCP, ExtensionFlags::INFO, StateFlags::ESTABLISHED);
        let query = InetRequest { family, protocol, extensions, states, socket_id };
        let mut request = NetlinkMessage::from(SockDiagMessage::InetRequest(query));
        request.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
        request.finalize();
        let mut bytes = vec![0; request.buffer_len()];
        request.serialize(&mut bytes);
        let socket = Socket::new(NETLINK_SOCK_DIAG).ok()?;
        socket.send(&bytes, 0).ok()?;

        let mut found = Vec::new();
        loop {
            let (datagram, _) = socket.recv_from_full().ok()?;
            let mut rest = datagram.as_slice();
            while !rest.is_empty() {
                let message = NetlinkMessage::<SockDiagMessage>::deserialize(rest).ok()?;
                rest = rest.get(message.header.length as usize..)?;
                match message.payload {
                    NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) => found.push(*response),
                    _ => return Some(found),
                }
            }
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_that_is_kept_between_requests_has_none_open() {
        let open = |bytes_sent, bytes_received, last_sent, last_received| {
            let flow = Flow { bytes_sent, bytes_received, last_sent, last_received };
            Traffic { connections: [([0; 8], flow)].into() }.open_requests()
        };
        let [unanswered, next_request, streaming, head_only] =
            [open(0, 9, 2000, 2000), open(9, 9, 3000, 2000), open(9, 9, 20, 4000), open(9, 9, 8000, 8000)];
        assert_eq!([unanswered, next_request, streaming, head_only], [1; 4]);
        assert_eq!([open(9, 9, 2000, 3000), open(0, 0, 100, 100)], [0; 2]);
    }

    #[test]
    fn a_reply_that_goes_on_is_a_stream_and_one_that_only_begins_is_not() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (mut client, (mut server, _)) = (TcpStream::connect(address).unwrap(), listener.accept().unwrap());
        let mut readings = vec![Traffic::on(address.port())];
        for _ in 0..2 {
            // The client's byte carries its acknowledgement.
            server.write_all(b"a").and_then(|()| client.read_exact(&mut [0])).unwrap();
            client.write_all(b"b").and_then(|()| server.read_exact(&mut [0])).unwrap();
            readings.push(Traffic::on(address.port()));
        }
        readings.push(Traffic::on(address.port()));
        assert_eq!(
            Vec::from_iter(readings.windows(2).map(|two| two[1].has_streamed_since(&two[0]))),
            [false, true, false]
        );
    }
}
