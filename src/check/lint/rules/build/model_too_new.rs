use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "model-too-new",
    severity: Severity::Error,
    summary: "The runtime does not know the model's architecture.",
    why: "The server would stop at once. `fleet lock` asks each build about each model of its host.",
    bad: "runtime: older\nmodel: kimi-k3-cut-mxfp4.gguf",
    good: "runtime: cuda\nmodel: kimi-k3-cut-mxfp4.gguf",
    can_be_allowed: false,
    check: Check::Server(check),
};

/// A `help_file`, or a lock of release 0.1, says nothing of this. Other rules report a model that is not known.
fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let Ok(build) = &server.build else { return Ok(()) };
    for key in [Key::Model, Key::DraftModel] {
        let Ok(Some(Digest { architecture, .. })) = server.digest(key) else { continue };
        if build.features.architectures.get(architecture) == Some(&false) {
            let runtime = &server.profile.runtime;
            let message = format!("runtime `{}` cannot load the architecture `{architecture}`", runtime.name);
            sink.add(server.place(key), message, "use a newer build, and run `fleet lock --update`")
                .with_related(runtime.place_of_supply(), "the build");
        }
    }
    Ok(())
}
