//! The arguments of `fleet supervise`. Units on hosts hold them, so they are a stored format.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::KeptCopy;
use crate::config::facts::Image;
use crate::config::{CardOrder, Engine};
use crate::llama::{Settings, argv};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct Launch {
    /// The server's name
    #[arg(long)]
    pub name: String,
    /// The fleet's state folder
    #[arg(long, value_name = "DIR")]
    pub state_dir: String,
    /// What the runtime was built for
    #[arg(long)]
    pub backend: String,
    /// The cards to show the server, in order
    #[arg(long, value_delimiter = ',', value_name = "INDICES")]
    pub gpus: Vec<usize>,
    /// How long loading may go without advancing
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
    pub start_timeout: Duration,
    /// How long a server with work may show no progress
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
    pub stall_timeout: Duration,
    /// How long a stop waits for running requests
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
    pub drain_timeout: Duration,
    /// Restarts allowed within the window
    #[arg(long, value_name = "N")]
    pub restart_limit: u32,
    /// The period that restarts are counted over
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
    pub restart_window: Duration,
    /// A variable for the server
    #[arg(long, value_parser = assignment, value_name = "NAME=VALUE")]
    pub env: Vec<(String, String)>,
    /// A variable whose value is read from a file
    #[arg(long, value_parser = assignment, value_name = "NAME=PATH")]
    pub env_file: Vec<(String, String)>,
    /// Listen on a free port of loopback, with a key of its own, for the gateway alone
    #[arg(long = "private", action = clap::ArgAction::Set, default_value_t = false, value_name = "BOOL")]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
    /// Load the server only when the gateway says so
    #[arg(long = "on-demand", action = clap::ArgAction::Set, default_value_t = false, value_name = "BOOL")]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_on_demand: bool,
    /// Save its slots when it ends, in at most this much, and restore them
    #[arg(long, value_name = "BYTES")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_cache: Option<u64>,
    /// Run the command in a container of this image
    #[arg(long, value_name = "REFERENCE", requires = "engine")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// What runs that container
    #[arg(long, requires = "image")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine: Option<Engine>,
    /// A limit for a container of Docker's, which the unit's do not reach
    #[arg(long = "limit", value_parser = assignment, value_name = "OPTION=VALUE")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<(String, String)>,
    /// The llama-server command line
    #[arg(last = true, required = true)]
    pub argv: Vec<String>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("there is no `=`")
}

impl Launch {
    /// For saving all of a server's slots, and again for restoring them.
    pub const CACHE_TIMEOUT: Duration = Duration::from_secs(300);

    /// The longest that a supervisor works after it is told to stop.
    pub fn time_to_stop(&self) -> Duration {
        self.drain_timeout + self.keep_cache.map_or(Duration::ZERO, |_| Launch::CACHE_TIMEOUT)
    }

    /// Each option before `--`, with its value.
    pub fn options(&self) -> Vec<[String; 2]> {
        let time = |duration| humantime::format_duration(duration).to_string().replace(' ', "");
        let gpus = self.gpus.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
        let mut options =
            vec![("name", self.name.clone()), ("state-dir", self.state_dir.clone()), ("backend", self.backend.clone())];
        options.extend((!gpus.is_empty()).then_some(("gpus", gpus)));
        options.extend([
            ("start-timeout", time(self.start_timeout)),
            ("stall-timeout", time(self.stall_timeout)),
            ("drain-timeout", time(self.drain_timeout)),
            ("restart-limit", self.restart_limit.to_string()),
            ("restart-window", time(self.restart_window)),
        ]);
        options.extend(self.is_private.then(|| ("private", "true".into())));
        options.extend(self.is_on_demand.then(|| ("on-demand", "true".into())));
        options.extend(self.keep_cache.map(|bytes| ("keep-cache", bytes.to_string())));
        options.extend(self.engine.map(|engine| ("engine", engine.name().into())));
        options.extend(self.image.clone().map(|reference| ("image", reference)));
        options.extend(self.limits.iter().map(|(name, value)| ("limit", format!("{name}={value}"))));
        options.extend(self.env.iter().map(|(name, value)| ("env", format!("{name}={value}"))));
        options.extend(self.env_file.iter().map(|(name, path)| ("env-file", format!("{name}={path}"))));
        options.into_iter().map(|(name, value)| [format!("--{name}"), value]).collect()
    }

    /// Everything after `fleet`.
    pub fn to_args(&self) -> Vec<String> {
        [vec!["supervise".into()], self.options().concat(), vec!["--".into()], self.argv.clone()].concat()
    }

    /// Reads what `to_args` wrote, or a detached supervisor's arguments.
    pub fn from_args(args: &[String]) -> Option<Launch> {
        let (_, rest) = args.split_first().filter(|(verb, _)| *verb == "supervise")?;
        let own = rest.iter().skip_while(|arg| *arg == "--detach" || arg.starts_with("--parent="));
        let parser = <Launch as clap::Args>::augment_args(clap::Command::new("supervise").no_binary_name(true));
        clap::FromArgMatches::from_arg_matches(&parser.try_get_matches_from(own).ok()?).ok()
    }

    pub fn settings(&self) -> Settings {
        argv::settings(&argv::parse(argv::split_program(&self.argv).1, None))
    }

    pub fn program(&self) -> &str {
        self.argv.first().map_or("", String::as_str)
    }

    pub fn container(&self) -> Option<Image> {
        Some(Image { engine: self.engine?, reference: self.image.clone()? })
    }

    /// Whether the two differ in nothing but their names, and the aliases that follow from those.
    pub fn is_same_but_for_name(&self, other: &Launch) -> bool {
        let mut renamed = Launch { name: other.name.clone(), ..self.clone() };
        if renamed != *other
            && let Some(flag) = renamed.argv.windows(2).position(|pair| pair == ["--alias", &self.name])
        {
            renamed.argv[flag + 1].clone_from(&other.name);
        }
        renamed == *other
    }

    /// The name of the systemd credential that carries a secret, by its setting's or variable's name.
    pub fn credential_name(secret: &str) -> String {
        format!("fleet.{secret}")
    }
}

/// What a server's portable arguments mean on this host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pins {
    /// What `~` stands for: the home of the account that deployed, whichever one runs the server.
    pub home: String,
    /// The UUID of each card, by index, where the driver gives one.
    pub cards: Vec<Option<String>>,
    /// The same for their places on the PCI bus. Release 0.1 kept neither these nor the order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<Option<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<CardOrder>,
}

impl Pins {
    pub fn address(&self, card: usize) -> Option<&str> {
        self.addresses.get(card)?.as_deref()
    }

    pub fn card_order(&self) -> CardOrder {
        self.order.unwrap_or(if self.cards.is_empty() { CardOrder::default() } else { CardOrder::ByAddress })
    }

    /// Whether a card is known to be another one `now`. Vulkan finds a card by its address alone.
    pub fn has_lost(&self, card: usize, now: &Pins) -> bool {
        let differ = |then: Option<&str>, now: Option<&str>| then.zip(now).is_some_and(|(then, now)| then != now);
        let [uuid_then, uuid_now] = [self, now].map(|pins| pins.cards.get(card).and_then(Option::as_deref));
        differ(uuid_then, uuid_now) || differ(self.address(card), now.address(card))
    }
}

/// What is written beside a server's unit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ServerPins {
    #[serde(flatten)]
    pub host: Pins,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<KeptCopy>,
}
