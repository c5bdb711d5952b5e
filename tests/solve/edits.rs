//! An edit changes what it must in a profile's file, and no other byte.

use llama_fleet::config::edit::Edit;
use llama_fleet::config::{FleetFiles, Source};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::support::seeded;

const FLEET: &str = "\
hosts: {den: {}}
runtimes: {cuda: {bin: /llama-server, backend: cuda}}
defaults: {model: /m.gguf, ctx_size: 8k}
";
const BASE: &str = "cpu_moe: true\nextra_args: [-ub, 64, --jinja]\nspeculative: {type: ngram-mod, n_max: 4}\n";

fn try_edit(saved: &[u8], assignments: &[&str]) -> Result<Vec<u8>, String> {
    let mut files = FleetFiles {
        folder: "/fleet".into(),
        fleet: Source::new("fleet.yaml", FLEET),
        profiles: vec![("_base".into(), Source::new("_base.yaml", BASE)), ("p".into(), Source::new("p.yaml", ""))],
        overrides: Vec::new(),
        unreadable: Vec::new(),
        strays: Vec::new(),
    };
    let edits = Vec::from_iter(assignments.iter().map(|text| Edit::parse_assignment(text).unwrap()));
    files.edit("p", saved, &edits, None)
}

#[track_caller]
fn check(cases: &[(&str, &str, &str)]) {
    let failures = cases.iter().filter_map(|&(before, assignment, after)| {
        let found = try_edit(before.as_bytes(), &[assignment]).map(|bytes| String::from_utf8(bytes).unwrap());
        (found.as_deref() != Ok(after))
            .then(|| format!("{before:?} with {assignment}\n  gave {found:?}\n  not     {after:?}\n"))
    });
    let failures: String = failures.collect();
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn a_value_is_replaced_where_it_stands() {
    check(&[
        ("# why\nn_cpu_moe:   30   # edge\nport: 1", "n_cpu_moe=32", "# why\nn_cpu_moe:   32   # edge\nport: 1"),
        ("ncmoe: '30'\n", "n_cpu_moe=32", "ncmoe: 32\n"),
        ("N-CPU-MOE: 30\n", "ncmoe=32", "N-CPU-MOE: 32\n"),
        ("{\"port\": 1, \"ngl\": 3}", "n_gpu_layers=all", "{\"port\": 1, \"ngl\": all}"),
        ("parallel:  # soon\n", "parallel=2", "parallel: 2  # soon\n"),
        ("parallel:\n  # why\n  1\n", "parallel=2", "# why\nparallel: 2\n"),
        ("ctx: 32k\n", "ctx_size=65536", "ctx: 64k\n"),
        ("ctx: 32k\n", "ctx_size=65792", "ctx: 65792\n"),
        ("speculative:\n  ngl: 1 # x\n", "speculative.n_gpu_layers=0", "speculative:\n  ngl: 0 # x\n"),
        ("alias: |\n  a # b\nport: 1\n", "alias='on: #'", "alias: \"on: #\"\nport: 1\n"),
        ("threads: &n 4\nparallel: *n # same\n", "parallel=2", "threads: &n 4\nparallel: 2 # same\n"),
    ]);
}

#[test]
fn a_list_keeps_its_style_and_its_comments() {
    check(&[
        ("tensor_split: [1,1] # even\n", "tensor_split=[30,11]", "tensor_split: [30,11] # even\n"),
        ("tensor_split:\n- 1 # a\n- 1 # b\n", "tensor_split=[3,2]", "tensor_split:\n- 3 # a\n- 2 # b\n"),
        ("tensor_split:\n- 1 # a\n- 1 # b\n", "tensor_split=[3,2,1]", "# a\ntensor_split: [3, 2, 1] # b\n"),
        ("tensor_split: 3,1\n", "tensor_split=[3,2]", "tensor_split: [3, 2]\n"),
    ]);
}

#[test]
fn one_context_key_takes_the_place_of_the_other() {
    check(&[
        ("ctx: 4096 # short\n", "ctx_per_slot=512", "ctx_per_slot: 512 # short\n"),
        ("ctx_per_slot: 4096\nctx_size: null\n", "ctx_size=512", "ctx_size: 512\n"),
        ("port: 1\n", "ctx_per_slot=512", "port: 1\nctx_per_slot: 512\n"),
    ]);
}

#[test]
fn a_missing_key_is_added_in_the_style_around_it() {
    check(&[
        ("", "parallel=2", "parallel: 2\n"),
        ("# only this", "parallel=2", "# only this\nparallel: 2\n"),
        ("port: 1", "parallel=2", "port: 1\nparallel: 2"),
        ("---\n  port: 1 # a\n\n# end\n...\n", "parallel=2", "---\n  port: 1 # a\n  parallel: 2\n\n# end\n...\n"),
        ("env:\n  A: |\n    x\n", "parallel=2", "env:\n  A: |\n    x\nparallel: 2\n"),
        ("gpus: [\n  0,\n]\n", "parallel=2", "gpus: [\n  0,\n]\nparallel: 2\n"),
        ("{port: 1, } # a\n", "parallel=2", "{port: 1, parallel: 2, } # a\n"),
        ("{}", "parallel=2", "{parallel: 2}"),
        ("port: 1\n", "speculative.n_max=2", "port: 1\nspeculative: {n_max: 2}\n"),
        (
            "speculative:\n    n_min: 1\nport: 1\n",
            "speculative.n_max=2",
            "speculative:\n    n_min: 1\n    n_max: 2\nport: 1\n",
        ),
        ("x-a: &a {parallel: 1}\n<<: *a\n", "parallel=2", "x-a: &a {parallel: 1}\nparallel: 2\n<<: *a\n"),
        (
            "x-a: &a {top_k: 1}\nsampling: *a\n",
            "sampling.top_k=2",
            "x-a: &a {top_k: 1}\nsampling: {<<: *a, top_k: 2}\n",
        ),
    ]);
}

#[test]
fn an_unset_key_goes_unless_it_would_then_be_inherited() {
    check(&[
        ("port: 1\ncpu_moe: true\nthreads: 2\n", "cpu_moe=null", "port: 1\nthreads: 2\n"),
        ("cpu_moe: true # all\nport: 1\n", "cpu_moe=null", "# all\nport: 1\n"),
        ("{cpu_moe: true, port: 1}", "cpu_moe=null", "{port: 1}"),
        ("{port: 1, cpu_moe: true}", "cpu_moe=null", "{port: 1}"),
        ("extends: base\n", "cpu_moe=null", "extends: base\ncpu_moe: null\n"),
        ("extends: base\n", "speculative=null", "extends: base\nspeculative: null\n"),
        ("speculative:\n  # slow\n  type: ngram-mod\nport: 1\n", "speculative=null", "# slow\nport: 1\n"),
        ("extends: base\nspeculative:\n  n_min: 1\n", "speculative.n_min=null", "extends: base\n"),
    ]);
}

#[test]
fn a_flag_or_a_variable_that_would_overrule_the_key_gives_way_to_it() {
    check(&[
        ("extra_args: [-ub, 64, --jinja]\n", "ubatch_size=256", "extra_args: [--jinja]\nubatch_size: 256\n"),
        (
            "extra_args:\n  - --jinja\n  - -ub # small\n  - 64\n",
            "ubatch_size=256",
            "extra_args:\n  - --jinja\nubatch_size: 256\n  # small\n",
        ),
        ("extra_args: --jinja -ub 64 # x\n", "ubatch_size=256", "extra_args: \"--jinja\" # x\nubatch_size: 256\n"),
        ("extends: base\n", "ubatch_size=256", "extends: base\nextra_args: [\"--jinja\"]\nubatch_size: 256\n"),
        ("extra_args: [--no-mmap]\n", "load_mode=mmap", "extra_args: []\nload_mode: mmap\n"),
        ("env: {A: b, LLAMA_ARG_CPU_MOE: 1}\n", "cpu_moe=null", "env: {A: b}\n"),
    ]);
}

#[test]
fn the_mark_the_line_endings_and_the_encoding_stay() {
    let (before, after) = ("\u{feff}# é\r\nncmoe: 1\r\n", "\u{feff}# é\r\nncmoe: 2\r\nparallel: 3\r\n");
    let savings: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| text.replace('\n', "").into(),
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| text.encode_utf16().skip(1).flat_map(u16::to_le_bytes).collect(),
    ];
    for save in savings {
        assert_eq!(try_edit(&save(before), &["n_cpu_moe=2", "parallel=3"]), Ok(save(after)));
    }
}

