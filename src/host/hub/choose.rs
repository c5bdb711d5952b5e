//! Picks a repository's file as llama-server's `-hf` does: `find_best_model` and `find_best_sibling` in
//! `common/download.cpp`.

use std::cmp::Reverse;

use anyhow::{Result, anyhow, bail};

use crate::base::text::closest;
use crate::llama::remote::{Choice, Companion};

/// What is taken when no quantization is named, before the first model of any kind.
const USUAL: [&str; 2] = ["Q4_K_M", "Q8_0"];
const CHOICES_SHOWN: usize = 40;

/// `paths` are a repository's GGUF files. The error lists the choices.
pub fn file<'a>(paths: &[&'a str], choice: &Choice) -> Result<&'a str> {
    if paths.is_empty() {
        bail!("the repository has no GGUF file; look for a conversion of it, whose name usually ends in -GGUF");
    }
    let firsts = || paths.iter().copied().filter(|path| is_first_shard(path));
    let no = |what: String, wanted: &str, choices: Vec<&str>| {
        anyhow!("the repository has no {what}; {}", offer(wanted, choices))
    };
    match choice {
        Choice::Path(wanted) => {
            let found = paths.iter().copied().find(|path| path == wanted);
            found.ok_or_else(|| no(format!("file `{wanted}`"), wanted, firsts().collect()))
        }
        Choice::Model(quant) => model(paths, quant.as_deref()).ok_or_else(|| {
            let tags: Vec<&str> = firsts().filter(|path| is_model(path)).map(|path| tag_for(paths, path)).collect();
            match quant {
                Some(quant) if !tags.is_empty() => no(format!("`{quant}`"), quant, tags),
                _ => no("file that is a whole model".into(), "", firsts().collect()),
            }
        }),
        Choice::Companion(kind, quant) => {
            let model = model(paths, quant.as_deref()).unwrap_or_default();
            companion(paths, model, *kind, quant.as_deref())
                .ok_or_else(|| no(format!("`{}` file for this model", kind.name()), "", firsts().collect()))
        }
    }
}

fn offer(wanted: &str, choices: Vec<&str>) -> String {
    let near = closest(wanted, choices.iter().copied()).map(|near| format!("did you mean `{near}`? "));
    let more = if choices.len() > CHOICES_SHOWN { ", ..." } else { "" };
    let (lead, shown) = (near.map_or("it has".into(), |near| near + "It has"), choices.len().min(CHOICES_SHOWN));
    format!("{lead} {}{more}", choices[..shown].join(", "))
}

fn model<'a>(paths: &[&'a str], quant: Option<&str>) -> Option<&'a str> {
    let models = || paths.iter().copied().filter(|path| is_model(path) && is_first_shard(path));
    let with = |quant: &str| models().find(|path| has_token(path, quant));
    quant.map_or_else(|| USUAL.into_iter().find_map(with).or_else(|| models().next()), with)
}

/// Of the files of a kind in the model's folder or above it: the nearest, then the one with the tag, then the closest in bits.
pub fn companion<'a>(paths: &[&'a str], model: &str, kind: Companion, quant: Option<&str>) -> Option<&'a str> {
    let wanted_bits = bits(quant.unwrap_or(last_word(model)));
    let exact = quant.map(|quant| format!("-{}.", quant.to_uppercase()));
    let beside = |path: &&str| path.contains(kind.keyword()) && folder(model).starts_with(folder(path));
    paths.iter().copied().filter(beside).min_by_key(|path| {
        let is_exact = exact.as_ref().is_some_and(|exact| path.to_uppercase().contains(exact));
        (Reverse(folder(path).len()), !is_exact, bits(last_word(path)).abs_diff(wanted_bits))
    })
}

/// With its last slash.
fn folder(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}

/// Whether a file's name is not that of a companion, or of the statistics that quantizing uses.
pub fn is_model(path: &str) -> bool {
    let name = &path[folder(path).len()..];
    !name.contains("imatrix") && !Companion::ALL.iter().any(|kind| name.contains(kind.keyword()))
}

/// Whole words only, so that `F16` is not found in `BF16`.
fn has_token(path: &str, token: &str) -> bool {
    let (path, token) = (path.to_uppercase(), token.to_uppercase());
    let starts = path.match_indices(['-', '.', '/']).map(|(at, _)| at + 1);
    starts.chain([0]).any(|start| path[start..].strip_prefix(&token).is_some_and(|rest| rest.starts_with(['.', '-'])))
}

