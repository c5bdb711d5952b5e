//! What people call a setting in an env file.

use super::{is_among, is_known};
use crate::llama::{Key, Kind, argv, parse_bool};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NameMeaning {
    /// With whether it is the positive form.
    Setting(Key, bool),
    Program,
    ModelFolder,
    Arguments,
    Cards,
}

/// Starts of names that add nothing, longer ones first.
const PREFIXES: &str =
    "llama-arg- llama-server- llama-cpp- llamacpp- llama- llm- server- srv- default- sampling- enable- use- with-";

/// Beside each setting's own flags. Among these are llama-server's irregular `LLAMA_ARG_*` names.
const SYNONYMS: &[(Key, &str)] = &[
    (
        Key::Model,
        "model-file model-path model-filename model-gguf gguf gguf-file gguf-path gguf-model weights main-model",
    ),
    (Key::Alias, "model-alias model-name model-id name served-model-name"),
    (
        Key::Bind,
        "bind bind-addr bind-address bind-host bind-ip listen listen-addr listen-address listen-host listen-ip addr address ip api-host http-host",
    ),
    (Key::Port, "listen-port bind-port http-port api-port"),
    (
        Key::CtxSize,
        "ctx n-ctx num-ctx ctx-len ctx-length context context-size context-len context-length context-window max-context max-ctx window",
    ),
    (Key::Parallel, "n-parallel num-parallel parallel-slots parallel-requests n-slots num-slots"),
    (Key::NGpuLayers, "num-gpu-layers ngpu-layers"),
    (Key::BatchSize, "batch n-batch"),
    (Key::UbatchSize, "ubatch n-ubatch u-batch u-batch-size micro-batch micro-batch-size"),
    (Key::Threads, "n-threads num-threads cpu-threads"),
    (Key::ThreadsBatch, "n-threads-batch batch-threads"),
    (Key::ThreadsHttp, "http-threads"),
    (Key::FlashAttn, "flash-attention flash"),
    (Key::CacheTypeK, "cache-k k-cache k-cache-type kv-type-k kv-cache-type-k kv-cache-k kv-k type-k"),
    (Key::CacheTypeV, "cache-v v-cache v-cache-type kv-type-v kv-cache-type-v kv-cache-v kv-v type-v"),
    (Key::KvUnified, "kv-split"),
    (Key::CheckpointMinStep, "checkpoint-min-spacing-nt"),
    (Key::NCpuMoe, "cpu-moe-layers"),
    (Key::OverrideTensor, "override-tensors tensor-override"),
    (Key::Device, "devices"),
    (Key::Mmproj, "mmproj-file mmproj-path mmproj-model projector"),
    (Key::Lora, "lora-file lora-path"),
    (Key::ChatTemplateFile, "template-file chat-template-path"),
    (Key::NPredict, "max-tokens"),
    (Key::RepeatPenalty, "repetition-penalty rep-penalty"),
    (Key::RopeScaling, "rope-scaling-type"),
    (Key::ReasoningFormat, "think"),
    (Key::ReasoningBudget, "think-budget thinking-budget"),
    (Key::ReasoningBudgetMessage, "think-budget-message"),
    (Key::Metrics, "endpoint-metrics"),
    (Key::Props, "endpoint-props"),
    (Key::Slots, "endpoint-slots"),
    (Key::DraftModel, "draft-model-file draft-model-path draft-file draft-gguf"),
    (Key::DraftHfRepo, "hfd-repo"),
    (Key::ApiKey, "api-keys apikey key api-token auth-token"),
    (Key::ApiKeyFile, "key-file api-keys-file"),
    (Key::HfRepo, "hf-model"),
    (Key::HfToken, "hugging-face-hub-token huggingface-token"),
];

const OTHERS: [(NameMeaning, &str); 4] = [
    (NameMeaning::Program, "bin binary bin-path exe exec executable server llama-server"),
    (NameMeaning::ModelFolder, "model-dir models-dir models models-path model-root model-folder gguf-dir"),
    (
        NameMeaning::Arguments,
        "args extra-args additional-args opts extra-opts options extra-options flags extra-flags params extra-params extra",
    ),
    (NameMeaning::Cards, "gpu gpus gpu-id gpu-ids gpu-index gpu-device gpu-devices cuda-device cuda-devices"),
];

/// One name for the types of both caches.
const BOTH_CACHES: &str = "cache-type kv-type kv-cache-type kv-cache kv-quant cache-type-kv";

