use crate::check::lint::prelude::*;
use crate::estimate::RamVerdict;

pub static RULE: Rule = Rule {
    id: "mapped-experts",
    severity: Severity::Note,
    summary: "Experts that stay in RAM are mapped from the file, although there is room to load them.",
    why: "Prefill copies them to the card, which is faster from pinned memory. Setting `load_mode` either way ends \
          this note.",
    bad: "model: qwen3-30b-a3b-q4_k_m.gguf\ncpu_moe: true",
    good: "model: qwen3-30b-a3b-q4_k_m.gguf\ncpu_moe: true\nload_mode: none",
    can_be_allowed: true,
    check: Check::Fleet(check),
};

fn check(survey: &Survey, sink: &mut Sink) {
    for host in &survey.fleet.hosts {
        let account = &survey.ledger(host).ram;
        if account.verdict() != RamVerdict::Fits {
            continue;
        }
        for server in account.charges.iter().filter_map(|(name, _)| survey.server(name)) {
            let settings = server.settings();
            let key = if settings.is_on(Key::CpuMoe) { Key::CpuMoe } else { Key::NCpuMoe };
            let keeps_experts = key == Key::CpuMoe || settings.int(key) > Some(0);
            let has_experts = || server.model().is_ok_and(|model| model.tensors.iter().any(TensorGroup::is_expert));
            if keeps_experts && server.has_cards() && !settings.has(Key::LoadMode) && has_experts() {
                let help = "add `load_mode: none` for faster prefill, or `load_mode: mmap` for a faster start";
                sink.add(server.place(key), "the experts in RAM are mapped from the file", help).about([server.name()]);
            }
        }
    }
}
