use crate::base::count;
use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "tensor-split",
    severity: Severity::Error,
    summary: "`tensor_split` does not have one share for each card.",
    why: "llama-server ignores surplus shares in silence, so the cards that remain take all the layers. A card \
          with no share stays idle, which is a warning.",
    bad: "gpus: [0, 1]\ntensor_split: [1, 1, 1]",
    good: "gpus: [0, 1]\ntensor_split: [1, 1]",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let shares: Vec<f64> = server.settings().items(Key::TensorSplit).iter().filter_map(Value::as_float).collect();
    if !server.sets(Key::TensorSplit) || shares.is_empty() || !server.has_cards() {
        return Ok(());
    }
    // The cards that a profile lists can be counted, whether or not its host has them.
    let cards = server.profile.gpus.as_ref().map_or_else(|| server.card_count(), |gpus| Ok(gpus.len()))?;
    let span = server.place(Key::TensorSplit);
    let help = "write one share for each card, in the order of `gpus`";
    if shares.iter().all(|&share| share == 0.0) {
        sink.add(span, "with every share 0, the split depends on the memory that is free at start", help);
    } else if shares.len() != cards {
        let message = format!("`tensor_split` has {} for {}", count(shares.len(), "share"), count(cards, "card"));
        sink.add(span, message, help)
            .warning_if(shares.iter().skip(cards).all(|&share| share == 0.0))
            .with_related(server.profile.place_or_start("gpus"), "the cards");
    }
    Ok(())
}
