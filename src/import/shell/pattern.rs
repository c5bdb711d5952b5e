//! The shell's patterns: `*`, `?` and `[a-z]`, with a backslash before what is literal.

/// Matching takes the product of two lengths, and trimming matches once for each character.
pub fn cost(pattern: &str, text: &str) -> usize {
    (pattern.len() + 1).saturating_mul(text.len() + 1)
}

pub fn literal(text: &str) -> String {
    text.chars().flat_map(|c| "*?[\\".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

pub fn is_literal(pattern: &str) -> bool {
    !pattern.contains(['*', '?', '[', '\\'])
}

pub fn matches(mut pattern: &str, mut text: &str) -> bool {
    // What follows the last `*`, and the text that it has not swallowed yet.
    let mut retry: Option<(&str, &str)> = None;
    loop {
        if let Some(after) = pattern.strip_prefix('*') {
            (pattern, retry) = (after, Some((after, text)));
            continue;
        }
        let Some(next) = text.chars().next() else { return pattern.is_empty() };
        match (match_one(pattern, next), retry) {
            (Some(after), _) => (pattern, text) = (after, &text[next.len_utf8()..]),
            (None, Some((after_star, unswallowed))) => {
                (pattern, text) = (after_star, &unswallowed[unswallowed.ceil_char_boundary(1)..]);
                retry = Some((pattern, text));
            }
            (None, None) => return false,
        }
    }
}

/// The rest of the pattern, if its start matches the character.
fn match_one(pattern: &str, found: char) -> Option<&str> {
    let mut rest = pattern.chars();
    let is_match = match rest.next()? {
        '?' => true,
        '\\' => rest.next()? == found,
        '[' if let Some((set, after)) = rest.as_str().split_once(']') => {
            let members: Vec<char> = set.strip_prefix(['!', '^']).unwrap_or(set).chars().collect();
            let is_in_range = members.windows(3).any(|range| range[1] == '-' && (range[0]..=range[2]).contains(&found));
            rest = after.chars();
            (is_in_range || members.contains(&found)) != set.starts_with(['!', '^'])
        }
        wanted => wanted == found,
    };
    is_match.then_some(rest.as_str())
}

/// `${text#pattern}` and its like.
pub fn trim<'a>(text: &'a str, operator: &str, pattern: &str) -> &'a str {
    let mut cuts: Vec<_> = (0..=text.len()).filter_map(|offset| text.split_at_checked(offset)).collect();
    if ["##", "%"].contains(&operator) {
        cuts.reverse();
    }
    let mut sides =
        cuts.into_iter().map(|(head, tail)| if operator.starts_with('#') { (head, tail) } else { (tail, head) });
    sides.find(|(cut, _)| matches(pattern, cut)).map_or(text, |(_, kept)| kept)
}

/// `${text/pattern/with}` and its like.
pub fn replace(text: &str, operator: &str, pattern: &str, with: &str) -> String {
    if operator == "/%" {
        let kept = trim(text, "%%", pattern);
        return if kept.len() < text.len() || pattern.is_empty() { format!("{kept}{with}") } else { text.into() };
    }
    let (mut result, mut rest) = (String::new(), text);
    while let Some(next) = rest.chars().next() {
        let after = trim(rest, "##", pattern);
        if after.len() < rest.len() || (operator == "/#" && pattern.is_empty()) {
            (result, rest) = (result + with, after);
            if operator != "//" {
                break;
            }
        } else if operator == "/#" {
            break;
        } else {
            result.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    result + rest
}
