//! Models on the Hugging Face Hub or at a URL: which files a name means, their headers, and their download.

mod account;
mod choose;
mod client;
mod download;
mod listing;
mod reader;
mod refusal;
mod releases;

use std::cell::RefCell;
use std::io;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};

pub use self::account::{Account, FileService};
pub use self::choose::{is_first_shard, is_model};
use self::client::HubClient;
pub use self::download::{bytes_left, is_complete};
use self::listing::Listing;
use self::reader::RangeReader;
use crate::deploy::Transfer;
use crate::llama::gguf;
use crate::llama::gguf::Digest;
use crate::llama::remote::{Choice, Companion, HubName, Remote, RemoteFile};

/// Hears how a transfer goes. An error from it ends the transfer.
pub type Watcher<'a> = &'a dyn Fn(Transfer) -> Result<()>;

pub struct Hub<'a> {
    client: HubClient<'a>,
    /// So that a model, its projector and its draft come from one commit, for one request.
    listings: RefCell<Vec<(HubName, Rc<Listing>)>>,
}

/// One file that a name has led to, with what its publisher says of it.
#[derive(Clone, Debug)]
pub struct Found {
    /// As in `RemoteFile`.
    source: String,
    bytes: Option<u64>,
    sha256: Option<String>,
}

impl<'a> Hub<'a> {
    pub fn new(account: Account, watch: Watcher<'a>) -> Hub<'a> {
        Hub { client: HubClient::new(account, watch), listings: RefCell::default() }
    }

    /// The files of a model: one, or each of its shards.
    pub fn find(&self, name: &str) -> Result<Vec<Found>> {
        match parse(name)? {
            Remote::Hub(wanted) => {
                let find = || {
                    let listing = self.listing(&wanted)?;
                    listing.shards(choose::file(&listing.paths(), &wanted.file)?)
                };
                find().with_context(|| name.to_owned())
            }
            Remote::Url { url, sha256 } => {
                let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
                let shards = gguf::shard_paths(path);
                ensure!(
                    sha256.is_none() || shards.len() == 1,
                    "{path} is split, so one checksum cannot cover it; remove `#sha256=`"
                );
                Ok(shards
                    .into_iter()
                    .map(|path| Found { source: path + query, bytes: None, sha256: sha256.clone() })
                    .collect())
            }
        }
    }

    /// Each whole model in a repository: the name that chooses it, and its files.
    pub fn find_all(&self, name: &str) -> Result<Vec<(String, Result<Vec<Found>>)>> {
        let Remote::Hub(wanted) = parse(name)? else { bail!("{} is one file, and no repository", label(name)) };
        let listing = self.listing(&wanted).with_context(|| name.to_owned())?;
        let paths = listing.paths();
        choose::file(&paths, &Choice::Model(None)).with_context(|| name.to_owned())?;
        let named = |path: &str| {
            let tag = choose::tag_for(&paths, path);
            let file = if tag == path { Choice::Path(path.into()) } else { Choice::Model(Some(tag.into())) };
            (HubName { file, ..wanted.clone() }.to_string(), listing.shards(path))
        };
        Ok(paths.iter().copied().filter(|path| is_model(path) && is_first_shard(path)).map(named).collect())
    }

    /// The file of the first of these kinds that is published with a model on the Hub.
    pub fn find_companion(&self, name: &str, kinds: &[Companion]) -> Result<Option<Vec<Found>>> {
        let Remote::Hub(wanted) = parse(name)? else { return Ok(None) };
        let listing = self.listing(&wanted).with_context(|| name.to_owned())?;
        let paths = listing.paths();
        let model = choose::file(&paths, &wanted.file).unwrap_or_default();
        let with_kind = |&kind: &Companion| {
            // A projector goes with the model, and a draft with the tag.
            let quant = if let Choice::Model(quant) = &wanted.file { quant.as_deref() } else { None };
            choose::companion(&paths, model, kind, quant.filter(|_| kind != Companion::Mmproj))
        };
        kinds.iter().find_map(with_kind).map(|path| listing.shards(path)).transpose()
    }

    /// Reads the header of each file, and no more. Their sizes are known afterwards.
    pub fn digest(&self, files: &mut [Found]) -> Result<Digest> {
        let first = files.first().context("there is no file")?.label().to_owned();
        let mut files = files.iter_mut();
        let open = |_: &Path| {
            let file = files.next().ok_or(io::ErrorKind::NotFound)?;
            let reader = self.url(&file.source).and_then(|url| RangeReader::for_header(&self.client, url, file.bytes));
            let reader = reader.map_err(io::Error::other)?;
            file.bytes = Some(reader.size());
            Ok(reader)
        };
        Ok(gguf::read_with(first.as_ref(), open)?)
    }

    /// All that a lock keeps of a model. A file whose checksum is not published is read whole, and not stored.
    pub fn pin(&self, name: &str) -> Result<(Vec<RemoteFile>, Digest)> {
        let mut files = self.find(name)?;
        let digest = self.digest(&mut files)?;
        Ok((files.iter().take(digest.identity.shards).map(|file| self.pin_file(file)).collect::<Result<_>>()?, digest))
    }

    fn pin_file(&self, file: &Found) -> Result<RemoteFile> {
        let bytes = file.bytes.unwrap_or_default();
        let sha256 = match &file.sha256 {
            Some(published) => published.clone(),
            None => self.checksum(&file.source, bytes).with_context(|| file.label().to_owned())?,
        };
        Ok(RemoteFile { source: file.source.clone(), bytes, sha256 })
    }

    fn listing(&self, name: &HubName) -> Result<Rc<Listing>> {
        let revision = HubName { file: Choice::Model(None), ..name.clone() };
        if let Some((_, listing)) = self.listings.borrow().iter().find(|(known, _)| *known == revision) {
            return Ok(listing.clone());
        }
        let listing = Rc::new(Listing::ask(&self.client, name)?);
        self.listings.borrow_mut().push((revision, listing.clone()));
        Ok(listing)
    }

    fn url(&self, source: &str) -> Result<String> {
        match parse(source)? {
            Remote::Url { url, .. } => Ok(url),
            Remote::Hub(name) => listing::file_url(self.client.endpoint(), &name).context("it is not pinned to a file"),
        }
    }
}

impl Found {
    pub fn label(&self) -> &str {
        label(&self.source)
    }
}

/// A source without a URL's query, which may be a signature.
pub fn label(source: &str) -> &str {
    source.split('?').next().unwrap_or_default()
}

fn parse(name: &str) -> Result<Remote> {
    Remote::parse(name).map_err(|cause| anyhow!("the model's name {cause}"))
}
