//! What a build said takes the place of the replay, and corrects it nearby.

use llama_fleet::base::MIB;
use llama_fleet::estimate::{Confidence, Estimate, Note, Provenance};
use llama_fleet::llama::{Breakdown, Sizes};

use crate::server::Server;

fn unknown(args: &str) -> Estimate {
    let mut server = Server::new("llama31-8b-q4_k_m", &format!("-np 1 {args}"));
    server.model.architecture = "llama9".into();
    server.estimate()
}

fn said(context_mib: u64, compute_mib: u64) -> Breakdown {
    Breakdown { gpus: [(0, Sizes { weights_mib: 4400, context_mib, compute_mib })].into(), ..Breakdown::default() }
}

#[test]
fn an_answer_settles_a_guess_and_narrows_its_margin() {
    let (guess, mut settled) = (unknown("-c 8192"), unknown("-c 8192"));
    settled.adopt(&said(300, 900));
    assert_eq!(settled.breakdown(false), said(300, 900));
    assert_eq!((settled.confidence, &settled.notes[..]), (Confidence::Modelled, &[Note::Probed][..]));
    assert!(2 * settled.devices[0].margin < guess.devices[0].margin);
}

#[test]
fn a_draft_that_the_build_left_out_and_a_projector_are_still_counted() {
    let mut estimate = unknown("-c 8192 -md @qwen3-0.6b-q8_0 --mmproj @mmproj-gemma3-12b-f16");
    let others = estimate.devices[0].draft.total() + estimate.devices[0].projector.total();
    estimate.adopt(&said(300, 900));
    assert!((estimate.devices[0].buffers.total() - others).abs_diff(5600 * MIB) < 8 * MIB);
}

#[test]
fn nearby_settings_are_corrected_and_stay_a_guess() {
    let replayed = unknown("-c 8192").breakdown(false);
    let mut longer = unknown("-c 16384");
    longer.correct(&said(3 * replayed.gpus[&0].context_mib, 900), &replayed);
    assert_eq!(longer.breakdown(false).gpus[&0].context_mib, 6 * replayed.gpus[&0].context_mib);
    assert_eq!((longer.confidence, longer.source()), (Confidence::Guessed, Provenance::CorrectedReplay));
}

#[test]
fn no_figure_in_a_lock_overflows() {
    for mib in [0, u64::MAX] {
        let mut estimate = unknown("-c 8192 -md @qwen3-0.6b-q8_0");
        let extreme = Breakdown { counts_draft: true, ram_context_mib: mib, ..said(mib, mib) };
        estimate.correct(&extreme, &said(u64::MAX - mib, 1));
        estimate.adopt(&extreme);
        assert!(estimate.devices[0].budget() > 4400 * MIB);
    }
}
