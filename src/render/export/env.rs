//! One server's address as the variables that OpenAI's and Anthropic's clients read, for a shell.

use serde::Serialize;
use serde_json::json;

use super::endpoints::{KEY_VARIABLE, gateway_of, key_file, url, url_needs_key};
use super::{Export, ExportSource, Remarks};
use crate::config::{EnvValue, SecretFile, Server};
use crate::deploy::ServiceKind;

/// The clients refuse to start without one.
const ANY_KEY: &str = "none";
/// Prints a file's first key, less any byte-order mark, comment or name.
const FIRST_KEY: &str = r"LC_ALL=C sed -e 's/[^ -~]//g' -e 's/^ *//' -e '/^#/d' -e 's/ #.*//' -e 's/ *$//' -e '/^$/d'";

#[derive(Serialize)]
struct ClientSettings {
    /// With the keys only if any will do.
    env: serde_json::Map<String, serde_json::Value>,
    key_file: Option<KeyPlace>,
    curl: String,
}

#[derive(Serialize)]
struct KeyPlace {
    path: String,
    /// None for the controller.
    host: Option<String>,
}

pub fn env(source: &ExportSource, server: &Server) -> Export {
    let mut remarks = Remarks::default();
    if server.profile.is_stopped() {
        remarks.note(server, "it is stopped, so nothing answers there");
    }
    let (url, model, service) = (url(server, &mut remarks), server.aliases()[0], ServiceKind::of(server.settings()));
    let mut variables = vec![("OPENAI_BASE_URL", format!("{url}/v1")), ("OPENAI_MODEL", model.into())];
    let mut keys = vec!["OPENAI_API_KEY"];
    if service == ServiceKind::Completion {
        variables.extend([("ANTHROPIC_BASE_URL", url.clone()), ("ANTHROPIC_MODEL", model.into())]);
        keys.push("ANTHROPIC_API_KEY");
    }
    let (needs_key, key_file) = (url_needs_key(server), key_place(source, server));
    variables.extend(keys.iter().filter(|_| !needs_key).map(|name| (*name, ANY_KEY.into())));

    let mut text = source.heading("env");
    text.extend(variables.iter().map(|(name, value)| format!("export {name}={}\n", quote(value))));
    if needs_key {
        let key = match &key_file {
            Some(place) => format!("\"$({})\"", read_key(server, place)),
            None => {
                remarks.loss(server, format!("its key is in the profile, and is left out; set {KEY_VARIABLE} to it"));
                format!("\"${KEY_VARIABLE}\"")
            }
        };
        text += &format!("export {}={key}\n", keys[0]);
        text.extend(keys[1..].iter().map(|name| format!("export {name}=\"${}\"\n", keys[0])));
    }
    let curl = curl(service, model);
    text += &format!("# {curl}\n");
    let env = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    Export { text, ..Export::of_json(ClientSettings { env, key_file, curl }, remarks) }
}

fn key_place(source: &ExportSource, server: &Server) -> Option<KeyPlace> {
    let (host, fleet) = (&server.profile.host, source.survey.fleet);
    let file = match gateway_of(server) {
        Some(gateway) => gateway.api_key_file.clone()?,
        None => {
            let path = key_file(server)?;
            let local = server.profile.local_secrets.iter().find(|file| file.path_on_host(&host.state_dir) == path);
            local.cloned().unwrap_or_else(|| SecretFile::OnHost(path.into()))
        }
    };
    Some(match file {
        SecretFile::Local(path) => KeyPlace { path: fleet.host_path(&path), host: None },
        SecretFile::OnHost(path) => {
            KeyPlace { path: fleet.host_path(&path), host: host.ssh.as_ref().map(|_| host.name.clone()) }
        }
    })
}

/// The command that prints the key.
fn read_key(server: &Server, place: &KeyPlace) -> String {
    let host = &server.profile.host;
    let path = place.path.strip_prefix("~/").map_or_else(|| quote(&place.path), |rest| format!("~/{}", quote(rest)));
    let mut read = format!("cat {path}");
    if let Some(destination) = host.ssh.as_ref().filter(|_| place.host.is_some()) {
        let options: String = host.ssh_args.iter().map(|word| quote(word) + " ").collect();
        read = format!("ssh -n {options}{} {}", quote(destination), quote(&read));
    }
    let is_list =
        gateway_of(server).is_none() && matches!(server.profile.env.get(KEY_VARIABLE), Some(EnvValue::File(_)));
    format!("{read} | {FIRST_KEY} | head -n 1{}", if is_list { " | cut -d, -f1" } else { "" })
}

fn curl(service: ServiceKind, model: &str) -> String {
    let (route, body) = match service {
        ServiceKind::Completion => (
            "chat/completions",
            json!({"model": model, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 64}),
        ),
        ServiceKind::Embedding => ("embeddings", json!({"model": model, "input": "Hello"})),
        ServiceKind::Rerank => ("rerank", json!({"model": model, "query": "Hello", "documents": ["Hi", "Rain"]})),
    };
    let headers = r#"-H "Authorization: Bearer $OPENAI_API_KEY" -H "Content-Type: application/json""#;
    format!("curl \"$OPENAI_BASE_URL/{route}\" {headers} -d '{}'", body.to_string().replace('\'', r"\u0027"))
}

/// YAML cannot hold the NUL that a shell cannot.
fn quote(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into()
}
