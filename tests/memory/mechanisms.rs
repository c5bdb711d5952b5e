//! Behaviour that no measured run shows: other builds and back ends, RAM, notes and refusals.

use llama_fleet::base::units::{GIB, MIB, to_mib};
use llama_fleet::estimate::{self, Capacity, Confidence, Ledger, Note, RamVerdict, Workload, cards};
use llama_fleet::llama::ReleaseTrait::{CapsSlotContext, InfersDraftType, LimitsOutputs, MixesBatches};
use llama_fleet::llama::{Backend, Key, Release};

use crate::server::Server;
use crate::support::builds;

const LLAMA: &str = "llama31-8b-q4_k_m";
const HYBRID: &str = "qwen35-9b-q6_k";
const MOE: &str = "qwen36-35b-a3b-q6_k";

#[test]
fn context_is_divided_padded_and_capped_as_the_server_does_it() {
    let slots = |args, build| {
        let estimate = Server::new(LLAMA, args).built(build).estimate();
        (estimate.slots, estimate.ctx_per_slot)
    };
    assert_eq!(slots("-c 1000 -np 3", "2026-12"), (3, 512));
    assert_eq!(slots("-c 8192", "2026-12"), (4, 8192));
    assert_eq!(slots("", "b6441"), (1, 4096));
    assert_eq!(slots("-np 2 -kvu --kv-unified-per-slot 3000", "2026-12"), (2, 3000));
    assert_eq!(slots("-c 262144 -np 1", "2026-12"), (1, 131072));
    assert_eq!(slots("-c 262144 -np 1", "b6441"), (1, 262144));
    assert_eq!(slots("-c 262144 -np 1 --override-kv llama.context_length=int:262144", "b9222"), (1, 262144));
    let yarn = "-c 262144 -np 1 --rope-scaling yarn --rope-scale 2";
    assert_eq!((slots(yarn, "2026-12").1, slots(yarn, "b9222").1), (262144, 131072));
}

#[test]
fn a_capped_slot_keeps_its_memory_and_says_so() {
    let estimate = Server::new(LLAMA, "-c 262144 -np 1").estimate();
    assert_eq!(estimate.devices[0].buffers.kv, 32 * GIB);
    assert_eq!(estimate.notes, [Note::ContextCapped { asked: 262144, limit: 131072 }]);
}

#[test]
fn older_builds_reserve_logits_for_a_whole_batch_and_deeper_rollback() {
    let buffers = |model, args, build| Server::new(model, args).built(build).estimate().devices[0].buffers;
    let logits = 4 * 248_320 * 512;
    assert!(buffers(HYBRID, "-c 4096 -np 1", "b9222").compute > logits);
    assert!(buffers(HYBRID, "-c 4096 -np 1", "2026-12").compute < logits / 4);
    let state = |build| to_mib(buffers("qwen35-9b-mtp-q6_k", "-c 4096 -np 1 --spec-type draft-mtp", build).state);
    assert_eq!((state("2026-12"), state("b9222")), (4.0 * 50.25, 17.0 * 50.25));
}

#[test]
fn as_many_gpu_layers_as_blocks_leaves_out_the_first_block_or_on_the_oldest_build_the_output() {
    let layers = |build| Server::new(LLAMA, "-c 4096 -ngl 32").built(build).estimate().devices[0].layers.clone();
    assert_eq!((layers("2026-12"), layers("b6441")), (1..32, 0..32));
}

#[test]
fn devices_are_used_in_the_order_given_and_shared_by_size_without_a_split() {
    let layers = |server: Server| {
        Vec::from_iter(server.estimate().devices.iter().map(|device| (device.gpu, device.layers.clone())))
    };
    assert_eq!(layers(Server::new(LLAMA, "-dev CUDA2,CUDA0 -ts 1,2").on(3, "3090")), [(0, 11..32), (2, 0..11)]);
    let cards = ["3090", "3060"].map(|name| cards::find(name).unwrap()).to_vec();
    assert_eq!(layers(Server { cards, ..Server::new(LLAMA, "") }), [(0, 0..23), (1, 23..32)]);
    assert_eq!(layers(Server::new(LLAMA, "-dev none")), []);
}

#[test]
fn weights_in_ram_are_mapped_unless_copied_locked_or_repacked() {
    let ram = |args| Server::new(MOE, &format!("-c 4096 --cpu-moe {args}")).estimate().ram;
    let (mapped, copied) = (ram(""), ram("--load-mode none"));
    assert_eq!((mapped.mapped / MIB, copied.mapped), (25_597, 0));
    assert_eq!(copied.resident, mapped.resident + mapped.mapped);
    assert_eq!(ram("--mlock"), copied);

    let on_cpu = |args| Server { backend: Backend::Cpu, ..Server::new(LLAMA, args) }.estimate().ram.mapped / MIB;
    assert_eq!((on_cpu("-c 4096 --no-repack"), on_cpu("-c 4096")), (4685, 1481));
}

