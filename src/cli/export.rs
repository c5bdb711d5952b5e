//! `fleet export`: the checked profiles in another system's format.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::output::{self, Format};
use super::selection::{Selection, check_all};
use super::{Answer, Globals, load};
use crate::base::machine::own_home;
use crate::base::text::{count, suggest};
use crate::check::lint::{Report, Severity, secret};
use crate::config::Fleet;
use crate::config::survey::Survey;
use crate::render::export;
use crate::render::export::{Cluster, Export, Source};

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
  fleet export endpoints moe small")]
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
}

#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    selection: Selection,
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
    /// The resource that stands for a card [default: nvidia.com/gpu or amd.com/gpu]
    #[arg(long, value_name = "NAME", value_parser = resource_name)]
    gpu_resource: Option<String>,
}

pub fn run(globals: &Globals, Args { system }: Args) -> Result<Answer> {
    let (common, home) = match &system {
        System::Kubernetes(Kubernetes { started, .. }) | System::Preset(started) => (&started.common, &started.home),
        System::LlamaSwap(common) | System::Prometheus(common) | System::Endpoints(common) => (common, &None),
    };
    let selection = &common.selection;
    let load::Loaded { fleet, facts } = load::offline(globals, selection, &[])?;
    let survey = Survey::new(&fleet, &facts);
    let Report { mut findings, skipped } = load::findings(&survey, selection);
    findings.retain(|finding| finding.severity == Severity::Error);
    if !findings.is_empty() {
        load::show_findings(&Report { findings, skipped: Vec::new() });
        return Ok(Answer::No);
    }

    let servers = Vec::from_iter(survey.servers.iter().filter(|server| selection.has(server.profile)));
    let source =
        Source { survey: &survey, servers, home: home.clone(), own_home: own_home(), is_secret: secret::is_secret };
    let Export { text, json, remarks } = render(&system, &source)?;
    match common.format {
        Format::Text => output::print_exact(text)?,
        Format::Json => output::print_json(&json)?,
    }
    if !skipped.is_empty() {
        output::warning(format_args!("{} could not run; `fleet lint` says why", count(skipped.len(), "check")));
    }
    let (losses, notes): (Vec<_>, Vec<_>) = remarks.iter().partition(|remark| remark.is_loss);
    losses.iter().for_each(output::warning);
    notes.iter().for_each(output::note);
    Ok((!common.strict || (losses.is_empty() && skipped.is_empty())).into())
}

fn render(system: &System, source: &Source) -> Result<Export> {
    match system {
        System::Kubernetes(args) => {
            export::kubernetes(source, &args.cluster(source.survey.fleet)?).map_err(load::located)
        }
        System::Preset(_) => {
            let running = source.servers.iter().filter(|server| server.profile.is_running);
            let hosts = BTreeSet::from_iter(running.map(|server| server.profile.host.name.as_str()));
            if hosts.len() > 1 {
                bail!("a router serves one host, so add `--host`; {}", suggest("", hosts));
            }
            export::preset(source).map_err(load::located)
        }
        System::LlamaSwap(_) => Ok(export::llama_swap(source)),
        System::Prometheus(_) => Ok(export::prometheus(source)),
        System::Endpoints(_) => Ok(export::endpoints(source)),
    }
}

impl Kubernetes {
    fn cluster(&self, fleet: &Fleet) -> Result<Cluster> {
        let named = Vec::from_iter(self.images.iter().filter_map(|(runtime, _)| runtime.clone()));
        let runtimes = fleet.hosts.iter().flat_map(|host| host.runtimes.keys());
        check_all("runtime", &named, runtimes.map(String::as_str).collect())?;
        Ok(Cluster {
            namespace: self.namespace.clone(),
            images: self.images.clone(),
            model_claim: self.model_claim.clone(),
            gpu_resource: self.gpu_resource.clone(),
        })
    }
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
