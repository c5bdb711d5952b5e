//! A host's `gateway`, and secret files that may be the controller's.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::runtime::require;
use super::{Fault, Field, Item, Problem, Shape, Span, name_from};
use crate::base::address;

const HOLD: &str = "10m";
const KEEP_ALIVE: &str = "20s";
const LOOPBACK: &str = "127.0.0.1";
/// In a state folder.
pub const SECRETS_FOLDER: &str = "fleet-data/secrets";

#[derive(Debug)]
pub struct Gateway {
    pub port: Option<u16>,
    pub bind: String,
    pub api_key_file: Option<SecretFile>,
    /// The certificate, and its key.
    pub tls: Option<[SecretFile; 2]>,
    pub hold: Duration,
    pub keep_alive: Duration,
    /// The hosts whose models it also serves, where `all` stands for every one.
    pub hosts: Vec<String>,
    tree: Item,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SecretFile {
    OnHost(String),
    /// On the controller, from where `apply` copies it.
    Local(String),
}

impl SecretFile {
    pub(super) fn shape(on_host: Shape) -> Shape {
        let local = Field::new("local", Shape::PATH, "A file on the controller, which `apply` copies to the host.");
        Shape::Either(vec![on_host, Shape::Record(vec![local])])
    }

    pub(super) fn read(item: &Item, problems: &mut Vec<Problem>) -> Option<SecretFile> {
        require(item, "a secret file", &[("local", "~/.secrets/llama.keys")], problems);
        item.as_text().map(|path| SecretFile::OnHost(path.into())).or(item.string("local").map(SecretFile::Local))
    }

    /// A copy is named by where it came from, so that new content changes no command.
    pub fn path_on_host(&self, state_dir: &str) -> String {
        match self {
            SecretFile::OnHost(path) => path.clone(),
            SecretFile::Local(path) => {
                let (id, name) =
                    (hex::encode(&Sha256::digest(path)[..4]), name_from(path.rsplit('/').next().unwrap_or_default()));
                format!("{}/{SECRETS_FOLDER}/{id}-{name}", state_dir.trim_end_matches('/'))
            }
        }
    }
}

pub(super) fn gateway_shape() -> Shape {
    let file = || SecretFile::shape(Shape::PATH);
    Shape::Record(vec![
        Field::new(
            "port",
            Shape::int(1, 65535),
            "One address for every model. Without it, only the profiles' own ports.",
        ),
        Field::new("bind", Shape::Checked(check_bind), "The address to listen on.").or(LOOPBACK),
        Field::new("api_key_file", file(), "The keys of that address, one a line, each with an optional `# NAME`."),
        Field::new("ssl_cert_file", file(), "The certificate for HTTPS, a PEM file."),
        Field::new("ssl_key_file", file(), "The private key for HTTPS, a PEM file."),
        Field::new("hold", Shape::Duration, "The longest that a request waits for its server.").or(HOLD),
        Field::new(
            "keep_alive",
            Shape::Duration,
            "How long a stream may be silent before it gets a comment; `0s` for never.",
        )
        .or(KEEP_ALIVE),
        Field::new("hosts", Shape::one_or_more(Shape::TEXT), "Other hosts whose models it serves too, or `all`."),
    ])
}

fn check_bind(text: &str) -> Result<(), &'static str> {
    if address::is_valid(text) { Ok(()) } else { Err("one address, such as 127.0.0.1 or 0.0.0.0") }
}

impl Gateway {
    pub const ALL_HOSTS: &str = "all";

    pub(super) fn read(tree: &Item, problems: &mut Vec<Problem>) -> Gateway {
        let needs_port = ["bind", "api_key_file", "ssl_cert_file", "ssl_key_file", "hosts"];
        for (key, item) in tree.pairs().filter(|(key, _)| needs_port.contains(key) && tree.get("port").is_none()) {
            let message = format!("`{key}` is about the gateway's own address, and it has no `port`");
            problems.push(Problem::new(Fault::MissingKey, &item.key_span, message, "add one, such as `port: 8080`"));
        }
        if tree.get("ssl_cert_file").or(tree.get("ssl_key_file")).is_some() {
            require(
                tree,
                "a gateway with TLS",
                &[("ssl_cert_file", "/etc/llama/cert.pem"), ("ssl_key_file", "/etc/llama/key.pem")],
                problems,
            );
        }
        let mut file = |key| SecretFile::read(tree.get(key)?, problems);
        let time =
            |key, default| tree.count(key).map(Duration::from_millis).or(humantime::parse_duration(default).ok());
        Gateway {
            port: tree.count("port").map(|port| port as u16),
            bind: tree.string("bind").unwrap_or(LOOPBACK.into()),
            api_key_file: file("api_key_file"),
            tls: file("ssl_cert_file").zip(file("ssl_key_file")).map(<[_; 2]>::from),
            hold: time("hold", HOLD).unwrap_or_default(),
            keep_alive: time("keep_alive", KEEP_ALIVE).unwrap_or_default(),
            hosts: tree.strings("hosts"),
            tree: tree.clone(),
        }
    }

    /// The place that set a key, or else the gateway's own.
    pub fn place(&self, key: &str) -> &Span {
        self.tree.get(key).map_or(&self.tree.key_span, |item| &item.span)
    }

    pub fn is_valid(&self) -> bool {
        self.tree.is_valid()
    }
}
