//! What must hold for any file, any digest and any settings.

use llama_fleet::estimate;
use llama_fleet::estimate::{Capacity, Estimate, Ledger};
use llama_fleet::llama::Key;
use llama_fleet::llama::gguf::{Digest, Metadata};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::server::{Server, digest};
use crate::support::seeded;
use crate::tiny::{self, Tiny};

const MODELS: &[&str] = &[
    "llama31-8b-q4_k_m",
    "gemma4-e4b-q4_k_m",
    "glm47-flash-q4_k_m",
    "qwen36-35b-a3b-mtp-q6_k",
    "granite4-tiny-q6_k",
    "kimi-k3-cut-mxfp4",
    "lfm2-1.2b-q8_0",
    "qwen3-vl-8b-q4_k",
    "bge-m3-f16",
];

fn options() -> impl Strategy<Value = String> {
    let choices = [
        "-fa off",
        "-kvu",
        "-nkvo",
        "--swa-full",
        "--cpu-moe",
        "--n-cpu-moe 9 --moe-cache-mib 999",
        "-ngl 7",
        "-ctk q8_0 -ctv q8_0",
        "-ts 0,3",
        "--no-op-offload",
        "--embeddings",
        "--spec-type draft-mtp,ngram-mod",
        "-md @dflash-qwen35-9b-q8_0",
        "-md @eagle3-llama31-8b-f16",
        "--mmproj @mmproj-qwen3-vl-8b-f16",
        "--lora @lora-llama31-8b-f16",
    ];
    proptest::sample::subsequence(choices.to_vec(), 0..5).prop_map(|chosen| chosen.join(" "))
}

fn extreme() -> impl Strategy<Value = i64> {
    prop_oneof![0..4i64, select(vec![255, 511, 1 << 16, 1 << 24, i64::from(i32::MAX)])]
}

fn total(estimate: &Estimate, kind: fn(estimate::Buffers) -> u64) -> u64 {
    estimate.devices.iter().map(|device| kind(device.buffers)).sum()
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn every_truncation_is_refused(end: Index) {
        let bytes = Tiny::with_tokens(150).bytes();
        prop_assert!(tiny::read(&bytes[..end.index(bytes.len())]).is_err());
    }

    #[test]
    fn a_damaged_header_is_refused_or_gives_a_digest_that_reads_back(damage in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        let file = Tiny::with_tokens(8);
        let (mut bytes, header_length) = (file.bytes(), file.header().len());
        for (place, byte) in damage {
            bytes[place.index(header_length)] = byte;
        }
        match tiny::read(&bytes) {
            Err(error) => prop_assert!(error.to_string().starts_with("tiny.gguf: ")),
            Ok(model) => {
                prop_assert_eq!(&serde_json::from_value::<Digest>(serde_json::to_value(&model).unwrap()).unwrap(), &model);
                prop_assert!(Server::of(&model, "").try_estimate().map_or(true, |estimate| estimate.slots > 0));
            }
        }
    }

    #[test]
    fn no_header_value_or_setting_overflows(
        model in select(MODELS),
        changes in prop::collection::vec((any::<Index>(), prop_oneof![extreme(), Just(-1), Just(i64::MAX)]), 0..12),
        sizes in [extreme(), extreme(), extreme(), extreme()],
        options in options(),
    ) {
        let [context, batch, slots, draft] = sizes;
        let args = format!("-c {context} -b {batch} -ub {batch} -np {} --spec-draft-n-max {draft} {options}", slots.min(256));
        let mut server = Server::new(model, &args).on(2, "3090");
        let count = server.model.metadata.len();
        for (key, number) in changes {
            *server.model.metadata.values_mut().nth(key.index(count)).unwrap() = Metadata::Integer(number);
        }
        if let Ok(estimate) = server.try_estimate() {
            prop_assert!(estimate.devices.iter().all(|device| device.budget() > device.peak()));
        }
    }

    #[test]
    fn splitting_moves_caches_and_never_changes_their_sum(model in select(MODELS), options in options(), cards in 2..6usize) {
        let [one, several] = [1, cards].map(|cards| Server::new(model, &format!("-c 8192 {options}")).on(cards, "3090").estimate());
        let caches = |estimate: &Estimate| total(estimate, |buffers| buffers.kv + buffers.state) + estimate.ram.kv;
        prop_assert_eq!(caches(&one), caches(&several));
        prop_assert!(total(&several, |buffers| buffers.weights) >= total(&one, |buffers| buffers.weights));
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn every_piece_of_advice_fits(model in select(MODELS), options in options(), context in 8..200u64, cards in 1..3usize) {
        let mut server = Server::of(&digest(model), &format!("-c {} -np 1 -ub 2048 {options}", context * 1024)).on(cards, "3060");
        let ledger = Ledger::new(server.cards.iter().map(|card| Capacity { card: card.clone(), other_use: 0, headroom: 0 }), None);
        let (gpus, asked) = (Vec::from_iter(0..cards), server.settings.clone());
        for change in server.with_what_if(&ledger, |what_if| what_if.advise()) {
            let edits = &change.set.0;
            let kept = asked.iter().filter(|(key, _)| !edits.iter().any(|edit| edit.replaces(*key)));
            let changed = edits.iter().filter_map(|edit| Key::named(edit.key).zip(edit.value.clone()));
            server.settings = kept.map(|(key, value)| (key, value.clone())).chain(changed).collect();
            prop_assert!(ledger.has_room_for(&server.estimate(), &gpus), "{change}");
        }
    }
}