#[test]
fn ram_grows_by_the_prompt_cache_and_by_checkpoints_of_what_cannot_be_rolled_back() {
    let growth = |model, args: &str| to_mib(Server::new(model, &format!("-c 8192 -np 2 {args}")).estimate().ram.growth);
    assert_eq!(growth(LLAMA, ""), 8192.0);
    assert_eq!(growth(LLAMA, "--cache-ram -1"), 1024.0);
    assert_eq!(growth(HYBRID, "--cache-ram 0"), 2.0 * 32.0 * 50.25);
    assert_eq!(growth("gemma4-e4b-q4_k_m", "--cache-ram 0 --ctx-checkpoints 3"), 2.0 * 3.0 * 20.0);
    assert_eq!(growth("gemma4-e4b-q4_k_m", "--cache-ram 0 --swa-full"), 0.0);
}

#[test]
fn only_memory_that_must_be_resident_can_overfill_ram() {
    let verdict = |gib, args| {
        let mut ledger = Ledger::new([], Some(gib * GIB));
        ledger.charge("server", &Server::new(MOE, &format!("-c 4096 -np 1 --cpu-moe {args}")).estimate(), &[]);
        (ledger.ram.verdict(), ledger.fits())
    };
    assert_eq!(verdict(64, ""), (RamVerdict::Fits, true));
    assert_eq!(verdict(16, ""), (RamVerdict::MappedExceeds, true));
    assert_eq!(verdict(8, ""), (RamVerdict::GrowthExceeds, true));
    assert_eq!(verdict(16, "--load-mode none"), (RamVerdict::DoesNotFit, false));
}

#[test]
fn unified_memory_is_taken_from_ram_too() {
    let server = Server::new(LLAMA, "-c 4096").on(1, "DGX Spark");
    let estimate = server.estimate();
    let mut ledger = Ledger::new([Capacity { card: server.cards[0].clone(), other_use: 0, headroom: 0 }], None);
    ledger.charge("server", &estimate, &[0]);
    assert_eq!(ledger.ram.sum().resident, estimate.ram.resident + estimate.devices[0].budget().next_multiple_of(MIB));
}

#[test]
fn the_margin_widens_as_confidence_falls() {
    let server = || Server::new(LLAMA, "-c 8192 -np 1");
    let mut unknown = server();
    unknown.model.architecture = "llama9".into();
    let [measured, assumed_card, old_build, unknown] =
        [server(), server().on(1, "4090"), server().built("b9222"), unknown].map(|server| server.estimate());
    let confidences = [&measured, &assumed_card, &old_build, &unknown].map(|estimate| estimate.confidence);
    assert_eq!(confidences, [Confidence::Measured, Confidence::Modelled, Confidence::Modelled, Confidence::Guessed]);
    let margins = [&measured, &assumed_card, &unknown].map(|estimate| estimate.devices[0].margin);
    assert!(margins[0] < margins[1] && 4 * margins[1] < margins[2], "{margins:?}");
    assert_eq!(unknown.notes, [Note::UnknownArchitecture { name: "llama9".into() }]);
    assert_eq!(unknown.devices[0].buffers, measured.devices[0].buffers);
}

#[test]
fn a_server_is_measured_only_if_it_runs_on_cards_that_all_are() {
    let two_cards = |args: &str| {
        let mut server = Server::new(LLAMA, args);
        server.cards.extend(Server::new(LLAMA, "").on(1, "4090").cards);
        server
    };
    assert_eq!(two_cards("-c 4096 -dev CUDA0").estimate().confidence, Confidence::Measured);
    for server in [
        Server::new(LLAMA, "-c 4096").on(0, "3090"),
        Server::new(LLAMA, "-c 4096 -dev none"),
        two_cards("-c 4096 -dev CUDA0 -md @qwen3-0.6b-q8_0 -devd CUDA1"),
    ] {
        assert_eq!(server.estimate().confidence, Confidence::Modelled, "{:?}", server.settings);
    }
}

#[test]
fn the_first_override_wins_and_one_that_moves_nothing_is_noted() {
    let estimate = Server::new(LLAMA, r"-c 4096 -ot ffn_=CPU,blk\.1\.ffn_up=CUDA0,exps=CPU").estimate();
    let unmatched = [r"blk\.1\.ffn_up=CUDA0", "exps=CPU"];
    let notes = unmatched.map(|rule| Note::OverrideMatchesNothing { key: Key::OverrideTensor, rule: rule.into() });
    assert_eq!(estimate.notes[..2], notes);
}

