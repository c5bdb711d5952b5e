use std::collections::BTreeSet;

use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "draft-type",
    severity: Severity::Error,
    summary: "`speculative.type` and the draft do not go together, so nothing will be drafted.",
    why: "The server loads the draft, logs one line and serves without it, or for `draft-mtp` exits. Newer builds \
          need a type even for an ordinary draft.",
    bad: "model: qwen3-30b-a3b-q4_k_m.gguf\nspeculative: {model: qwen3-0.6b-q8_0.gguf}",
    good: "model: qwen3-30b-a3b-q4_k_m.gguf\nspeculative: {model: qwen3-0.6b-q8_0.gguf, type: draft-simple}",
    can_be_allowed: true,
    check: Check::Server(check),
};

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let types: Vec<SpecType> = server.settings().spec_types().filter(|kind| kind.needs_draft()).collect();
    let span = server.place(Key::SpecType);
    if !server.profile.is_whole {
        return Ok(());
    }
    if types.iter().filter(|kind| kind.is_block()).collect::<BTreeSet<_>>().len() > 1 {
        sink.add(span, "two types of the DFlash family cannot be combined", "keep `draft-dflash`, which runs them all");
        return Ok(());
    }
    let Some(draft) = server.digest(Key::DraftModel)? else { return check_without_file(server, &types, sink) };
    let drafter = Drafter::of(draft);
    let help = format!("write `type: {}` under `speculative`", drafter.own_type().name());
    if let Some(wrong) = types.iter().find(|&&kind| !drafter.runs_as(kind)) {
        sink.add(span, format!("this draft cannot run as `{}`", wrong.name()), help)
            .with_related(server.place(Key::DraftModel), "the draft");
    } else if types.is_empty() && !is_type_implied(server, draft)? {
        sink.add(server.place(Key::DraftModel), "with no type, this draft is loaded and never used", help);
    }
    let lacks_confidence = draft.metadata.get("has_confidence_head").and_then(|value| value.integer()) == Some(0);
    if lacks_confidence && server.settings().float(Key::DraftPMin) > Some(0.0) {
        let message = "this draft has no confidence head, and fails with a `p_min`";
        sink.add(server.place(Key::DraftPMin), message, "write `p_min: 0`");
    }
    Ok(())
}

fn check_without_file(server: &Server, types: &[SpecType], sink: &mut Sink) -> Result<(), Blocker> {
    let span = server.place(Key::SpecType);
    for &kind in types {
        if kind != SpecType::Mtp {
            let message = format!("`{}` needs a draft, and there is none", kind.name());
            sink.add(span, message, "name one as `model` under `speculative`");
        } else if server.model()?.nextn_layers() == 0 {
            let help = "use a file that was converted with its MTP layers, or another type, such as `ngram-mod`";
            sink.add(span, "this model has no MTP layers", help).with_related(server.place(Key::Model), "the model");
        }
    }
    Ok(())
}

fn is_type_implied(server: &Server, draft: &Digest) -> Result<bool, Blocker> {
    let build = server.known_build()?;
    Ok(match Drafter::of(draft) {
        Drafter::Simple | Drafter::Mtp if !build.has_trait(ReleaseTrait::NeedsDraftType) => true,
        Drafter::Simple | Drafter::Eagle => false,
        Drafter::Mtp | Drafter::Block(_) => {
            build.has_trait(ReleaseTrait::InfersDraftType) && !server.sets(Key::SpecType) && draft.identity.shards == 1
        }
    })
}
