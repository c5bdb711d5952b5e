//! The one table of settings. YAML keys, the schema, argv in both directions and the reference page come from it.

use super::value::FileRole::{Gguf, Input, Output, ScaledGguf, Secret, Shipped};
use super::value::INT_MAX;
use super::value::Kind::{self, *};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A profile key, rendered when it is set.
    Optional,
    /// A profile key that is always rendered, with this default, so that no build's own default matters.
    Pinned(&'static str),
    /// Read from command lines, but not for a profile to set. The setting's `doc` says what to write instead.
    Managed,
    /// An older spelling of part of `load_mode`.
    Legacy,
}

#[derive(Debug)]
pub struct Setting {
    pub key: Key,
    /// The profile key, dotted when it lives in a group.
    pub name: &'static str,
    pub kind: Kind,
    pub role: Role,
    pub doc: &'static str,
    /// Spellings, newest first. Those after `|` turn a switch off.
    spellings: &'static str,
}

impl Setting {
    pub fn flags(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.spellings.split_once('|').map_or(self.spellings, |(on, _)| on).split_whitespace()
    }

    pub fn negative_flags(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.spellings.split_once('|').map_or("", |(_, off)| off).split_whitespace()
    }

    pub fn is_profile_key(&self) -> bool {
        matches!(self.role, Role::Optional | Role::Pinned(_))
    }
}

macro_rules! settings {
    (@role) => { Role::Optional };
    (@role $($role:tt)+) => { Role::$($role)+ };
    ($($key:ident $name:literal $kind:expr, $spellings:literal $([$($role:tt)+])? $doc:literal;)+) => {
        /// Settings are rendered in this order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Key { $($key),+ }

        static TABLE: &[Setting] = &[$(Setting {
            key: Key::$key,
            name: $name,
            kind: $kind,
            role: settings!(@role $($($role)+)?),
            doc: $doc,
            spellings: $spellings,
        }),+];
    };
}

impl Key {
    pub fn setting(self) -> &'static Setting {
        &TABLE[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.setting().name
    }

    pub fn all() -> impl Iterator<Item = Key> {
        TABLE.iter().map(|setting| setting.key)
    }

    pub fn named(name: &str) -> Option<Key> {
        Key::all().find(|key| key.name() == name)
    }
}

const COUNT: Kind = Int(0, INT_MAX);
const POSITIVE: Kind = Int(1, INT_MAX);
const COUNT_OR_UNLIMITED: Kind = Int(-1, INT_MAX);
const FRACTION: Kind = Float(0.0, 1.0);
const FACTOR: Kind = Float(0.0, f64::MAX);
const NUMBER: Kind = Float(f64::MIN, f64::MAX);
const ON_OFF_AUTO: Kind = Choice(&["on", "off", "auto"]);
const SPECULATION: Kind = Choice(super::SpecType::NAMES);