#[test]
fn an_edit_that_would_reach_another_key_through_an_anchor_is_refused() {
    assert!(try_edit(b"parallel: &n 4\nthreads: *n\n", &["parallel=2"]).is_err());
}

const ENTRIES: [&str; 9] = [
    "ncmoe: 3 # c1\n",
    "# c2\n\nctx_per_slot: 2k\n",
    "tensor_split:\n  # c3\n  - 1\n  - 2 # c4\n",
    "extra_args: [ # c5\n  -np, 2, # c6\n  --cpu-moe\n]\n",
    "speculative:\n    type: ngram-mod # c7\n    n_max: 3\n",
    "sampling: {top_k: 1, # c8\n  min_p: 0}\n",
    "grammar: >\n  root ::= \"a\"\n",
    "extends: base # c9\n",
    "ubatch_size:\n",
];
const ASSIGNMENTS: [&str; 11] = [
    "n_cpu_moe=40",
    "ctx_size=1000",
    "tensor_split=[4,5]",
    "tensor_split=[4,5,6]",
    "parallel=7",
    "cpu_moe=null",
    "speculative.n_max=9",
    "speculative=null",
    "sampling.top_k=null",
    "sampling.min_p=null",
    "ubatch_size=256",
];

proptest! {
    #![proptest_config(seeded(300))]

    /// The edit reads the file back itself, and fails unless it means what was asked.
    #[test]
    fn any_edits_succeed_and_lose_no_comment(
        entries in subsequence(ENTRIES.to_vec(), 0..=9).prop_shuffle(),
        assignments in subsequence(ASSIGNMENTS.to_vec(), 1..5),
        newline in select(vec!["\n", "\r\n"]),
    ) {
        let before = entries.concat().replace('\n', newline);
        let after = String::from_utf8(try_edit(before.as_bytes(), &assignments).unwrap()).unwrap();
        prop_assert_eq!(before.matches("# c").count(), after.matches("# c").count(), "{}", after);
        prop_assert!(before.is_empty() || !after.replace(newline, "").contains(['\r', '\n']), "{after:?}");
    }
}
