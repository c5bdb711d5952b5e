//! `fleet export`: the checked profiles in another system's format.

use anyhow::Result;

use super::{Format, Globals, SelectionArgs, Terminal, output};
use crate::ops::Answer;
use crate::ops::export::{ExportFormat, ExportRequest, export};
use crate::render::export::Cluster;

/// Write the checked profiles in another system's format
///
/// The file goes to standard output, and what it could not express to standard error. It never holds a secret.
#[derive(clap::Args)]
#[command(subcommand_value_name = "FORMAT", subcommand_help_heading = "Formats", disable_help_subcommand = true)]
#[command(after_help = "Examples:
  fleet export kubernetes --namespace llm | kubectl apply -f -
  fleet export preset --host rig > models.ini
  fleet export llama-swap > llama-swap.yaml
  fleet export prometheus --tag home
  fleet export endpoints moe small
  fleet export env moe > moe.env")]
pub struct Args {
    #[command(subcommand)]
    system: System,
}

#[derive(clap::Subcommand)]
enum System {
    /// A Deployment and a Service for each server
    #[command(alias = "k8s")]
    Kubernetes(Kubernetes),
    /// One host's servers as a preset for llama-server's router mode
    Preset(Started),
    /// A llama-swap configuration with every server as a peer
    LlamaSwap(Common),
    /// Scrape targets for Prometheus's file-based service discovery
    Prometheus(Common),
    /// Each server's alias, URL and context, as JSON for clients
    Endpoints(Common),
    /// The variables that point OpenAI's and Anthropic's clients at one server, and a curl command
    Env(Common),
}

#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Exit 1 if anything could not be expressed
    #[arg(long)]
    strict: bool,
    /// Text is the other system's own format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// For a system that starts the servers itself.
#[derive(clap::Args)]
struct Started {
    #[command(flatten)]
    common: Common,
    /// What `~` stands for in paths [default: your own home, for this machine's servers]
    #[arg(long, value_name = "DIR", value_parser = absolute_path)]
    home: Option<String>,
}

#[derive(clap::Args)]
struct Kubernetes {
    #[command(flatten)]
    started: Started,
    /// An image whose entry point is llama-server; repeat it for each runtime [default: llama.cpp's newest]
    #[arg(long = "image", value_name = "[RUNTIME=]IMAGE", value_parser = image)]
    images: Vec<(Option<String>, String)>,
    /// The namespace to write in each object [default: none, which leaves it to kubectl]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
    /// A PersistentVolumeClaim that holds what `model_dir` does [default: read models from the node]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    model_claim: Option<String>,
    /// The resource that stands for a card [default: its maker's, such as nvidia.com/gpu]
    #[arg(long, value_name = "NAME", value_parser = resource_name)]
    gpu_resource: Option<String>,
}

pub fn run(globals: &Globals, Args { system }: Args) -> Result<Answer> {
    let (format, common, home) = match system {
        System::Kubernetes(Kubernetes { started, images, namespace, model_claim, gpu_resource }) => {
            let cluster = Cluster { namespace, images, model_claim, gpu_resource };
            (ExportFormat::Kubernetes(cluster), started.common, started.home)
        }
        System::Preset(started) => (ExportFormat::Preset, started.common, started.home),
        System::LlamaSwap(common) => (ExportFormat::LlamaSwap, common, None),
        System::Prometheus(common) => (ExportFormat::Prometheus, common, None),
        System::Endpoints(common) => (ExportFormat::Endpoints, common, None),
        System::Env(common) => (ExportFormat::Env, common, None),
    };
    let request = ExportRequest { scope: globals.scope(&common.selection), format, home, is_strict: common.strict };
    let Some(report) = export(&request, &Terminal::default())? else { return Ok(Answer::No) };
    match common.format {
        Format::Text => output::print_exact(&report.text)?,
        Format::Json => output::print_json(&report)?,
    }
    report.warnings.iter().for_each(output::warning);
    report.notes.iter().for_each(output::note);
    Ok(report.answer())
}

fn checked(text: &str, is_valid: bool, cure: &'static str) -> Result<String, &'static str> {
    if is_valid { Ok(text.into()) } else { Err(cure) }
}

fn absolute_path(text: &str) -> Result<String, &'static str> {
    checked(text, text.starts_with('/') && !text.contains(char::is_control), "write an absolute path, such as /home/op")
}

fn image(text: &str) -> Result<(Option<String>, String), &'static str> {
    let (runtime, image) = text.split_once('=').map_or((None, text), |(runtime, image)| (Some(runtime.into()), image));
    let is_valid = !image.is_empty() && image.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c));
    Ok((runtime, checked(image, is_valid, "write an image's name, such as ghcr.io/ggml-org/llama.cpp:server-cuda")?))
}

fn is_label(text: &str) -> bool {
    let is_plain = text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    is_plain && (1..=63).contains(&text.len()) && text.trim_matches('-') == text
}

fn namespace(text: &str) -> Result<String, &'static str> {
    checked(text, is_label(text), "use at most 63 lower-case letters, digits and `-`")
}

fn object_name(text: &str) -> Result<String, &'static str> {
    checked(text, text.split('.').all(is_label), "use lower-case letters, digits, `-` and `.`")
}

fn resource_name(text: &str) -> Result<String, &'static str> {
    let is_name = |name: &str| name.split(['.', '_']).all(|part| is_label(&part.to_ascii_lowercase()));
    let is_valid = text.split_once('/').is_some_and(|(domain, name)| object_name(domain).is_ok() && is_name(name));
    checked(text, is_valid, "write a domain and a name, such as nvidia.com/gpu")
}
