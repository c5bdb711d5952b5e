//! Which site to ask, and as whom. The variables and the token's file are those of each site's own client.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::base::machine::expand_home;
use crate::base::text;
use crate::deploy::Token;

const PUBLIC_HUB: &str = "https://huggingface.co";
const PUBLIC_GITHUB: &str = "https://api.github.com";
const MAX_TOKEN_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Account {
    /// With no slash at its end.
    pub endpoint: String,
    pub token: Option<Token>,
    pub service: FileService,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileService {
    Hub,
    GitHub,
}

impl Account {
    pub fn from_environment(home: &str) -> Result<Account> {
        let endpoint = endpoint("HF_ENDPOINT", PUBLIC_HUB)?;
        Ok(Account { endpoint, token: Account::own_token(home)?, service: FileService::Hub })
    }

    pub fn of_github() -> Result<Account> {
        let given = ["GH_TOKEN", "GITHUB_TOKEN"].into_iter().find_map(|name| Some(checked(&variable(name)?, name)));
        let endpoint = endpoint("GITHUB_API_URL", PUBLIC_GITHUB)?;
        Ok(Account { endpoint, token: given.transpose()?.flatten(), service: FileService::GitHub })
    }

    pub fn own_token(home: &str) -> Result<Option<Token>> {
        if let Some(token) = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")) {
            return checked(&token, "HF_TOKEN");
        }
        let path = token_file(home);
        match text::read(&path, MAX_TOKEN_BYTES) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            text => {
                checked(&text.with_context(|| format!("cannot read {}", path.display()))?, &path.display().to_string())
            }
        }
    }
}

fn endpoint(name: &str, public: &str) -> Result<String> {
    let endpoint = variable(name).unwrap_or_else(|| public.into());
    ensure!(
        super::client::origin(&endpoint).is_some() && !endpoint.contains('@'),
        "{name} must be an address such as {public}, with no user name or password"
    );
    Ok(endpoint.trim_end_matches('/').into())
}

fn checked(text: &str, place: &str) -> Result<Option<Token>> {
    let token = text.trim();
    ensure!(
        token.bytes().all(|byte| byte.is_ascii_graphic()),
        "{place} holds more than a token; leave only the token in it"
    );
    Ok((!token.is_empty()).then(|| Token(token.into())))
}

fn token_file(home: &str) -> PathBuf {
    let path = |name| variable(name).map(|path| PathBuf::from(expand_home(&path, home)));
    let cache = || path("XDG_CACHE_HOME").unwrap_or_else(|| PathBuf::from(home).join(".cache"));
    path("HF_TOKEN_PATH")
        .unwrap_or_else(|| path("HF_HOME").unwrap_or_else(|| cache().join("huggingface")).join("token"))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
