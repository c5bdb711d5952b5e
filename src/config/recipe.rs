//! How fleet gets a build that is not on its host already.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::runtime::require;
use super::{Fault, Field, Item, Problem, Shape, is_host_path};
use crate::llama::{Remote, is_remote};

/// As `fleet.yaml` declares it. The lock and generations hold it, so it is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recipe {
    Release(String),
    Url(String),
    Source(SourceRecipe),
    Image {
        name: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        engine: Option<Engine>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceRecipe {
    pub git: String,
    pub rev: String,
    /// Paths in the fleet's folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cmake: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Podman,
    Docker,
}

impl Engine {
    const NAMES: &[&str] = &["podman", "docker"];

    /// Also the name of its program.
    pub fn name(self) -> &'static str {
        Engine::NAMES[self as usize]
    }

    pub fn named(name: &str) -> Option<Engine> {
        [Engine::Podman, Engine::Docker].into_iter().find(|engine| engine.name() == name)
    }
}

impl Recipe {
    pub(super) fn read(runtime: &Item, problems: &mut Vec<Problem>) -> Option<Recipe> {
        let engine = runtime.text("engine").and_then(Engine::named);
        let source = runtime.get("source").and_then(|source| SourceRecipe::read(source, problems));
        (source.map(Recipe::Source))
            .or(runtime.string("release").map(Recipe::Release))
            .or(runtime.string("url").map(Recipe::Url))
            .or(runtime.string("image").map(|name| Recipe::Image { name, engine }))
    }

    pub fn patches(&self) -> &[String] {
        if let Recipe::Source(source) = self { &source.patches } else { &[] }
    }

    /// Whether the two name the same thing upstream, whatever they then do with it.
    pub fn has_origin_of(&self, other: &Recipe) -> bool {
        match (self, other) {
            (Recipe::Source(one), Recipe::Source(other)) => (&one.git, &one.rev) == (&other.git, &other.rev),
            (Recipe::Image { name, .. }, Recipe::Image { name: other, .. }) => name == other,
            _ => self == other,
        }
    }
}

impl SourceRecipe {
    fn read(item: &Item, problems: &mut Vec<Problem>) -> Option<SourceRecipe> {
        require(item, "`source`", &[("git", "https://github.com/ggml-org/llama.cpp"), ("rev", "b10630")], problems);
        let mut cmake = BTreeMap::new();
        for (name, value) in item.entries("cmake") {
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                let message = format!("`{name}` cannot be the name of a CMake option");
                let help = "write it without `-D`, as in `GGML_CUDA_FA_QUANTS: all`";
                problems.push(Problem::new(Fault::InvalidValue, &value.key_span, message, help));
            }
            cmake.extend(value.as_text().map(|value| (name.to_owned(), value.to_owned())));
        }
        Some(SourceRecipe {
            git: item.string("git")?,
            rev: item.string("rev")?,
            patches: item.strings("patches"),
            cmake,
        })
    }
}

pub fn recipe_fields() -> Vec<Field> {
    let source = vec![
        Field::new("git", Shape::Checked(check_repository), "The repository, as its host can reach it."),
        Field::new("rev", Shape::Checked(check_revision), "A tag, a branch, `pull/N/head` or a whole commit."),
        Field::new(
            "patches",
            Shape::one_or_more(Shape::Checked(check_patch)),
            "Files in the fleet's folder, applied in order.",
        ),
        Field::new("cmake", Shape::map(Shape::TEXT), "CMake options, over those that fleet fills in."),
    ];
    vec![
        Field::new(
            "release",
            Shape::Checked(check_revision),
            "One of llama.cpp's releases, such as `b10630` or `latest`.",
        ),
        Field::new("url", Shape::Checked(check_archive), "A `.tar.gz` or `.zip` that holds a build."),
        Field::new("source", Shape::Record(source), "A commit to build on the host."),
        Field::new("image", Shape::Checked(check_image), "A container image."),
        Field::new("engine", Shape::choice(Engine::NAMES), "What runs the image. Default: what the host has."),
    ]
}

/// Each of these becomes an argument of git's or an engine's, which a leading dash would make an option.
fn is_word_of(text: &str, marks: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

fn check_revision(text: &str) -> Result<(), &'static str> {
    let is_valid = is_word_of(text, "._-+/") && !text.contains("..");
    is_valid.then_some(()).ok_or("a name such as b10630")
}

fn check_image(text: &str) -> Result<(), &'static str> {
    is_word_of(text, "._-/:@").then_some(()).ok_or("an image such as ghcr.io/ggml-org/llama.cpp:server-cuda")
}

fn check_repository(text: &str) -> Result<(), &'static str> {
    let authority = text.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    if text.starts_with("http") && authority.is_some_and(|authority| authority.contains('@')) {
        return Err("an address with no user name or password, since the lock keeps it");
    }
    let is_valid = text.starts_with('/') || (is_word_of(text, "._-+/:@~%[]") && text.contains(':'));
    (is_valid && !text.contains(char::is_control)).then_some(()).ok_or("a repository's URL, or its absolute path")
}

fn check_archive(text: &str) -> Result<(), &'static str> {
    let is_valid = is_remote(text) && Remote::parse(text).is_ok_and(|remote| matches!(remote, Remote::Url { .. }));
    is_valid.then_some(()).ok_or("the URL of an archive, with no password, and perhaps `#sha256=` and its checksum")
}

fn check_patch(text: &str) -> Result<(), &'static str> {
    let is_valid = !text.trim().is_empty() && !is_host_path(text) && !is_remote(text);
    is_valid.then_some(()).ok_or("a file in the fleet's folder, such as patches/fix.patch")
}
