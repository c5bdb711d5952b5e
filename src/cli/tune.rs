use anyhow::{Result, bail};

use super::{Answer, Globals};

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: &Globals, _: Args) -> Result<Answer> {
    bail!("not built yet")
}
