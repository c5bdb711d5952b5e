//! Which of a release's archives a machine needs. Their names drift, so they are matched and never composed.

use itertools::Itertools;

use super::Backend;

pub const REPOSITORY: &str = "ggml-org/llama.cpp";
/// A numbered version has no binaries, only this file, which names the build that has them.
pub const BUILD_POINTER: &str = "nightly-tag.txt";

/// CUDA 13 has no code for earlier cards.
const OLDEST_CARD_OF_CUDA_13: u32 = 75;

/// Major and minor.
pub type Version = (u32, u32);

pub struct Platform<'a> {
    /// As `uname -m` says it.
    pub processor: &'a str,
    pub backend: Backend,
    /// The newest CUDA that its driver runs.
    pub cuda: Option<Version>,
    /// The lowest compute capability among its cards.
    pub oldest_card: Option<u32>,
}

/// The build's archive, and then any that holds its libraries. An error is a sentence about the release.
pub fn choose<'a>(names: &[&'a str], platform: &Platform) -> Result<Vec<&'a str>, String> {
    let processor = match platform.processor {
        "x86_64" => "x64",
        "aarch64" => "arm64",
        other => other,
    };
    let suiting = |name: &&'a str| {
        let words = variant(name)?.strip_suffix(processor)?.trim_end_matches('-');
        let (backend, version) = words.split_once('-').unwrap_or((words, "0"));
        let wanted = if platform.backend == Backend::Cpu { "" } else { platform.backend.name() };
        (backend == wanted).then_some((parse_version(version)?, *name))
    };
    let builds: Vec<(Version, &str)> = names.iter().filter_map(suiting).sorted().collect();
    let Some(&(_, newest)) = builds.last() else {
        let published = names.iter().filter_map(|name| variant(name)).join(", ");
        let published = if published.is_empty() { "none for Linux" } else { &published };
        let backend = platform.backend.name();
        return Err(format!(
            "it has no archive for {backend} on {processor} (it has {published}); build it with `source`"
        ));
    };
    if platform.backend != Backend::Cuda {
        return Ok(vec![newest]);
    }
    let build = for_driver(&builds, platform)?;
    let libraries = names.iter().copied().find(|name| name.strip_prefix("cudart-") == Some(build));
    Ok([build].into_iter().chain(libraries).collect())
}

/// `cuda-12.8-x64` of `llama-b1-bin-ubuntu-cuda-12.8-x64.tar.gz`.
fn variant(name: &str) -> Option<&str> {
    let stem = name.strip_suffix(".tar.gz").or(name.strip_suffix(".zip"))?;
    Some(stem.strip_prefix("llama-")?.split_once("-bin-ubuntu-")?.1)
}

fn parse_version(text: &str) -> Option<Version> {
    let mut parts = text.split('.').map(str::parse);
    Some((parts.next()?.ok()?, parts.next().unwrap_or(Ok(0)).ok()?))
}

/// A driver also runs later toolkits of its own major version, though not their PTX, so those come second.
fn for_driver<'a>(builds: &[(Version, &'a str)], platform: &Platform) -> Result<&'a str, String> {
    let driver =
        platform.cuda.ok_or("its archive depends on the NVIDIA driver, which does not answer; run `fleet doctor`")?;
    let has_old_card = platform.oldest_card.is_some_and(|capability| capability < OLDEST_CARD_OF_CUDA_13);
    let usable = builds.iter().filter(|((major, _), _)| *major <= driver.0 && (*major < 13 || !has_old_card));
    let chosen = usable.clone().rfind(|(version, _)| *version <= driver).or(usable.clone().next());
    chosen.map(|(_, name)| *name).ok_or_else(|| {
        let versions = builds.iter().map(|((major, minor), _)| format!("{major}.{minor}")).join(" and ");
        let cause = match has_old_card && driver.0 >= 13 {
            true => "CUDA 13 has dropped a card of this host; build it".into(),
            false => format!("the driver runs up to {}.{}; upgrade the driver, or build it", driver.0, driver.1),
        };
        format!("its archives are for CUDA {versions}, and {cause} with `source`")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(processor: &str, backend: Backend, cuda: Option<Version>, oldest_card: u32) -> Result<String, String> {
        let variants = "x64 arm64 s390x vulkan-x64 vulkan-arm64 cuda-12.8-x64 cuda-13.5-x64 cuda-13.5-arm64 rocm-7.14-x64 \
            rocm-10.0-x64 sycl-fp16-x64 openvino-2026-x64";
        let builds = variants.split(' ').map(|variant| format!("llama-b1-bin-ubuntu-{variant}.tar.gz"));
        let mut names: Vec<String> = builds.flat_map(|name| [format!("cudart-{name}"), name]).collect();
        names.push("llama-b1-bin-win-cpu-x64.zip".into());
        let platform = Platform { processor, backend, cuda, oldest_card: Some(oldest_card) };
        let found = choose(&Vec::from_iter(names.iter().map(String::as_str)), &platform)?;
        Ok(found.join(" ").replace("llama-b1-bin-ubuntu-", "").replace(".tar.gz", ""))
    }

    #[test]
    fn the_processor_and_the_back_end_choose_the_archive() {
        assert_eq!(chosen("x86_64", Backend::Cpu, None, 0).unwrap(), "x64");
        assert_eq!(chosen("aarch64", Backend::Vulkan, None, 0).unwrap(), "vulkan-arm64");
        assert_eq!(chosen("x86_64", Backend::Rocm, None, 0).unwrap(), "rocm-10.0-x64");
        assert!(chosen("aarch64", Backend::Rocm, None, 0).unwrap_err().contains("no archive for rocm on arm64"));
    }

    #[test]
    fn cuda_follows_the_driver_and_the_oldest_card_and_brings_its_libraries() {
        let cuda = |driver, card| chosen("x86_64", Backend::Cuda, driver, card);
        assert_eq!(cuda(Some((13, 5)), 86).unwrap(), "cuda-13.5-x64 cudart-cuda-13.5-x64");
        for (driver, card) in [((13, 0), 86), ((12, 4), 86), ((13, 5), 61)] {
            assert_eq!(cuda(Some(driver), card).unwrap(), "cuda-12.8-x64 cudart-cuda-12.8-x64");
        }
        assert!(cuda(Some((11, 8)), 86).unwrap_err().contains("upgrade the driver"));
        assert!(cuda(None, 86).unwrap_err().contains("does not answer"));
    }
}