/// The path without its ending or its shard's number, and that number.
fn stem(path: &str) -> (&str, Option<&str>) {
    let stem = path.strip_suffix(".gguf").unwrap_or(path);
    let is_number = |digits: &str| digits.len() == 5 && digits.bytes().all(|byte| byte.is_ascii_digit());
    match stem.rsplitn(4, '-').collect::<Vec<_>>()[..] {
        [count, "of", number, start] if is_number(count) && is_number(number) => (start, Some(number)),
        _ => (stem, None),
    }
}

pub fn is_first_shard(path: &str) -> bool {
    stem(path).1.is_none_or(|number| number == "00001")
}

fn last_word(path: &str) -> &str {
    stem(path).0.rsplit(['-', '.', '/']).next().unwrap_or_default()
}

/// The shortest end of a model's name that chooses it, or else its path.
pub fn tag_for<'a>(paths: &[&str], path: &'a str) -> &'a str {
    let name = &stem(path).0[folder(path).len()..];
    let mut ends = name.rmatch_indices(['-', '.']).map(|(at, _)| &name[at + 1..]).chain([name]);
    ends.find(|tag| model(paths, Some(tag)) == Some(path)).unwrap_or(path)
}

/// 4 for `Q4_K_M`, and 16 for `BF16`.
fn bits(tag: &str) -> u64 {
    let mut numbers = tag.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    numbers.next().and_then(|digits| digits.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILES: [&str; 11] = [
        "BF16/m-BF16-00001-of-00002.gguf",
        "BF16/m-BF16-00002-of-00002.gguf",
        "BF16/mmproj-F32.gguf",
        "imatrix-Q4_K_M.gguf",
        "m-Q4_K_M.gguf",
        "m-Q8_0.gguf",
        "m-UD-Q8_0.gguf",
        "m.f16.gguf",
        "mmproj-F16.gguf",
        "mmproj-Q8_0.gguf",
        "mtp-m-Q8_0.gguf",
    ];

    fn chosen(paths: &[&str], choice: Choice) -> String {
        file(paths, &choice).map_or_else(|error| error.to_string(), str::to_owned)
    }

    #[test]
    fn a_tag_is_a_whole_word_of_a_model_in_any_case() {
        let model = |quant: &str| chosen(&FILES, Choice::Model(Some(quant.into())));
        assert_eq!(model("F16"), "m.f16.gguf");
        assert_eq!(model("bf16"), "BF16/m-BF16-00001-of-00002.gguf");
        assert_eq!(model("UD-Q8_0"), "m-UD-Q8_0.gguf");
        assert_eq!(
            model("Q4_K_S"),
            "the repository has no `Q4_K_S`; did you mean `Q4_K_M`? It has BF16, Q4_K_M, Q8_0, UD-Q8_0, f16"
        );
    }

    #[test]
    fn with_no_tag_the_usual_quantizations_come_first() {
        assert_eq!(chosen(&FILES, Choice::Model(None)), "m-Q4_K_M.gguf");
        assert_eq!(chosen(&["a-F16.gguf", "a-Q8_0.gguf"], Choice::Model(None)), "a-Q8_0.gguf");
        assert_eq!(chosen(&["mmproj.gguf", "z.gguf"], Choice::Model(None)), "z.gguf");
        assert!(chosen(&["mmproj.gguf"], Choice::Model(None)).ends_with("whole model; it has mmproj.gguf"));
    }

    #[test]
    fn a_companion_is_the_nearest_and_then_the_closest_in_bits() {
        let projector =
            |quant: Option<&str>| chosen(&FILES, Choice::Companion(Companion::Mmproj, quant.map(Into::into)));
        assert_eq!(projector(None), "mmproj-Q8_0.gguf");
        assert_eq!(projector(Some("F16")), "mmproj-F16.gguf");
        assert_eq!(projector(Some("BF16")), "BF16/mmproj-F32.gguf");
        assert_eq!(chosen(&FILES, Choice::Companion(Companion::Mtp, None)), "mtp-m-Q8_0.gguf");
    }
}
