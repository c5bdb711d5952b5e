//! The requests that candidates are timed with.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::base::text;
use crate::deploy::{Load, Prompt};
use crate::llama::Kind;

const USUAL_PROMPT_TOKENS: u64 = 4096;
const USUAL_GENERATED_TOKENS: u64 = 128;
const LONGEST_PROMPT_BYTES: u64 = 4 << 20;
/// Of English, near enough to choose batch sizes by.
const BYTES_PER_TOKEN: u64 = 4;

#[derive(clap::Args)]
#[group(id = "workload")]
#[command(next_help_heading = "Workload")]
pub struct LoadRequest {
    /// A length for made-up prose, or a text file of your own [default: 4k, or half a slot]
    #[arg(long, value_name = "TOKENS|FILE")]
    prompt: Option<String>,
    /// Tokens to generate in each request [default: 128, or a quarter of a slot]
    #[arg(long, value_name = "TOKENS", value_parser = parse_tokens)]
    generate: Option<u64>,
    /// Timed requests for each candidate, after a warm-up
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(2..=100))]
    repeats: u32,
}

fn parse_tokens(text: &str) -> Result<u64, String> {
    Ok(Kind::Tokens(2).parse(text)?.as_int().unwrap_or_default() as u64)
}

impl LoadRequest {
    /// `context` is that of one slot.
    pub fn load(&self, context: u64) -> Result<Load> {
        let prompt = match &self.prompt {
            Some(given) => prompt(given)?,
            None => Prompt::Tokens(USUAL_PROMPT_TOKENS.min(context / 2)),
        };
        let generated_tokens = self.generate.unwrap_or(USUAL_GENERATED_TOKENS.min(context / 4));
        // Only the server can count a text's tokens.
        let needed = generated_tokens + if let Prompt::Tokens(length) = prompt { length } else { 0 };
        ensure!(
            needed < context,
            "a request would take {needed} tokens, and a slot holds {context}; shorten `--prompt` or `--generate`"
        );
        Ok(Load { prompt, generated_tokens, repeats: self.repeats })
    }
}

fn prompt(given: &str) -> Result<Prompt> {
    match parse_tokens(given) {
        Ok(length) => return Ok(Prompt::Tokens(length)),
        Err(cause) if !Path::new(given).exists() => bail!("there is no file {given}, and otherwise `--prompt` {cause}"),
        Err(_) => {}
    }
    let text =
        text::read_argument(Path::new(given), LONGEST_PROMPT_BYTES).with_context(|| format!("cannot read {given}"))?;
    ensure!(!text.trim().is_empty(), "{given} is empty; put a prompt in it, or give `--prompt` a number of tokens");
    Ok(Prompt::Text(text))
}

pub fn prompt_tokens(load: &Load) -> u64 {
    match &load.prompt {
        Prompt::Tokens(length) => *length,
        Prompt::Text(text) => text.len() as u64 / BYTES_PER_TOKEN,
    }
}
