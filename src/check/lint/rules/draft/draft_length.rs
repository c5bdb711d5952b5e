use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "draft-length",
    severity: Severity::Warning,
    summary: "A draft's length or match length defeats itself.",
    why: "A minimum above the maximum discards drafts. A block draft is cut to its trained block, though memory is \
          taken for the length that was asked. `ngram-mod` drafts poorly from a match of under 16 tokens.",
    bad: "speculative: {type: ngram-mod, ngram_mod_n_max: 32}",
    good: "speculative: {type: ngram-mod, ngram_mod_n_max: 32, ngram_mod_n_min: 16}",
    can_be_allowed: true,
    check: Check::Server(check),
};

const SHORTEST_GOOD_MATCH: i64 = 16;

fn check(server: &Server, sink: &mut Sink) -> Result<(), Blocker> {
    let settings = server.settings();
    let uses_ngram_mod = settings.drafts_with(SpecType::NgramMod);
    if server.caches().count() > 1 {
        check_bounds(server, Key::DraftNMin, Key::DraftNMax, sink)?;
    }
    if uses_ngram_mod {
        check_bounds(server, Key::NgramModNMin, Key::NgramModNMax, sink)?;
    }
    if let Some(tokens @ ..SHORTEST_GOOD_MATCH) = settings.int(Key::NgramModNMatch).filter(|_| uses_ngram_mod) {
        let message = format!("a match of {tokens} tokens is too short to draft well from");
        sink.add(server.place(Key::NgramModNMatch), message, format!("write {SHORTEST_GOOD_MATCH} or more"));
    }
    if let Some(asked) = settings.int(Key::DraftNMax)
        && let Some(longest) =
            server.digest(Key::DraftModel)?.and_then(longest_draft).filter(|&longest| asked as u64 > longest)
    {
        let message = format!("this draft makes at most {longest} tokens at once, not {asked}");
        sink.add(server.place(Key::DraftNMax), message, format!("write `n_max: {longest}`"));
    }
    Ok(())
}

fn check_bounds(server: &Server, min: Key, max: Key, sink: &mut Sink) -> Result<(), Blocker> {
    if !server.sets(min) && !server.sets(max) {
        return Ok(());
    }
    let value = |key| match server.settings().int(key) {
        None => server.known_build().map(|build| build.default_of(key)?.as_int()),
        set => Ok(set),
    };
    if let Some((least, most)) = value(min)?.zip(value(max)?).filter(|(least, most)| least > most) {
        let message = format!("`{}` is {least}, which is above the `{}` of {most}", min.name(), max.name());
        sink.add(server.place(if server.sets(min) { min } else { max }), message, "set both, with the minimum lower")
            .with_related(server.place(max), "the maximum");
    }
    Ok(())
}

/// A block starts with the last accepted token, from which only DSpark drafts too.
fn longest_draft(draft: &Digest) -> Option<u64> {
    let Drafter::Block(variant) = Drafter::of(draft) else { return None };
    draft.count("block_size")?.checked_sub(u64::from(variant != SpecType::Dspark))
}
