pub mod view;

use anyhow::Result;

use super::hosts::Hosts;
use super::output::{self, Format};
use super::selection::Selection;
use super::{Answer, Globals, load, proposal};

/// Compare the profiles with what really runs, and show what an apply would change
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet plan
  fleet plan moe
  fleet plan --check --format json")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Exit 1 if there is any change or drift
    #[arg(long)]
    check: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let hosts = Hosts::with_profiles(globals, &args.selection, &[])?;
    let proposal = proposal::gather(&hosts, &args.selection, None).await?;
    load::show_findings(&proposal.report);
    match args.format {
        Format::Json => output::print_json(&view::json(&proposal))?,
        Format::Text => output::print(view::text(&proposal))?,
    }
    let mut live =
        proposal.hosts.iter().flat_map(|host| &host.observed.servers).filter(|(name, _)| args.selection.has_name(name));
    let is_settled = proposal.is_empty() && live.all(|(_, live)| live.drop_ins.is_empty());
    Ok(if proposal.unreachable > 0 {
        Answer::CouldNotRun
    } else {
        (!proposal.is_refused() && (is_settled || !args.check)).into()
    })
}
