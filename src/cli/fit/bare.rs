//! The arguments of `fit --card NAME -- ARGS`: a llama-server command line, with no fleet.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::base::parse_size;
use crate::cli::hf_flags::HfFlags;
use crate::config::DeclaredGpu;
use crate::estimate::{Capacity, Card, Ledger, cards};
use crate::llama::{Backend, argv};
use crate::ops::fit::BareCommand;
use crate::ops::profile_in;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "A bare command line")]
pub struct Args {
    /// One for each GPU: a name such as `3090` or `"A100 80GB"`, or a size such as `24GiB`
    #[arg(long, value_name = "NAME", value_parser = cards::find_or_size)]
    card: Vec<Card>,
    /// llama-server, or its saved `--help`, for that build's defaults [default: the newest build's]
    #[arg(long, value_name = "FILE")]
    runtime: Option<PathBuf>,
    /// What llama-server was built for [default: the usual one for the card]
    #[arg(long, value_enum)]
    backend: Option<Backend>,
    /// The machine's RAM, to have it checked too
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    ram: Option<u64>,
    /// What a desktop or other programs hold of the first card [default: 0]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    other_use: Option<u64>,
    /// What to leave free on each card [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    headroom: Option<u64>,
    #[command(flatten)]
    on_hub: HfFlags,
    /// llama-server's arguments
    #[arg(last = true, value_name = "ARGS")]
    command: Vec<String>,
}

impl Args {
    /// The command line, if there is one. A model among the names becomes `-m NAME`, and `-hf` joins it too. With
    /// cards, it may be empty if `--set` or `--grid` names the model.
    pub fn into_command(
        mut self,
        names: &mut Vec<String>,
        is_model_set: bool,
        is_folder_meant: bool,
    ) -> Result<Option<BareCommand>> {
        let is_model = |name: &String| {
            let is_path = name.contains([':', '/']) || name.to_lowercase().ends_with(".gguf");
            is_folder_meant || (profile_in(name).is_none() && is_path)
        };
        let mut words = self.on_hub.words();
        if words.is_empty() && matches!(names.as_slice(), [name] if is_model(name)) {
            words = vec!["-m".into(), names.remove(0)];
        }
        let after_program = usize::from(self.command.first().is_some_and(|word| !argv::looks_like_flag(word)));
        self.command.splice(after_program..after_program, words);
        let has_sizes = self.ram.or(self.other_use).or(self.headroom).is_some();
        let has_options = has_sizes || !self.card.is_empty() || self.runtime.is_some() || self.backend.is_some();
        let is_given = !self.command.is_empty() || (has_options && is_model_set);
        ensure!(
            names.is_empty() || !(is_given || names.iter().any(is_model)),
            "name either profiles, or one model with `--card`"
        );
        ensure!(
            is_given || !has_options,
            "`--card` and its options judge a model or a command line: `fleet fit MODEL --card 3090`, or \
             `fleet fit --card 3090 -- ARGS`"
        );
        let (hardware, words) = (self.ledger(), self.command);
        Ok(is_given.then_some(BareCommand { words, hardware, backend: self.backend, runtime: self.runtime }))
    }

    fn ledger(&self) -> Ledger {
        let capacities = self.card.iter().enumerate().map(|(index, card)| Capacity {
            card: card.clone(),
            other_use: self.other_use.filter(|_| index == 0).unwrap_or(0),
            headroom: self.headroom.unwrap_or(DeclaredGpu::DEFAULT_HEADROOM),
        });
        Ledger::new(capacities, self.ram)
    }
}