/// Everything that a variable sets. Its value settles a name that has two uses.
pub fn meanings(name: &str, value: &str) -> Vec<NameMeaning> {
    let name = name.to_ascii_lowercase().replace(['_', '.'], "-");
    let shorter = |name: &&str| PREFIXES.split(' ').find_map(|prefix| name.strip_prefix(prefix)).map(str::len);
    let forms = std::iter::successors(Some(name.as_str()), |form| Some(&name[name.len() - shorter(form)?..]));
    let read = |form: &str| {
        if is_among(form, BOTH_CACHES) {
            return Some([Key::CacheTypeK, Key::CacheTypeV].map(|key| NameMeaning::Setting(key, true)).into());
        }
        let other = OTHERS.iter().find(|(_, names)| is_among(form, names)).map(|(meaning, _)| *meaning);
        let of_setting = || setting(form).and_then(|(key, is_positive)| settle(form, key, is_positive, value));
        Some(vec![other.or_else(of_setting)?])
    };
    forms.take(4).find_map(read).unwrap_or_default()
}

/// The setting that a flag without its dashes, or one of llama-server's own variables, belongs to.
pub fn of_server(name: &str) -> Option<(Key, bool)> {
    let by_flag = argv::lookup(&format!("--{}", name.replace('_', "-"))).or_else(|| argv::lookup(&format!("-{name}")));
    let name = name.to_ascii_lowercase().replace('_', "-");
    by_flag.or_else(|| setting(name.trim_start_matches("llama-").trim_start_matches("arg-")))
}

fn setting(name: &str) -> Option<(Key, bool)> {
    let negated = || {
        let (key, is_positive) = plain(name.strip_prefix("no-").or(name.strip_prefix("disable-"))?)?;
        (key.setting().kind == Kind::Switch || key == Key::FlashAttn).then_some((key, !is_positive))
    };
    let of_draft = || {
        let rest = ["spec-draft-", "draft-", "speculative-", "spec-"].iter().find_map(|start| name.strip_prefix(start));
        let rest = rest.or(name.strip_suffix("-draft"))?;
        let own = plain(rest).map_or(rest.replace('-', "_"), |(key, _)| key.name().into());
        Some((Key::named(&format!("speculative.{own}"))?, true))
    };
    plain(name).or_else(negated).or_else(of_draft)
}

fn plain(name: &str) -> Option<(Key, bool)> {
    let synonym = || SYNONYMS.iter().find(|(_, names)| is_among(name, names)).map(|(key, _)| (*key, true));
    let flag = |dashes: &str| argv::lookup(&format!("{dashes}{name}"));
    flag("--").or_else(synonym).or_else(|| flag("-")).or_else(|| flag("--spec-").filter(|_| name.starts_with("ngram")))
}

pub fn is_gguf(value: &str) -> bool {
    value.to_ascii_lowercase().ends_with(".gguf")
}

fn settle(name: &str, key: Key, is_positive: bool, value: &str) -> Option<NameMeaning> {
    let is_repository = value.matches('/').count() == 1 && value.starts_with(char::is_alphanumeric);
    let key = match key {
        Key::Alias if is_gguf(value) && !name.contains("alias") => Key::Model,
        Key::Model if !is_gguf(value) && is_repository && !value.starts_with("hf:") => Key::HfRepo,
        Key::Model if !is_gguf(value) && is_known(value) && name.ends_with("path") => {
            return Some(NameMeaning::ModelFolder);
        }
        Key::DraftNMax if is_gguf(value) => Key::DraftModel,
        Key::Slots if value.parse().is_ok_and(|count: u32| count > 1) => Key::Parallel,
        Key::CpuMoe if value.parse().is_ok_and(|count: u32| count > 1) => Key::NCpuMoe,
        Key::ChatTemplate if value.ends_with(".jinja") => Key::ChatTemplateFile,
        // To the system, `TEMP` is a folder. To a launch script, these are as likely its own.
        Key::Temperature if value.starts_with(['/', '~']) => return None,
        Key::LogVerbosity | Key::Tools if key.setting().kind.parse(value).is_err() || parse_bool(value).is_some() => {
            return None;
        }
        key => key,
    };
    Some(NameMeaning::Setting(key, is_positive))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_names_are_known() {
        for (name, value, key) in [
            ("LLAMA_SERVER_PORT", "1", Key::Port),
            ("n_ctx", "1", Key::CtxSize),
            ("NGRAM_MOD_N_MIN", "1", Key::NgramModNMin),
            ("DRAFT_NGL", "1", Key::DraftNGpuLayers),
            ("MODEL_NAME", "a.gguf", Key::Model),
            ("MODEL_NAME", "a", Key::Alias),
            ("MODEL", "o/r:Q4_0", Key::HfRepo),
            ("TEMP", "0.7", Key::Temperature),
            ("SLOTS", "4", Key::Parallel),
            ("ENABLE_METRICS", "1", Key::Metrics),
        ] {
            assert_eq!(meanings(name, value), [NameMeaning::Setting(key, true)], "{name}");
        }
        assert_eq!(meanings("DISABLE_MMAP", "1"), [NameMeaning::Setting(Key::Mmap, false)]);
        assert_eq!(meanings("TEMP", "/tmp"), []);
    }
}
