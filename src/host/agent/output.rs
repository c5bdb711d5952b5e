//! All that the agent writes to its controller.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use serde::Serialize;

use crate::deploy::frame::{self, HEARTBEAT, HEARTBEAT_PERIOD};

static IS_FRAMED: AtomicBool = AtomicBool::new(false);
static IS_AT_WORK: AtomicBool = AtomicBool::new(false);

pub fn start_framing() {
    if IS_FRAMED.swap(true, Ordering::Relaxed) {
        return;
    }
    std::thread::spawn(|| {
        while !IS_AT_WORK.load(Ordering::Relaxed) || heartbeat().is_ok() {
            std::thread::sleep(HEARTBEAT_PERIOD);
        }
    });
}

/// While it is set, the heartbeat goes out by itself.
pub fn set_at_work(is_at_work: bool) {
    IS_AT_WORK.store(is_at_work, Ordering::Relaxed);
}

pub fn heartbeat() -> io::Result<()> {
    if IS_FRAMED.load(Ordering::Relaxed) { io::stdout().write_all(HEARTBEAT) } else { Ok(()) }
}

pub fn send(message: &impl Serialize) -> Result<()> {
    Ok(send_line(&serde_json::to_vec(message)?)?)
}

pub fn send_line(line: &[u8]) -> io::Result<()> {
    let mut output = io::stdout().lock();
    match IS_FRAMED.load(Ordering::Relaxed) {
        true => frame::pieces(line).try_for_each(|piece| output.write_all(&piece)),
        false => output.write_all(&[line, b"\n"].concat()),
    }
}
