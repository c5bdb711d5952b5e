//! Any bytes as the start of a large GGUF file: they are refused, or give a digest that can be stored and estimated.
#![no_main]

use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;

use libfuzzer_sys::fuzz_target;
use llama_fleet::estimate;
use llama_fleet::estimate::Workload;
use llama_fleet::estimate::cards::Card;
use llama_fleet::llama::gguf::Digest;
use llama_fleet::llama::{Settings, gguf};

/// A header that claims a terabyte of weights after it, so that tensors of any size are accepted.
struct HeaderOnly<'a>(Cursor<&'a [u8]>);

impl Read for HeaderOnly<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Seek for HeaderOnly<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        if let SeekFrom::End(_) = to { Ok(1 << 40) } else { self.0.seek(to) }
    }
}

fuzz_target!(|bytes: &[u8]| {
    let Ok(digest) = gguf::read_with(Path::new("m.gguf"), |_| Ok(HeaderOnly(Cursor::new(bytes)))) else { return };
    let stored = serde_json::to_string(&digest).unwrap();
    assert_eq!(serde_json::from_str::<Digest>(&stored).unwrap(), digest);

    let (settings, card) = (Settings::default(), Card::of_memory(1 << 34));
    let cards = [&card, &card];
    if let Ok(estimate) = estimate::estimate(&Workload::new(&settings, &digest, &cards)) {
        assert!(estimate.devices.iter().all(|device| device.budget() > device.peak()));
    }
});
