//! An agent's messages in marked pieces, since anything that a login script left running may write to the same pipe.
//!
//! A pipe keeps a write of up to 4096 bytes whole. Each piece is one such write, and starts a line of its own.

use std::time::Duration;

const MORE: &[u8] = b"\x1efleet+";
const LAST: &[u8] = b"\x1efleet.";
const PIECE_BYTES: usize = 4000;

/// An agent that is at work says so this often.
pub const HEARTBEAT_PERIOD: Duration = Duration::from_secs(2);
/// A piece that adds nothing.
pub const HEARTBEAT: &[u8] = b"\n\x1efleet+\n";

/// The writes that carry one message, which has no line break.
pub fn pieces(message: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let count = message.len().div_ceil(PIECE_BYTES);
    let piece = move |(index, bytes)| [&b"\n"[..], if index + 1 == count { LAST } else { MORE }, bytes, b"\n"].concat();
    message.chunks(PIECE_BYTES).enumerate().map(piece)
}

pub struct MessagePiece<'a> {
    pub bytes: &'a [u8],
    pub is_last: bool,
}

/// `None` for a line that is not the agent's.
pub fn piece_in(line: &[u8]) -> Option<MessagePiece<'_>> {
    let marked = |mark, is_last| line.strip_prefix(mark).map(|bytes| MessagePiece { bytes, is_last });
    marked(MORE, false).or(marked(LAST, true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_survives_anything_between_its_pieces() {
        for length in [1, PIECE_BYTES, PIECE_BYTES + 1, 5 * PIECE_BYTES] {
            let message = Vec::from_iter((0..length).map(|index| b'a' + (index % 26) as u8));
            let mut stream = Vec::new();
            for piece in pieces(&message) {
                assert!(piece.len() <= 4096);
                stream.extend([b"half a line\xff", HEARTBEAT, b"{\"reply\":1}\nand", &piece].concat());
            }
            let found = Vec::from_iter(stream.split(|&byte| byte == b'\n').filter_map(piece_in));
            assert_eq!(found.iter().position(|piece| piece.is_last), Some(found.len() - 1));
            assert_eq!(Vec::from_iter(found.iter().flat_map(|piece| piece.bytes).copied()), message);
        }
    }
}
