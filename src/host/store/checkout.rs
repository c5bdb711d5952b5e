//! The source of a build: one commit with its patches, in a folder whose unchanged files are left untouched.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use crate::base::files;
use crate::base::process::stdout_within;
use crate::config::SourceRecipe;
use crate::llama::remote::is_hex;

const TIMEOUT: Duration = Duration::from_secs(1800);

type Env = BTreeMap<String, String>;

fn git(env: &Env) -> Command {
    let mut command = Command::new("git");
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    // Nobody is there to type a password, and its errors are read.
    command.envs(env).env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
    command
}

/// What `rev` stands for now.
pub fn commit_of(SourceRecipe { git: url, rev, .. }: &SourceRecipe, env: &Env) -> Result<String> {
    if is_hex(rev, 40) {
        return Ok(rev.to_lowercase());
    }
    // An annotated tag's commit comes first.
    let names = [
        format!("refs/tags/{rev}^{{}}"),
        format!("refs/tags/{rev}"),
        format!("refs/heads/{rev}"),
        format!("refs/{rev}"),
        rev.clone(),
    ];
    let listed = stdout_within(git(env).args(["ls-remote", "--", url]).args(&names), TIMEOUT);
    let listed = listed.with_context(|| format!("cannot read {url}"))?;
    let commit_of =
        |name: &String| listed.lines().find_map(|line| line.strip_suffix(name.as_str())?.strip_suffix('\t'));
    let cure = if is_hex(rev, rev.len()) { "; a commit needs all of its 40 digits" } else { "" };
    Ok(names.iter().find_map(commit_of).with_context(|| format!("{url} has no tag or branch {rev}{cure}"))?.into())
}

pub struct Checkout<'a> {
    pub folder: &'a Path,
    pub source: &'a SourceRecipe,
    pub env: &'a Env,
}

impl Checkout<'_> {
    /// The folder is as it was if this fails for a patch.
    pub fn update(&self, commit: &str, patches: &[String]) -> Result<()> {
        let SourceRecipe { git: url, rev, .. } = self.source;
        files::create_folder(self.folder)?;
        self.git(&["init", "--quiet"])?;
        self.git(&["config", "remote.origin.url", url])?;
        if self.git(&["cat-file", "-e", &format!("{commit}^{{commit}}")]).is_err() {
            self.git(&["fetch", "--quiet", "--depth=1", "origin", commit]).with_context(|| {
                format!("cannot fetch {commit} from {url}; if {rev} has moved since it was pinned, run `fleet lock --update`")
            })?;
        }
        let tree = self.patched(commit, patches)?;
        self.git(&["read-tree", "--reset", "-u", tree.trim()])?;
        // The build reads its version from here.
        self.git(&["update-ref", "--no-deref", "HEAD", commit])?;
        if self.folder.join(".gitmodules").metadata().is_ok_and(|found| found.len() > 0) {
            self.git(&["submodule", "update", "--quiet", "--init", "--recursive", "--depth=1"])?;
        }
        Ok(())
    }

    fn git(&self, args: &[&str]) -> Result<String> {
        stdout_within(git(self.env).current_dir(self.folder).args(args), TIMEOUT)
    }

    /// The id of the tree that the patches make of a commit. It is worked out in an index of its own.
    fn patched(&self, commit: &str, patches: &[String]) -> Result<String> {
        let aside = |args: &[&str]| {
            stdout_within(
                git(self.env).current_dir(self.folder).env("GIT_INDEX_FILE", ".git/fleet-index").args(args),
                TIMEOUT,
            )
        };
        aside(&["read-tree", commit])?;
        for (name, text) in self.source.patches.iter().zip(patches) {
            // Editors drop a last line's end, without which git calls a patch corrupt.
            let text = format!("{}\n", text.strip_suffix('\n').unwrap_or(text));
            files::write(&self.folder.join(".git/fleet.patch"), text.as_bytes(), files::PUBLIC)?;
            if let Err(error) = aside(&["apply", "--cached", "--whitespace=nowarn", ".git/fleet.patch"]) {
                let cause = failed_hunk(&error.to_string(), &text).map_or(error, |hunk| anyhow!(hunk));
                bail!(
                    "{name} does not apply to {} ({commit:.8}): {cause}; rebase it, or choose another `rev`",
                    self.source.rev
                );
            }
        }
        aside(&["write-tree"])
    }
}

/// git names a hunk by its file and its first line.
fn failed_hunk(said: &str, patch: &str) -> Option<String> {
    let (file, line) = said.split_once("patch failed: ")?.1.split(" error: ").next()?.rsplit_once(':')?;
    let mut lines =
        patch.lines().enumerate().skip_while(|(_, text)| !(text.starts_with("+++ ") && text.contains(file)));
    let (index, head) = lines
        .find(|(_, text)| text.strip_prefix("@@ -").is_some_and(|it| it.split([',', ' ']).next() == Some(line)))?;
    Some(format!("its hunk `{head}`, at line {}, does not match {file}", index + 1))
}
