//! `fleet inspect`: what a GGUF file holds.

mod text;

use anyhow::Result;

use self::text::{contents, describe};
use super::arguments::Globals;
use super::hf_flags::HfFlags;
use super::output::{self, Format};
use super::terminal::Terminal;
use crate::ops::Answer;
use crate::ops::inspect::inspect;

/// Show a model's shape, its cache per token, and the bits that its weights really take
///
/// Only the header is read. With -v, its metadata and tensors are listed too.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet inspect /srv/models/llama31-8b-q4_k_m.gguf
  fleet inspect hf:ggml-org/gemma-3-12b-it-GGUF:Q4_K_M
  fleet inspect https://models.example.com/chat.gguf --format json")]
pub struct Args {
    #[command(flatten)]
    on_hub: HfFlags,
    /// A GGUF file (the first shard of a split model), `hf:OWNER/REPO[:QUANT]`, `hf:OWNER/REPO/PATH.gguf` or a URL
    #[arg(required_unless_present = "hf_repo", conflicts_with = "hf_repo")]
    model: Option<String>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let report = inspect(&args.on_hub.name().or(args.model).unwrap_or_default(), &Terminal::default())?;
    match args.format {
        Format::Json => output::print_json(&report)?,
        Format::Text if globals.verbose > 0 => output::print(describe(&report) + &contents(&report.digest))?,
        Format::Text => output::print(describe(&report))?,
    }
    Ok(Answer::Yes)
}
