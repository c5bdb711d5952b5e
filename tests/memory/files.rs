//! The GGUF reader: what it keeps, and what it says about bad files.

use std::fs::{self, File};
use std::path::Path;

use llama_fleet::config::facts::json::to_diffable;
use llama_fleet::llama::gguf;
use llama_fleet::llama::gguf::{Digest, Mismatch};

use crate::server::{command, digest};
use crate::support::skeletons::skeleton;
use crate::tiny::{self, TENSOR_BYTES, Tiny};

fn inspect(path: &Path) -> String {
    command(&format!("inspect {}", path.display())).exits(2).stderr
}

fn patched(mut bytes: Vec<u8>, after: &str, skip: usize, patch: &[u8]) -> Vec<u8> {
    let start = bytes.windows(after.len()).position(|window| window == after.as_bytes()).unwrap() + after.len() + skip;
    bytes[start..start + patch.len()].copy_from_slice(patch);
    bytes
}

#[test]
fn a_bad_file_is_named_with_its_cause() {
    let good = Tiny::with_tokens(10).bytes();
    let (huge, folder) = (u64::MAX.to_le_bytes(), tempfile::tempdir().unwrap());
    let cases = [
        (Vec::new(), "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n".to_vec(), "Git LFS pointer"),
        (b"<!DOCTYPE html>".to_vec(), "not a GGUF file but a web page"),
        (b"\x10\0\0\0\0\0\0\0{\"__metadata__\"".to_vec(), "a safetensors file"),
        (b"hello".to_vec(), "it starts with \"hello\""),
        (patched(good.clone(), "GGUF", 0, &3u32.to_be_bytes()), "big-endian"),
        (patched(good.clone(), "GGUF", 0, &1u32.to_le_bytes()), "version 1 is not supported"),
        (good[..100].to_vec(), "truncated or damaged: its header needs"),
        (good[..good.len() - 1].to_vec(), "truncated or damaged: its tensor data needs"),
        (patched(good.clone(), "GGUF", 4, &huge), "the number of tensors is 18446744073709551615"),
        (patched(good.clone(), "GGUF", 12, &huge), "the number of metadata keys is"),
        (patched(good.clone(), "general.architecture", 4, &huge), "its header needs"),
        (patched(good.clone(), "general.architecture", 0, &[99]), "has type 99"),
        (patched(good.clone(), "ggml.tokens", 8, &huge), "its header needs"),
        (patched(good.clone(), "token_embd.weight", 4, &huge), "has over 2^40 elements"),
        (patched(good.clone(), "token_embd.weight", 20, &[12]), "not whole blocks of q4_k"),
    ];
    for (bytes, cause) in cases {
        let path = folder.path().join("bad.gguf");
        fs::write(&path, bytes).unwrap();
        let said = inspect(&path);
        assert!(said.contains("bad.gguf: ") && said.contains(cause), "{cause}: {said}");
    }
    assert!(inspect(folder.path()).contains("not a regular file"));
}

#[test]
fn a_length_that_a_huge_file_could_hold_is_still_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, patched(Tiny::with_tokens(10).header(), "ggml.tokens", 8, &(1u64 << 36).to_le_bytes())).unwrap();
    file.as_file().set_len(1 << 40).unwrap();
    assert!(inspect(file.path()).contains("the limit is 268435456"));
}

#[test]
fn a_split_model_needs_its_own_shards_by_their_own_names() {
    let folder = tempfile::tempdir().unwrap();
    let shards = gguf::shard_paths(skeleton("glm45-air-q4_k_m").to_str().unwrap());
    let link = |target: &str, name: &str| {
        std::os::unix::fs::symlink(target, folder.path().join(name)).unwrap();
        folder.path().join(name)
    };
    let first = link(&shards[0], "m-00001-of-00002.gguf");
    assert!(inspect(&first).contains("m-00002-of-00002.gguf: shard 2 of 2 is missing"));
    let foreign = &gguf::shard_paths(skeleton("kimi-k3-mxfp4").to_str().unwrap())[1];
    link(foreign, "m-00002-of-00002.gguf");
    assert!(inspect(&first).contains("m-00002-of-00002.gguf: this is not shard 2 of 2 of the same model"));
    assert!(inspect(Path::new(&shards[1])).contains("name the first shard"));
    assert!(inspect(&link(&shards[0], "renamed.gguf")).contains("must end in -00001-of-00002.gguf"));
}

