//! Copies a program with its own libraries into one folder, from which it runs without the originals.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;

use super::{About, Store};
use crate::base::files;
use crate::base::machine::LIBRARY_PATH;
use crate::deploy::{EntryKind, KeptCopy, short_hash};
use crate::host::probe::runtime::Program;
use crate::host::probe::{libraries, stamps};

const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

impl Store {
    /// It is made once for each state of the original.
    pub fn keep_copy(&self, program: &Program, label: &str) -> Result<KeptCopy> {
        let stamps = stamps::of_program(&program.path, &program.env);
        let entry = EntryKind::Copy.name(&short_hash(serde_json::to_vec(&stamps)?));
        let copy = |_: &Path, tree: &Path| {
            let real = fs::canonicalize(&program.path)?;
            let about = self.bundle(program, real.parent().unwrap_or(&real), tree)?;
            ensure!(stamps == stamps::of_program(&program.path, &program.env), "it changed while it was copied");
            Ok(About { label: format!("{label}, from {}", program.path), ..about })
        };
        let whole = self.about(&entry).filter(|about| self.path(&entry).join(&about.program).is_file());
        let (about, folder) = (whole.map_or_else(|| self.fill(&entry, copy), Ok)?, self.path(&entry));
        let program = folder.join(&about.program).display().to_string();
        Ok(KeptCopy { program, search_paths: about.search_paths(&folder), stamps })
    }

    /// Its own libraries are llama.cpp's, and any under the folder `own`. The copy is checked by running it.
    pub(super) fn bundle(&self, program: &Program, own: &Path, tree: &Path) -> Result<About> {
        let mut needed = libraries::of(program.path.as_ref(), &program.env);
        let linked = Vec::from_iter(needed.keys().cloned());
        // Back ends that it opens by itself.
        let found = stamps::of_program(&program.path, &program.env).into_keys().map(PathBuf::from);
        for path in found.filter(|path| files::name_of(path).starts_with("libggml-")) {
            let name = files::name_of(&path);
            if !linked.iter().any(|soname| soname.starts_with(&name)) {
                libraries::of(&path, &program.env)
                    .into_iter()
                    .for_each(|(name, path)| _ = needed.entry(name).or_insert(path));
                needed.entry(name).or_insert(path);
            }
        }
        let is_own = |(name, path): &(String, PathBuf)| {
            stamps::is_own_library(name) || path.canonicalize().is_ok_and(|real| real.starts_with(own))
        };
        let (mut copied, others): (BTreeMap<_, _>, BTreeMap<_, _>) = needed.into_iter().partition(is_own);
        let folders = others.values().filter_map(|path| path.parent()?.canonicalize().ok());
        let folders = folders.filter(|folder| !SYSTEM_FOLDERS.iter().any(|system| folder.starts_with(system)));
        let mut about = About {
            program: files::name_of(program.path.as_ref()),
            library_folders: folders.map(|folder| folder.display().to_string()).unique().collect(),
            ..About::default()
        };
        copied.insert(about.program.clone(), program.path.clone().into());
        self.ensure_room("a copy", copied.values().filter_map(|path| Some(path.metadata().ok()?.len())).sum())?;
        for (name, original) in &copied {
            copy(original, &tree.join(name)).with_context(|| format!("cannot copy {}", original.display()))?;
        }

        let in_tree = |about: &About| {
            let mut env = program.env.clone();
            about.search_paths(tree).iter().for_each(|(name, value)| put_first(&mut env, name, value));
            Program::at(&tree.join(&about.program), env)
        };
        // A path that was linked into it as `DT_RPATH` comes before any variable's.
        let stray = |about: &About| {
            let loaded = libraries::of(&tree.join(&about.program), &in_tree(about).env);
            let is_in_tree =
                |path: &Path| path.parent().and_then(|it| it.canonicalize().ok()) == tree.canonicalize().ok();
            loaded.into_iter().find(|(name, path)| stamps::is_own_library(name) && !is_in_tree(path))
        };
        if stray(&about).is_some() {
            about.preloaded = linked.into_iter().filter(|name| copied.contains_key(name)).collect();
        }
        stray(&about).map_or(Ok(()), |(_, path)| Err(anyhow!("the copy still loads {}", path.display())))?;
        in_tree(&about).flags().context("the copy does not run")?;
        Ok(about)
    }
}

/// With its mode and, where we may, its owner, so that the same accounts can read it.
fn copy(original: &Path, to: &Path) -> std::io::Result<()> {
    let found = original.metadata()?;
    fs::copy(original, to)?;
    let _ = std::os::unix::fs::chown(to, Some(found.uid()), Some(found.gid()));
    Ok(())
}

impl About {
    fn search_paths(&self, folder: &Path) -> BTreeMap<String, String> {
        let folders = [folder.display().to_string()].iter().chain(&self.library_folders).join(":");
        let preloaded = self.preloaded.iter().map(|name| folder.join(name).display().to_string()).join(":");
        let paths = [(LIBRARY_PATH.to_owned(), folders), ("LD_PRELOAD".into(), preloaded)];
        paths.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }
}

/// Puts something at the head of a variable that is a list.
pub fn put_first(env: &mut BTreeMap<String, String>, name: &str, first: &str) {
    let rest = env.remove(name).filter(|rest| !rest.is_empty());
    env.insert(name.into(), [first].into_iter().chain(rest.as_deref()).join(":"));
}
