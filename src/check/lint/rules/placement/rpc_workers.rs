use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "rpc-workers",
    severity: Severity::Error,
    summary: "A server is given RPC workers, which fleet does not manage.",
    why: "fleet names each server's cards with `--device`, so the workers would be left unused, and the whole model \
          would go on this host. Their memory is not in any estimate either.",
    bad: "extra_args: [--rpc, 'worker:50052']",
    good: "gpus: [0, 1]",
    can_be_allowed: false,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    if let Some(span) = server.passes(&["--rpc"]) {
        let message = "fleet does not manage RPC workers, and its own `--device` would leave them unused";
        sink.add(span, message, "remove `--rpc` and fit the model on this host, or run this server outside the fleet");
    }
    Ok(())
}