settings! {
    Model "model" File(Gguf), "--model -m" "The GGUF file on the host (the first shard of a split model), `hf:OWNER/REPO:QUANT`, or a URL.";
    Alias "alias" Text, "--alias -a" "The model name that clients use. Default: the profile's name.";
    Bind "bind" Addresses, "--host" [Pinned("127.0.0.1")] "Where to listen. A list needs a build of December 2026, and no gateway in front.";
    Port "port" Int(1, 65535), "--port" [Pinned("8080")] "The TCP port to listen on.";
    ApiKeyFile "api_key_file" File(Secret), "--api-key-file" "A file on the host with one API key a line.";
    ApiPrefix "api_prefix" Text, "--api-prefix" "A path that every route moves under, such as `/llm`.";
    SslKeyFile "ssl_key_file" File(Secret), "--ssl-key-file" "The private key for HTTPS, a PEM file on the host.";
    SslCertFile "ssl_cert_file" File(Input), "--ssl-cert-file" "The certificate for HTTPS, a PEM file on the host.";

    CtxSize "ctx_size" Tokens(0), "--ctx-size -c" "Tokens of context, divided among the slots.";
    Parallel "parallel" Int(1, 256), "--parallel -np" [Pinned("1")] "Slots: the requests that are served at once.";
    KvUnified "kv_unified" Switch, "--kv-unified -kvu | --no-kv-unified -no-kvu" "Let all slots draw on one pool of context.";
    KvUnifiedPerSlot "kv_unified_per_slot" Tokens(1), "--kv-unified-per-slot" "The most context that one slot may take.";
    BatchSize "batch_size" Tokens(1), "--batch-size -b" [Pinned("2048")] "Prompt tokens taken in one step of the server's loop.";
    UbatchSize "ubatch_size" Tokens(0), "--ubatch-size -ub" [Pinned("512")] "Tokens computed at once. More is faster in prefill and takes more memory.";
    FlashAttn "flash_attn" Choice(super::FlashAttn::NAMES), "--flash-attn -fa" [Pinned("on")] "Flash attention. A quantized V cache needs it.";
    CacheTypeK "cache_type_k" CacheType, "--cache-type-k -ctk" "The type of the K cache; f16 unless set.";
    CacheTypeV "cache_type_v" CacheType, "--cache-type-v -ctv" "The type of the V cache; f16 unless set.";
    KvOffload "kv_offload" Switch, "--kv-offload -kvo | --no-kv-offload -nkvo" "False keeps the KV cache and recurrent state in RAM.";
    SwaFull "swa_full" Switch, "--swa-full" "Give sliding-window layers a cache of the full context.";
    CtxCheckpoints "ctx_checkpoints" COUNT, "--ctx-checkpoints -ctxcp --swa-checkpoints" "Snapshots of recurrent or windowed state kept in RAM for each slot.";
    CheckpointMinStep "checkpoint_min_step" Tokens(0), "--checkpoint-min-step -cms" "The fewest tokens between two checkpoints.";
    CacheRam "cache_ram" Mib(-1), "--cache-ram -cram" "RAM for idle prompts: 8192 MiB unless set, 0 for none, -1 for no limit.";
    CachePrompt "cache_prompt" Switch, "--cache-prompt | --no-cache-prompt" "Reuse the common start of a slot's last prompt.";
    CacheReuse "cache_reuse" Tokens(0), "--cache-reuse" "The shortest cached run of tokens worth shifting into place.";
    CacheIdleSlots "cache_idle_slots" Switch, "--cache-idle-slots | --no-cache-idle-slots" "Move idle slots to the prompt cache when new work comes.";
    ContextShift "context_shift" Switch, "--context-shift | --no-context-shift" "Drop old tokens when a slot fills, instead of stopping.";
    Keep "keep" Tokens(-1), "--keep" "Prompt tokens that a context shift keeps; -1 for all.";
    SlotPromptSimilarity "slot_prompt_similarity" FRACTION, "--slot-prompt-similarity -sps" "How alike a prompt must be to return to the same slot.";
    SlotSavePath "slot_save_path" File(Output), "--slot-save-path" "A folder on the host for saved slots.";

    NGpuLayers "n_gpu_layers" Layers, "--n-gpu-layers --gpu-layers -ngl" [Pinned("all")] "Layers on the GPUs, counting the output layer.";
    Device "device" Joined(&Text), "--device -dev" [Managed] "choose cards with `gpus`";
    SplitMode "split_mode" Choice(super::SplitMode::NAMES), "--split-mode -sm" "How a model is spread over several cards; layer unless set. `attn` and `graph` are ik_llama.cpp's.";
    TensorSplit "tensor_split" Joined(&FACTOR), "--tensor-split -ts" "Each card's share of the layers, in the order of `gpus`. Default: by the cards' sizes.";
    MainGpu "main_gpu" Int(0, 15), "--main-gpu -mg" "The position in `gpus` of the one card that `split_mode: none` uses.";
    OverrideTensor "override_tensor" Joined(&Text), "--override-tensor -ot" "Rules of the form `REGEX=BUFFER` that move weights. The first match wins.";
    CpuMoe "cpu_moe" Switch, "--cpu-moe -cmoe" "Keep every expert in RAM.";
    NCpuMoe "n_cpu_moe" Int(0, 4096), "--n-cpu-moe -ncmoe" "Keep the experts of the first N layers in RAM.";
    NCpuFfn "n_cpu_ffn" Int(0, 4096), "--n-cpu-ffn -ncffn" "Keep the dense feed-forward weights of the first N layers in RAM.";
    MoeCacheMib "moe_cache_mib" Mib(0), "--moe-cache-mib" "VRAM that caches experts kept in RAM.";
    OpOffload "op_offload" Switch, "--op-offload | --no-op-offload" "False stops prefill from copying weights in RAM to the first card.";
    Fit "fit" Choice(&["on", "off"]), "--fit -fit" [Managed] "remove it: `--fit` stays off, so that what was checked is what runs";

    LoadMode "load_mode" Choice(&["auto", "none", "mmap", "mlock", "mmap+mlock", "dio"]), "--load-mode -lm" "How weights are read. `none` copies them into RAM instead of mapping the file.";
    Mmap "mmap" Switch, "--mmap | --no-mmap" [Legacy] "write `load_mode: none` to turn mapping off";
    Mlock "mlock" Switch, "--mlock" [Legacy] "write `load_mode: mmap+mlock`";
    DirectIo "direct_io" Switch, "--direct-io -dio | --no-direct-io -ndio" [Legacy] "write `load_mode: dio`";
    LazyMode "lazy_mode" ON_OFF_AUTO, "--lazy-mode -lzm" "Read large per-layer embedding tables on demand.";
    Repack "repack" Switch, "--repack | --no-repack -nr" "Rearrange weights in RAM for the CPU, which makes a private copy.";
    NoHost "no_host" Switch, "--no-host" "Do not keep weights in pinned RAM.";
    Numa "numa" Choice(&["distribute", "isolate", "numactl"]), "--numa" "How threads are placed on NUMA nodes.";
    Warmup "warmup" Switch, "--warmup | --no-warmup" "Run an empty batch after loading.";
    CheckTensors "check_tensors" Switch, "--check-tensors" "Scan the weights for invalid values while loading.";
    OverrideKv "override_kv" Repeated(&Text), "--override-kv" "Metadata to override, each `KEY=TYPE:VALUE`.";
    Shards "shards" Repeated(&File(Gguf)), "--shard --ple" "Further files of the model's tensors on the host, such as its per-layer embeddings on another disk.";
    Lora "lora" Repeated(&File(Gguf)), "--lora" "LoRA adapters on the host.";
    LoraScaled "lora_scaled" Repeated(&File(ScaledGguf)), "--lora-scaled" "LoRA adapters with a strength.";
    SleepIdleSeconds "sleep_idle_seconds" COUNT_OR_UNLIMITED, "--sleep-idle-seconds" "Unload after this long with no request. The memory stays budgeted.";

    Threads "threads" COUNT_OR_UNLIMITED, "--threads -t" "CPU threads for generation.";
    ThreadsBatch "threads_batch" COUNT_OR_UNLIMITED, "--threads-batch -tb" "CPU threads for prefill.";
    ThreadsHttp "threads_http" COUNT_OR_UNLIMITED, "--threads-http" "Threads that answer HTTP requests.";
    CpuMask "cpu_mask" Text, "--cpu-mask -C" "The CPUs to run on, as a hexadecimal mask.";
    CpuRange "cpu_range" Text, "--cpu-range -Cr" "The CPUs to run on, as `LOW-HIGH`.";
    CpuStrict "cpu_strict" Int(0, 1), "--cpu-strict" "1 ties each thread to one CPU.";
    Prio "prio" Int(-1, 3), "--prio" "Scheduling priority, from -1 (low) to 3 (real time).";
    Poll "poll" Int(0, 100), "--poll" "How hard idle threads spin while they wait for work.";
    ContBatching "cont_batching" Switch, "--cont-batching -cb | --no-cont-batching -nocb" "Let new requests join a running batch.";

    RopeScaling "rope_scaling" Choice(&["none", "linear", "yarn"]), "--rope-scaling" "The method that stretches the trained context.";
    RopeScale "rope_scale" FACTOR, "--rope-scale" "How many times the context is stretched.";
    RopeFreqBase "rope_freq_base" FACTOR, "--rope-freq-base" "RoPE's base frequency, in place of the model's.";
    RopeFreqScale "rope_freq_scale" FACTOR, "--rope-freq-scale" "The inverse of `rope_scale`.";
    YarnOrigCtx "yarn_orig_ctx" Tokens(0), "--yarn-orig-ctx" "The context that YaRN stretches from.";
    YarnExtFactor "yarn_ext_factor" NUMBER, "--yarn-ext-factor" "YaRN's mix of extrapolation and interpolation.";
    YarnAttnFactor "yarn_attn_factor" NUMBER, "--yarn-attn-factor" "YaRN's correction of attention magnitude.";
    YarnBetaSlow "yarn_beta_slow" NUMBER, "--yarn-beta-slow" "The slow end of YaRN's ramp.";
    YarnBetaFast "yarn_beta_fast" NUMBER, "--yarn-beta-fast" "The fast end of YaRN's ramp.";

    Mmproj "mmproj" File(Gguf), "--mmproj -mm" "The projector for images or audio: a file on the host, `hf:OWNER/REPO`, or a URL.";
    MmprojOffload "mmproj_offload" Switch, "--mmproj-offload | --no-mmproj-offload" "False keeps the projector in RAM.";
    MmprojDevice "mmproj_device" Text, "--mmproj-device -mmdev" "The projector's device, such as `CUDA1` for the second of `gpus`.";
    ImageMinTokens "image_min_tokens" Tokens(1), "--image-min-tokens" "The fewest tokens that an image becomes.";
    ImageMaxTokens "image_max_tokens" Tokens(1), "--image-max-tokens" "The most tokens that an image becomes.";
    MtmdBatchMaxTokens "mtmd_batch_max_tokens" Tokens(1), "--mtmd-batch-max-tokens" "Image tokens that the projector encodes at once.";

    Embeddings "embeddings" Switch, "--embeddings --embedding" "Serve embeddings instead of completions.";
    Reranking "reranking" Switch, "--reranking --rerank" "Serve reranking instead of completions.";
    Pooling "pooling" Choice(&["none", "mean", "cls", "last", "rank"]), "--pooling" "How token embeddings become one vector, in place of the model's way.";

    // Before the templates: older builds check a template against the engine chosen so far.
    Jinja "jinja" Switch, "--jinja | --no-jinja" "Render chats with the Jinja engine, which tool calls need.";
    ChatTemplate "chat_template" Text, "--chat-template" "A built-in template's name, or a template's text.";
    ChatTemplateFile "chat_template_file" File(Shipped), "--chat-template-file" "A file that holds the chat template.";
    ChatTemplateKwargs "chat_template_kwargs" Json, "--chat-template-kwargs" "Variables for the chat template.";
    Reasoning "reasoning" ON_OFF_AUTO, "--reasoning -rea" "Whether the model thinks before it answers.";
    ReasoningFormat "reasoning_format" Choice(&["auto", "none", "deepseek", "deepseek-legacy"]), "--reasoning-format" "Where thoughts go in a reply.";
    ReasoningEffort "reasoning_effort" Text, "--reasoning-effort" "The effort that the template is asked for, such as `low`.";
    ReasoningBudget "reasoning_budget" Tokens(-1), "--reasoning-budget" "The most tokens of thought; -1 for no limit.";
    ReasoningBudgetMessage "reasoning_budget_message" Text, "--reasoning-budget-message" "Text that closes the thoughts when their budget runs out.";
    PrefillAssistant "prefill_assistant" Switch, "--prefill-assistant | --no-prefill-assistant" "Continue a last message that is the assistant's.";
    NPredict "n_predict" Tokens(-2), "--n-predict --predict -n" "The most tokens in a reply; -1 for no limit.";
    Grammar "grammar" Text, "--grammar" "A GBNF grammar that every reply follows.";
    GrammarFile "grammar_file" File(Shipped), "--grammar-file" "A file that holds that grammar.";
    JsonSchema "json_schema" Json, "--json-schema -j" "A JSON Schema that every reply follows.";
    JsonSchemaFile "json_schema_file" File(Shipped), "--json-schema-file -jf" "A file that holds that schema.";

    Temperature "sampling.temperature" FACTOR, "--temp --temperature" "Randomness; 0 always takes the likeliest token.";
    TopK "sampling.top_k" COUNT_OR_UNLIMITED, "--top-k" "Keep this many of the likeliest tokens; 0 for all.";
    TopP "sampling.top_p" FRACTION, "--top-p" "Keep the likeliest tokens up to this total probability.";
    MinP "sampling.min_p" FRACTION, "--min-p" "Drop tokens below this fraction of the likeliest one.";
    TopNSigma "sampling.top_n_sigma" NUMBER, "--top-nsigma --top-n-sigma" "Keep logits within this many standard deviations of the best.";
    TypicalP "sampling.typical_p" FRACTION, "--typical --typical-p" "The mass that typical sampling keeps; 1 turns it off.";
    RepeatPenalty "sampling.repeat_penalty" FACTOR, "--repeat-penalty" "Divide the logits of recent tokens by this.";
    RepeatLastN "sampling.repeat_last_n" COUNT_OR_UNLIMITED, "--repeat-last-n" "How many recent tokens the penalties look at.";
    PresencePenalty "sampling.presence_penalty" NUMBER, "--presence-penalty" "Subtracted from a token that has appeared.";
    FrequencyPenalty "sampling.frequency_penalty" NUMBER, "--frequency-penalty" "Subtracted from a token each time it has appeared.";
    DryMultiplier "sampling.dry_multiplier" FACTOR, "--dry-multiplier" "The strength of the DRY penalty on repeated runs; 0 turns it off.";
    DryBase "sampling.dry_base" Float(1.0, f64::MAX), "--dry-base" "How fast that penalty grows with a run's length.";
    DryAllowedLength "sampling.dry_allowed_length" COUNT, "--dry-allowed-length" "The longest repeated run that goes unpunished.";
    DryPenaltyLastN "sampling.dry_penalty_last_n" COUNT_OR_UNLIMITED, "--dry-penalty-last-n" "How many recent tokens DRY looks at.";
    XtcProbability "sampling.xtc_probability" FRACTION, "--xtc-probability" "How often XTC removes the top choices.";
    XtcThreshold "sampling.xtc_threshold" FRACTION, "--xtc-threshold" "The probability that makes a token a top choice.";
    Mirostat "sampling.mirostat" Int(0, 2), "--mirostat" "The Mirostat version; 0 turns it off.";
    MirostatLr "sampling.mirostat_lr" FACTOR, "--mirostat-lr" "How fast Mirostat adapts.";
    MirostatEnt "sampling.mirostat_ent" FACTOR, "--mirostat-ent" "The entropy that Mirostat aims for.";
    Samplers "sampling.samplers" Text, "--samplers" "The samplers in order, separated by `;`.";
    Seed "sampling.seed" Int(-1, u32::MAX as i64), "--seed -s" "The random seed; -1 picks one.";
    BackendSampling "sampling.backend_sampling" Switch, "--backend-sampling -bs" "Sample on the GPU.";

    SpecType "speculative.type" Joined(&SPECULATION), "--spec-type" "How tokens are drafted.";
    DraftModel "speculative.model" File(Gguf), "--spec-draft-model --model-draft -md" "The draft's GGUF file, named as `model` is.";
    DraftNGpuLayers "speculative.n_gpu_layers" Layers, "--spec-draft-ngl --n-gpu-layers-draft --gpu-layers-draft -ngld" "The draft's layers on the GPUs; all unless set.";
    DraftDevice "speculative.device" Joined(&Text), "--spec-draft-device --device-draft -devd" "The draft's devices, such as `CUDA1` for the second of `gpus`.";
    DraftNMax "speculative.n_max" COUNT, "--spec-draft-n-max --draft-max --draft --draft-n" "The most tokens in one draft.";
    DraftNMin "speculative.n_min" COUNT, "--spec-draft-n-min --draft-min --draft-n-min" "The shortest draft worth checking.";
    DraftPMin "speculative.p_min" FRACTION, "--spec-draft-p-min --draft-p-min" "Stop drafting below this confidence.";
    DraftCtxSize "speculative.ctx_size" Tokens(0), "--ctx-size-draft -cd" "The draft's context, on older builds. Newer ones use the target's.";
    DraftUbatchSize "speculative.ubatch_size" Tokens(0), "--spec-draft-n-ubatch" "The draft's own `ubatch_size`.";
    DraftCacheTypeK "speculative.cache_type_k" CacheType, "--spec-draft-type-k --cache-type-k-draft -ctkd" "The type of the draft's K cache; f16 unless set.";
    DraftCacheTypeV "speculative.cache_type_v" CacheType, "--spec-draft-type-v --cache-type-v-draft -ctvd" "The type of the draft's V cache; f16 unless set.";
    DraftOverrideTensor "speculative.override_tensor" Joined(&Text), "--spec-draft-override-tensor --override-tensor-draft -otd" "The draft's own `override_tensor`.";
    DraftCpuMoe "speculative.cpu_moe" Switch, "--spec-draft-cpu-moe --cpu-moe-draft -cmoed" "Keep the draft's experts in RAM.";
    DraftNCpuMoe "speculative.n_cpu_moe" Int(0, 4096), "--spec-draft-n-cpu-moe --spec-draft-ncmoe --n-cpu-moe-draft -ncmoed" "The draft's own `n_cpu_moe`.";
    DraftThreads "speculative.threads" COUNT_OR_UNLIMITED, "--spec-draft-threads --threads-draft -td" "CPU threads for the draft.";
    SpecDefault "speculative.default" Switch, "--spec-default" "Also draft with ngram-mod, at the build's own settings.";
    NgramModNMin "speculative.ngram_mod_n_min" Int(0, 1024), "--spec-ngram-mod-n-min" "ngram-mod: the shortest draft worth checking.";
    NgramModNMax "speculative.ngram_mod_n_max" Int(0, 1024), "--spec-ngram-mod-n-max" "ngram-mod: the most tokens in one draft.";
    NgramModNMatch "speculative.ngram_mod_n_match" Int(1, 1024), "--spec-ngram-mod-n-match" "ngram-mod: the tokens that must match.";
    NgramSimpleSizeN "speculative.ngram_simple_size_n" Int(1, 1024), "--spec-ngram-simple-size-n" "ngram-simple: the tokens that must match.";
    NgramSimpleSizeM "speculative.ngram_simple_size_m" Int(1, 1024), "--spec-ngram-simple-size-m" "ngram-simple: the tokens in one draft.";
    NgramSimpleMinHits "speculative.ngram_simple_min_hits" POSITIVE, "--spec-ngram-simple-min-hits" "ngram-simple: the matches needed before drafting.";
    NgramMapKSizeN "speculative.ngram_map_k_size_n" Int(1, 1024), "--spec-ngram-map-k-size-n" "ngram-map-k: the tokens that must match.";
    NgramMapKSizeM "speculative.ngram_map_k_size_m" Int(1, 1024), "--spec-ngram-map-k-size-m" "ngram-map-k: the tokens in one draft.";
    NgramMapKMinHits "speculative.ngram_map_k_min_hits" POSITIVE, "--spec-ngram-map-k-min-hits" "ngram-map-k: the matches needed before drafting.";
    NgramMapK4vSizeN "speculative.ngram_map_k4v_size_n" Int(1, 1024), "--spec-ngram-map-k4v-size-n" "ngram-map-k4v: the tokens that must match.";
    NgramMapK4vSizeM "speculative.ngram_map_k4v_size_m" Int(1, 1024), "--spec-ngram-map-k4v-size-m" "ngram-map-k4v: the tokens in one draft.";
    NgramMapK4vMinHits "speculative.ngram_map_k4v_min_hits" POSITIVE, "--spec-ngram-map-k4v-min-hits" "ngram-map-k4v: the matches needed before drafting.";

    MlaUse "ik.mla" Int(0, 3), "--mla-use -mla" "How latent attention is computed; 3 unless set.";
    AttentionMaxBatch "ik.attention_max_batch" Mib(0), "--attention-max-batch -amb" "The most that attention scores take at once; 0 for no limit.";
    Dsa "ik.dsa" Switch, "--dsa -dsa" "Sparse attention, for models that have an indexer.";
    DsaTopK "ik.dsa_top_k" COUNT_OR_UNLIMITED, "--dsa-top-k -dsatk" "The tokens that sparse attention keeps; -1 for the model's number.";
    SwaCompress "ik.swa_compress" Switch, "--swa-compress" "Give sliding-window layers a cache of their window only.";
    RunTimeRepack "ik.run_time_repack" Switch, "--run-time-repack -rtr" "Rearrange weights in RAM while loading, which turns mapping off.";
    FusedMoe "ik.fused_moe" Switch, "--fused-moe -fmoe | --no-fused-moe -no-fmoe" "Compute an expert's two projections as one.";
    GroupedExpertRouting "ik.grouped_expert_routing" Switch, "--grouped-expert-routing -ger" "Choose experts by group, for models that were trained so.";
    SmartExpertReduction "ik.smart_expert_reduction" Text, "--smart-expert-reduction -ser" "Use fewer experts, as `FEWEST,THRESHOLD`.";
    MergeQkv "ik.merge_qkv" Switch, "--merge-qkv -mqkv" "Join the Q, K and V weights while loading.";
    MergeUpGateExperts "ik.merge_up_gate_experts" Switch, "--merge-up-gate-experts -muge" "Join the experts' up and gate weights while loading.";
    KCacheHadamard "ik.k_cache_hadamard" Switch, "--k-cache-hadamard -khad" "Rotate K before it is quantized.";
    VCacheHadamard "ik.v_cache_hadamard" Switch, "--v-cache-hadamard -vhad" "The same for V.";
    GraphReuse "ik.graph_reuse" Switch, "--graph-reuse -gr | --no-graph-reuse -no-gr" "Keep the compute graph from one token to the next.";
    MaxGpu "ik.max_gpu" COUNT, "--max-gpu" "The most cards that share a layer under `split_mode: graph`.";
    GraphReduceType "ik.graph_reduce_type" Text, "--graph-reduce-type -grt" "The type that cards exchange results in, such as `f16`.";
    SchedulerAsync "ik.scheduler_async" Switch, "--scheduler-async -sas" "Let cards work on their parts of a graph at once.";
    CudaParams "ik.cuda_params" Text, "--cuda-params -cuda" "Options of its CUDA back end, separated by commas.";
    TransparentHugePages "ik.transparent_huge_pages" Switch, "--transparent-huge-pages -thp" "Put weights in RAM on huge pages.";

    Metrics "metrics" Switch, "--metrics" "Serve Prometheus metrics at `/metrics`.";
    Slots "slots" Switch, "--slots | --no-slots" "Serve `/slots`, which draining and stall detection read.";
    Props "props" Switch, "--props" "Let clients change properties through `/props`.";
    Ui "ui" Switch, "--ui --webui | --no-ui --no-webui" "Serve the built-in chat page.";
    CorsOrigins "cors_origins" Joined(&Text), "--cors-origins" "The origins that browsers may call from.";
    Tools "tools" Joined(&Text), "--tools" "Built-in tools that clients may run on the host.";
    Timeout "timeout" POSITIVE, "--timeout -to" "Seconds that a client's connection may stay silent.";
    LogVerbosity "log_verbosity" COUNT, "--log-verbosity --verbosity -lv" "How much is logged. The scale differs between builds.";

    ApiKey "api_key" Text, "--api-key" [Managed] "put the key in a file on the host and name it in `api_key_file`";
    HfToken "hf_token" Text, "--hf-token -hft" [Managed] "remove it, and set HF_TOKEN where fleet runs";
    HfRepo "hf_repo" Text, "--hf-repo -hf -hfr" [Managed] "write `model: hf:OWNER/REPO:QUANT`";
    HfFile "hf_file" Text, "--hf-file -hff" [Managed] "write `model: hf:OWNER/REPO/PATH.gguf`";
    ModelUrl "model_url" Text, "--model-url -mu" [Managed] "write the URL as `model`";
    DraftHfRepo "speculative.hf_repo" Text, "--spec-draft-hf --hf-repo-draft -hfd -hfrd" [Managed] "write `model: hf:OWNER/REPO:QUANT` under `speculative`";
    MmprojUrl "mmproj_url" Text, "--mmproj-url -mmu" [Managed] "write the URL as `mmproj`";
    MmprojAuto "mmproj_auto" Switch, "--mmproj-auto | --no-mmproj --no-mmproj-auto" [Managed] "remove it: a projector is loaded only when `mmproj` names one";
    DryRun "dry_run" Switch, "--dry-run -dr" [Managed] "remove it: a server that loads no weights cannot answer";
    ReusePort "reuse_port" Switch, "--reuse-port" [Managed] "give each server a port of its own";
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_name_or_spelling_is_used_twice() {
        let mut seen = HashSet::new();
        for setting in TABLE {
            for word in setting.flags().chain(setting.negative_flags()).chain([setting.name]) {
                assert!(seen.insert(word), "{word}");
            }
        }
    }

    #[test]
    fn pinned_defaults_are_valid() {
        for setting in TABLE {
            if let Role::Pinned(default) = setting.role {
                assert!(setting.kind.parse(default).is_ok(), "{}", setting.name);
            }
        }
    }
}
