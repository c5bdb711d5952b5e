//! Any text as each kind of file that `fleet import` reads: through the shell's lexer, and on into a profile.
#![no_main]

use libfuzzer_sys::fuzz_target;
use llama_fleet::config::{Manager, Source, yaml};
use llama_fleet::import;
use llama_fleet::import::profile::Surroundings;
use llama_fleet::import::{InputFile, InputFiles, profile};
use llama_fleet::llama::Backend;

/// Every file that the input names holds the text after its form feed, so that no real one is read.
struct Everywhere<'a>(&'a str);

impl InputFiles for Everywhere<'_> {
    fn is_file(&self, _: &str) -> bool {
        !self.0.is_empty()
    }

    fn read(&self, path: &str) -> Result<InputFile, String> {
        Ok(InputFile { path: path.into(), name: path.into(), text: self.0.into() })
    }

    fn list(&self, _: &str) -> Vec<String> {
        Vec::new()
    }
}

fuzz_target!(|text: &str| {
    let (text, other) = text.split_once('\u{c}').unwrap_or((text, ""));
    for name in ["a.sh", "a.env", "a.service", "a.yaml", "a.ini"] {
        let input = InputFile { path: format!("/in/{name}"), name: name.into(), text: text.into() };
        let readings = import::read_files(&Everywhere(other), &[input]).unwrap_or_default();
        for found in readings.iter().flat_map(|reading| &reading.servers) {
            let (backend, systemd) = (Backend::Cuda, Manager::System);
            let around = Surroundings { leading: Vec::new(), backend, build: None, systemd, inherited: None };
            let written = profile::write(found, around).document.to_yaml("schema.json");
            assert!(yaml::parse(&Source::new("profile", &written)).is_ok(), "{written}");
        }
    }
});