#[test]
fn the_largest_models_lock_entry_is_small_and_reads_back() {
    let model = digest("kimi-k3-mxfp4");
    let entry = to_diffable(&serde_json::to_value(&*model).unwrap());
    assert!(entry.len() < 20_000, "{} bytes", entry.len());
    assert_eq!(serde_json::from_str::<Digest>(&entry).unwrap(), *model);
    let shards = gguf::shard_paths(skeleton("kimi-k3-mxfp4").to_str().unwrap());
    let sizes = shards.iter().map(|shard| File::open(shard).unwrap().metadata().unwrap().len());
    assert_eq!((model.identity.shards, model.identity.bytes), (32, sizes.sum()));
    assert!(model.tensors.iter().flat_map(|group| group.names()).any(|name| name == "blk.92.ffn_up_exps.weight"));
}

/// The digest is a stored format, so a change to this snapshot needs a new version of the lock.
#[test]
fn the_stored_form_is_stable() {
    insta::assert_snapshot!(to_diffable(&serde_json::to_value(Tiny::with_tokens(10).digest()).unwrap()));
}

#[test]
fn the_identity_follows_every_byte_of_the_header_and_none_of_the_weights() {
    let good = Tiny::with_tokens(200).bytes();
    let identity = |bytes: &[u8]| tiny::read(bytes).unwrap().identity;
    for (after, skip) in [("t1", 9), ("t20", 9), ("t190", 9), ("context_length", 4), ("blk.0.ffn_u", 0)] {
        assert_ne!(identity(&patched(good.clone(), after, skip, b"x")), identity(&good), "{after}");
    }
    assert_eq!(identity(&patched(good.clone(), "ffn_down.weight", 100, b"x")), identity(&good));
}

#[test]
fn an_unknown_tensor_type_is_sized_by_the_gap_to_the_next_tensor() {
    let model = Tiny { tensor_type: 200, ..Tiny::with_tokens(10) }.digest();
    let sizes = Vec::from_iter(model.tensors.iter().map(|tensor| (tensor.kind.to_string(), tensor.bytes)));
    assert_eq!(sizes, vec![("type200".to_owned(), TENSOR_BYTES); 4]);
}

#[test]
fn vocabularies_are_compared_as_the_server_compares_them() {
    let vocabulary = |file: Tiny| file.digest().vocabulary.unwrap();
    let target = vocabulary(Tiny::with_tokens(1000));
    let mismatch = |size, changed: Option<usize>| {
        let mut draft = Tiny::with_tokens(size);
        changed.into_iter().for_each(|id| draft.tokens[id] = "other".into());
        target.mismatch(&vocabulary(draft))
    };
    for (size, changed) in [(1000, None), (872, None), (1128, None), (1000, Some(4)), (1100, Some(1000))] {
        assert_eq!(mismatch(size, changed), None, "{size} {changed:?}");
    }
    for (size, changed) in [(1000, 5), (1000, 999), (900, 899), (1100, 999)] {
        assert_eq!(mismatch(size, Some(changed)), Some(Mismatch::Texts), "{size} {changed}");
    }
    assert_eq!(mismatch(871, None), Some(Mismatch::Size { target: 1000, draft: 871 }));
    let other = vocabulary(Tiny { tokenizer: "gpt2", ..Tiny::with_tokens(1000) });
    assert!(matches!(target.mismatch(&other), Some(Mismatch::Tokenizer { .. })));
}