#[test]
fn what_cannot_be_estimated_is_refused_with_its_cause() {
    let refusal = |server: Server| server.try_estimate().unwrap_err().to_string();
    for (args, cause) in [
        ("-ctk tq3", "`tq3` is not a cache type"),
        ("-ot blk.(=CPU", "is not a regular expression"),
        ("-ot a{1,2}=CPU", "a comma ends a rule"),
        ("-ot exps=CUDA1", "names the device `CUDA1`, and this server sees CUDA0"),
        ("-sm none -mg 1", "`main_gpu` names the device `1`"),
        ("-md @mmproj-pixtral-f16", "not a model but of type `mmproj`"),
    ] {
        let found = refusal(Server::new(LLAMA, args));
        assert!(found.contains(cause), "{args}: {found}");
    }
    assert!(refusal(Server::new(LLAMA, "").on(16, "3090")).contains("sees 16 cards"));
}

#[test]
fn real_builds_have_the_traits_of_their_dates() {
    let dated = [CapsSlotContext, LimitsOutputs, MixesBatches, InfersDraftType];
    for (name, count) in [("b6441", 0), ("b7880", 1), ("b9222", 1), ("2026-07", 2), ("2026-12", 4)] {
        let build = builds::build(name);
        assert_eq!(Vec::from_iter(dated.into_iter().filter(|&one| build.has_trait(one))), dated[..count], "{name}");
    }
    assert_eq!(Release::of(None), Release::of(Some(&builds::build("2026-12"))));
}

#[test]
fn a_fork_with_a_late_change_and_no_earlier_one_has_just_that() {
    let mut fork = serde_json::to_value(builds::build("b6441")).unwrap();
    fork["flags"]["--load-mode"] = serde_json::json!({"values": 1});
    let server = Server { build: serde_json::from_value(fork).unwrap(), ..Server::new(LLAMA, "-c 262144 -np 1") };
    let traits = [CapsSlotContext, LimitsOutputs, MixesBatches, InfersDraftType];
    assert_eq!(traits.map(|one| server.build.has_trait(one)), [false, false, true, false]);
    let estimate = server.estimate();
    assert_eq!((estimate.ctx_per_slot, estimate.confidence), (262_144, Confidence::Modelled));
}

#[test]
fn a_tensor_split_divides_weights_and_cache_and_not_layers() {
    let server = |args: &str| Server::new(LLAMA, &format!("-c 32768 -np 1 -fa on {args}")).on(2, "3090").estimate();
    let (alone, split) = (server("-dev CUDA0"), server("-sm tensor -ts 1,1"));
    for device in &split.devices {
        assert_eq!((2 * device.buffers.kv, &device.layers), (alone.devices[0].buffers.kv, &(0..32)));
    }
    assert_eq!(split.confidence, Confidence::Modelled);
}

#[test]
fn each_back_end_has_its_own_overhead() {
    let overhead = |backend| {
        Server { backend, ..Server::new(LLAMA, "-c 8192 -np 1") }.on(1, "H200").estimate().devices[0].overhead
    };
    let [cuda, rocm, vulkan] = [Backend::Cuda, Backend::Rocm, Backend::Vulkan].map(overhead);
    assert!(rocm.scratch > cuda.scratch && 4 * vulkan.total() < cuda.total(), "{cuda:?} {rocm:?} {vulkan:?}");
}

#[test]
fn the_fork_keeps_whole_windows_and_is_never_called_measured() {
    let mut fork = serde_json::to_value(builds::build("b6441")).unwrap();
    fork["dialect"] = "ik".into();
    let server = |args: &str| Server::new("gemma3-12b-q4_k_m", &format!("-c 32768 -np 1 -fa on {args}"));
    let of_fork = Server { build: serde_json::from_value(fork).unwrap(), ..server("") }.estimate();
    assert_eq!(of_fork.devices[0].buffers.kv, server("--swa-full").estimate().devices[0].buffers.kv);
    assert_eq!(of_fork.confidence, Confidence::Modelled);
}

#[test]
fn default_speculation_is_counted_as_what_it_stands_for() {
    let budget = |args: &str| Server::new(LLAMA, &format!("-c 8192 -np 4 {args}")).estimate().devices[0].budget();
    assert!(budget("--spec-default") > budget(""));
}

#[test]
fn a_shard_adds_its_tensors() {
    let mut server = Server::new(LLAMA, "-c 8192 -np 1");
    let whole = server.estimate();
    let mut shard = server.model.clone();
    shard.tensors = server.model.tensors.extract_if(.., |group| group.name.starts_with("output")).collect();
    assert!(!shard.tensors.is_empty());
    let joined = server.with_workload(|workload| estimate::estimate(&Workload { shards: &[&shard], ..*workload }));
    assert_eq!(joined.unwrap().devices, whole.devices);
}
