use itertools::Itertools;

use crate::check::lint::prelude::*;
use crate::llama::CardCode;

pub static RULE: Rule = Rule {
    id: "no-code-for-card",
    severity: Severity::Error,
    summary: "The runtime was not compiled for one of the server's cards.",
    why: "A CUDA build runs on the generations that it was compiled for. On an older card it loads, and crashes at \
          its first request. On a newer one the driver may be able to translate it, which is a warning.",
    bad: "runtime: older\n# fleet.yaml\nhosts: {den: {gpus: [{card: P40}]}}",
    good: "runtime: older\n# fleet.yaml\nhosts: {den: {gpus: [{card: RTX 4090}]}}",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let runtime = &server.profile.runtime;
    let (Ok(build), Ok(cards), Backend::Cuda) = (&server.build, server.cards(), runtime.backend) else { return Ok(()) };
    for (name, capability) in cards.iter().filter_map(|gpu| Some((&gpu.card.name, gpu.card.capability?))).unique() {
        let Some(code @ (CardCode::Absent | CardCode::OnlyEarlier)) = build.features.code_for(capability) else {
            continue;
        };
        let built = build.features.cuda_architectures.iter().join(", ");
        let message = format!("runtime `{}` was compiled for {built}, and the {name} is {capability}", runtime.name);
        let help = format!("build it with {capability} in `CMAKE_CUDA_ARCHITECTURES`, as `source` does by itself");
        sink.add(runtime.place_of_supply(), message, help).warning_if(code == CardCode::OnlyEarlier);
    }
    Ok(())
}
