//! Archives of builds: those of a release, from GitHub's API, or one at a URL.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::reader::RangeReader;
use super::{Found, Hub};
use crate::base::{GIB, show_size};
use crate::llama::assets::{self, BUILD_POINTER, Platform, REPOSITORY};
use crate::llama::remote::{Remote, RemoteFile, is_hex};

const MAX_ARCHIVE_BYTES: u64 = 4 * GIB;
/// Of a hundred files each. A release has at most a thousand.
const MAX_PAGES: usize = 100;

#[derive(Deserialize)]
struct Release {
    tag_name: String,
    assets_url: String,
}

#[derive(Deserialize)]
struct Asset {
    name: String,
    size: u64,
    browser_download_url: String,
    /// Older uploads have none.
    digest: Option<String>,
}

impl Hub<'_> {
    /// The tag that has the binaries, and those of them that a machine needs.
    pub fn pin_release(&self, name: &str, platform: &Platform) -> Result<(String, Vec<RemoteFile>)> {
        let (mut tag, mut assets) = self.release(name)?;
        if let Some(pointer) = assets.iter().find(|asset| asset.name == BUILD_POINTER) {
            let named = self.client.read_all(&pointer.browser_download_url)?;
            (tag, assets) = self.release(String::from_utf8_lossy(&named).trim())?;
        }
        let names = Vec::from_iter(assets.iter().map(|asset| asset.name.as_str()));
        let chosen = assets::choose(&names, platform).map_err(|cause| anyhow!("release {tag}: {cause}"))?;
        let pin = |asset: &Asset| {
            let digest = asset.digest.as_deref().and_then(|digest| digest.strip_prefix("sha256:"));
            let sha256 = digest.filter(|digits| is_hex(digits, 64)).map(str::to_lowercase);
            self.pin_archive(Found { source: asset.browser_download_url.clone(), bytes: Some(asset.size), sha256 })
        };
        let files = chosen.iter().filter_map(|name| assets.iter().find(|asset| asset.name == *name)).map(pin);
        Ok((tag, files.collect::<Result<_>>()?))
    }

    pub fn pin_url(&self, url: &str) -> Result<RemoteFile> {
        let Ok(Remote::Url { url, sha256 }) = Remote::parse(url) else { bail!("`url` is not the address of a file") };
        let bytes = RangeReader::for_header(&self.client, url.clone(), None)?.size();
        self.pin_archive(Found { source: url, bytes: Some(bytes), sha256 })
    }

    fn pin_archive(&self, file: Found) -> Result<RemoteFile> {
        let (bytes, limit) = (file.bytes.unwrap_or_default(), show_size(MAX_ARCHIVE_BYTES));
        ensure!(
            bytes <= MAX_ARCHIVE_BYTES,
            "{} has {}, and an archive may have {limit}",
            file.label(),
            show_size(bytes)
        );
        self.pin_file(&file)
    }

    fn release(&self, name: &str) -> Result<(String, Vec<Asset>)> {
        let list = || {
            let tag = percent_encoding::utf8_percent_encode(name, ESCAPED);
            let route = if name == "latest" { name.into() } else { format!("tags/{tag}") };
            let (release, _): (Release, _) =
                self.json(&format!("{}/repos/{REPOSITORY}/releases/{route}", self.client.endpoint()))?;
            let (mut assets, mut next) = (Vec::new(), Some(format!("{}?per_page=100", release.assets_url)));
            for _ in 0..MAX_PAGES {
                let Some(url) = next else { return Ok((release.tag_name, assets)) };
                let page: Vec<Asset>;
                (page, next) = self.json(&url)?;
                assets.extend(page);
            }
            bail!("its list of files does not end")
        };
        list().with_context(|| format!("cannot read the release {name:.60} of {REPOSITORY}"))
    }

    fn json<T: DeserializeOwned>(&self, url: &str) -> Result<(T, Option<String>)> {
        let (bytes, next) = self.client.read_page(url)?;
        Ok((serde_json::from_slice(&bytes).context("the answer is not GitHub's; check GITHUB_API_URL")?, next))
    }
}

const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
