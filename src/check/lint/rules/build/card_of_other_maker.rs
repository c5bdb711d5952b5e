use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "card-of-other-maker",
    severity: Severity::Error,
    summary: "A server is given a card that its back end cannot drive.",
    why: "CUDA drives only NVIDIA's cards, and ROCm only AMD's. Vulkan drives all.",
    bad: "gpus: [1]\n# fleet.yaml\nhosts: {den: {gpus: [{card: RTX 3090}, {card: RX 7900 XTX}]}}",
    good: "gpus: [0]\n# fleet.yaml\nhosts: {den: {gpus: [{card: RTX 3090}, {card: RX 7900 XTX}]}}",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let (profile, backend) = (server.profile, server.profile.runtime.backend);
    let (Ok(indices), Ok(cards)) = (&server.gpus, server.cards()) else { return Ok(()) };
    for (index, gpu) in indices.iter().zip(cards).filter(|(_, gpu)| !gpu.card.works_with(backend)) {
        let message = format!("card {index} is a {}, which {} cannot drive", gpu.card.name, backend.name());
        let cure = format!("choose other `gpus`, or a runtime for {}", gpu.card.usual_backend().name());
        sink.add(profile.place("gpus").unwrap_or(profile.runtime.place("backend")), message, cure);
    }
    Ok(())
}
