//! Made-up prose for a prompt. A text that repeats would send every token to the same experts, and flatter a draft.

const PEOPLE: &str = "the harbour master|a tired surveyor|her brother|the new clerk|an old chemist|the ferry's cook|\
    a visiting judge|the night nurse|their neighbour|a young engineer|the orchestra's librarian|one of the miners|\
    the bishop's driver";
const DEEDS: &str = "measured|borrowed|repaired|forgot|described|sold|counted|painted|questioned|buried|translated|\
    photographed|weighed|returned|discovered|insured|dismantled";
const THINGS: &str = "a copper kettle|the eastern bridge|seven sacks of barley|the tide tables|an unsigned letter|\
    the schoolhouse clock|a map of the marshes|the spare generator|last year's accounts|a crate of violins|\
    the vaccine samples|an iron staircase|the fossil collection|two lame horses|the lighthouse lens|a chess problem|\
    the railway timetable|a jar of saffron|the source code";
const TIMES: &str = "before dawn|during the flood|on a Tuesday in March|after the election|while the market slept|\
    without any help|in a great hurry|for the third time|against all advice|as the snow began|at some expense";
const ENDINGS: &str = ".|, and|, because|.|, although|, so|.\n\n";

/// At least this many words, and so at least this many tokens. The same seed gives the same text.
pub fn words(count: usize, seed: u64) -> String {
    let mut state = seed;
    let mut pick = |choices: &'static str| {
        // Knuth's multiplier for MMIX; the low bits of such a generator cycle quickly.
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        choices.split('|').nth((state >> 33) as usize % choices.split('|').count()).unwrap_or_default()
    };
    let (mut text, mut written) = (String::new(), 0);
    while written < count {
        let mut clause = format!("{} {} {} {}{} ", pick(PEOPLE), pick(DEEDS), pick(THINGS), pick(TIMES), pick(ENDINGS));
        if text.is_empty() || text.trim_end().ends_with('.') {
            clause[..1].make_ascii_uppercase();
        }
        written += clause.split_whitespace().count();
        text += &clause;
    }
    text
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_is_long_enough_repeatable_and_never_repeats_a_passage() {
        let text = words(8192, 1);
        assert_eq!(text, words(8192, 1));
        assert_ne!(text, words(8192, 2));
        let all: Vec<&str> = text.split_whitespace().collect();
        assert!(all.len() >= 8192);
        assert_eq!(all.windows(24).collect::<BTreeSet<_>>().len(), all.windows(24).len());
    }
}
