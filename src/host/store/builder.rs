//! The detached process that builds from source. The agent only follows its log, so a lost link stops nothing.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use super::{About, Store, compile};
use crate::base::{GIB, files};
use crate::config::facts::{BuildContent, BuildPin};
use crate::config::{Recipe, SourceRecipe};
use crate::deploy::{Transfer, build_entry, work_entry};
use crate::host::hub::Watcher;
use crate::host::probe::runtime::Program;

const POLL: Duration = Duration::from_millis(200);
const JOB: &str = "job.json";
const LOG: &str = "build.log";
/// It is there while files may be half written, which a compiler would later take for whole ones.
const UNFINISHED: &str = "unfinished";
const FAILED: &str = "\nfleet: the build failed: ";
/// For llama.cpp's source and the objects of one back end.
const DISK_FOR_A_BUILD: u64 = 2 * GIB;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub store: Store,
    pub pin: BuildPin,
    pub patches: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub spare_ram: u64,
}

impl Job {
    fn parts(&self) -> Result<(&SourceRecipe, &str, &BTreeMap<String, String>)> {
        match (&self.pin.recipe, &self.pin.content) {
            (Recipe::Source(source), BuildContent::Commit { commit, options, .. }) => Ok((source, commit, options)),
            _ => bail!("it is not a build from source"),
        }
    }

    fn jobs(&self) -> Result<u64> {
        compile::jobs(self.pin.backend, self.spare_ram, std::thread::available_parallelism()?.get() as u64)
    }
}

/// Starts a build, or follows the same one if it is under way, and returns once the store has it.
pub fn see_through(job: &Job, watch: Watcher) -> Result<()> {
    let (source, ..) = job.parts()?;
    let missing = compile::missing_tools(source, job.pin.backend, &job.env);
    ensure!(
        missing.is_empty(),
        "building needs {}; install that, or put it on the runtime's `PATH`",
        missing.join(", ")
    );
    let work = job.store.path(&work_entry(source, job.pin.backend));
    let is_at_our_job =
        || files::read_json::<Job>(&work.join(JOB)).is_ok_and(|it| it.is_some_and(|it| it.pin == job.pin));
    let (mut has_begun, mut shown) = (false, None);
    loop {
        let lock = files::create_folder(&work).and_then(|()| open_lock(&work));
        let lock = lock.with_context(|| format!("cannot write {}", work.display()))?;
        let now = match lock.try_lock() {
            Ok(()) if job.store.build(&job.pin.content).is_some() => return Ok(()),
            Ok(()) if has_begun => bail!("{}", failure(&work.join(LOG))),
            Ok(()) => start(job, &work, lock).map(|()| None)?,
            Err(_) if !is_at_our_job() => {
                Some(Transfer::Delayed("waiting for another build of this repository".into()))
            }
            Err(_) => read_log(&work.join(LOG))
                .lines()
                .rev()
                .find_map(compile::percent_in)
                .map(|percent| Transfer::Compiling { percent }),
        };
        if !has_begun && is_at_our_job() {
            has_begun = true;
            watch(Transfer::Delayed(format!(
                "building {}; its log is {}",
                job.pin.in_short(),
                work.join(LOG).display()
            )))?;
        }
        if let Some(now) = now.filter(|now| shown.replace(now.clone()).as_ref() != Some(now)) {
            watch(now)?;
        }
        std::thread::sleep(POLL);
    }
}

/// The builder and its compilers hold it as their input, which is empty, and lose it only by ending.
fn open_lock(work: &Path) -> std::io::Result<File> {
    File::options().read(true).append(true).create(true).open(work.join("lock"))
}

fn start(job: &Job, work: &Path, lock: File) -> Result<()> {
    job.jobs()?;
    job.store.ensure_room("a build", DISK_FOR_A_BUILD)?;
    files::write(&work.join(JOB), &serde_json::to_vec(job)?, files::PRIVATE)?;
    let log = File::create(work.join(LOG))?;
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("fleet")
        .arg("build-source")
        .arg(work)
        .current_dir(work)
        .stdin(lock)
        .stdout(log.try_clone()?)
        .stderr(log);
    command.spawn().map(drop).context("cannot start the builder")
}

fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&files::read(path).unwrap_or_default()).into_owned()
}

/// The builder's verdict, with the first of the tools' own complaints.
fn failure(path: &Path) -> String {
    let log = read_log(path);
    let (said, cause) = log.rsplit_once(FAILED).unwrap_or((&log, "the build was killed, or its disk is full"));
    let marks = ["error:", "CMake Error", "undefined reference", "No space left", "Killed"];
    let complaints = said.lines().skip_while(|line| !marks.iter().any(|mark| line.contains(mark)));
    let shown = complaints.take(6).map(|line| format!("\n  {line:.300}")).join("");
    format!("{}; its log is {}{shown}", cause.trim(), path.display())
}

/// The builder's side. Its output is the log.
pub fn build_source(work: &Path) -> Result<()> {
    nix::unistd::setsid().context("cannot detach")?;
    // The servers come first, for the processor and for RAM. Neither is worth failing for.
    let _ = rustix::process::nice(19);
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let job: Job = files::read_json(&work.join(JOB))?.context("there is no job")?;
    let built = build(&job, work);
    #[cfg(target_os = "linux")]
    nix::unistd::syncfs(File::open(work)?)?;
    files::remove(&work.join(UNFINISHED))?;
    built.or_else(|error| {
        Ok(std::io::Write::write_all(&mut std::io::stdout(), format!("{FAILED}{error:#}\n").as_bytes())?)
    })
}

fn build(job: &Job, work: &Path) -> Result<()> {
    let ((source, commit, options), env) = (job.parts()?, &job.env);
    let [folder, objects]: [PathBuf; 2] = ["source", "objects"].map(|name| work.join(name));
    if work.join(UNFINISHED).exists() {
        files::remove(&folder).and_then(|()| files::remove(&objects))?;
    }
    files::write_durably(&work.join(UNFINISHED), b"", files::PUBLIC)?;
    Checkout { folder: &folder, source, env }.update(commit, &job.patches)?;
    let program = Program::at(&compile::run(&folder, &objects, options, job.jobs()?, env)?, env.clone());
    let fill = |_: &Path, tree: &Path| {
        std::fs::copy(work.join(LOG), tree.join(LOG))?;
        Ok(About { label: job.pin.in_short(), ..job.store.bundle(&program, &objects.canonicalize()?, tree)? })
    };
    job.store.fill(&build_entry(&job.pin.content), fill).map(drop)
}
