//! `fleet ui`.

use anyhow::Result;
use tokio::task::LocalSet;

use super::arguments::{Globals, SelectionArgs};
use super::output;
use crate::host::supervise::Stop;
use crate::ops::Answer;
use crate::web::PageServer;

/// Show the fleet, each server's last day, and what would fit, in a browser
///
/// The page is served on loopback until Ctrl-C, and changes nothing. Its address is the first line of output.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet ui
  fleet ui --port 8700 --no-open")]
pub struct Args {
    /// The port to listen on [default: any that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Do not start a browser
    #[arg(long)]
    no_open: bool,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let server = PageServer::bind(&globals.scope(&SelectionArgs::default()), args.port.unwrap_or(0)).await?;
    let (url, mut stop) = (server.url()?, Stop::listen()?);
    output::print_exact(format_args!("{url}\n"))?;
    if !args.no_open && open::that_detached(&url).is_err() {
        output::note("no browser could be started; open that address in one");
    }
    let local = LocalSet::new();
    tokio::select! {
        never = local.run_until(server.serve()) => match never {},
        () = stop.requested() => Ok(Answer::Yes),
    }
}
