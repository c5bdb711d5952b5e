//! How much a server has sent to each of its clients, which shows a stream's progress when nothing answers us.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// By the kernel's name for each open connection.
    bytes_sent: BTreeMap<[u8; 8], u64>,
}

impl Traffic {
    /// Empty where the kernel does not say.
    pub fn on(port: u16) -> Traffic {
        Traffic { bytes_sent: kernel::bytes_sent(port).unwrap_or_default() }
    }

    /// Whether a reply that had begun has gone on. A new one proves nothing, as older builds send headers at once.
    pub fn has_streamed_since(&self, earlier: &Traffic) -> bool {
        let has_grown = |(connection, before)| self.bytes_sent.get(connection).is_some_and(|now| now > before);
        earlier.bytes_sent.iter().filter(|(_, before)| **before > 0).any(has_grown)
    }
}

#[cfg(not(target_os = "linux"))]
mod kernel {
    pub fn bytes_sent(_port: u16) -> Option<std::collections::BTreeMap<[u8; 8], u64>> {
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

    pub fn bytes_sent(port: u16) -> Option<BTreeMap<[u8; 8], u64>> {
        let mut sent = BTreeMap::new();
        for (family, any) in [(AF_INET, SocketId::new_v4()), (AF_INET6, SocketId::new_v6())] {
            for connection in established(family, SocketId { source_port: port, ..any })? {
                for fact in &connection.nlas {
                    if let Nla::TcpInfo(info) = fact {
                        sent.insert(connection.header.socket_id.cookie, info.bytes_acked);
                    }
                }
            }
        }
        Some(sent)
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
