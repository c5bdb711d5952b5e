use super::{Answer, Globals};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_globals: &Globals, _args: Args) -> anyhow::Result<Answer> {
    anyhow::bail!("this command is not written yet")
}
