//! Reads a reply's token counts as it passes, from its two ends, where every API puts them.

const HEAD_BYTES: usize = 512;
const TAIL_BYTES: usize = 1024;

#[derive(Default)]
pub struct ReplyEnds {
    head: Vec<u8>,
    tail: Vec<u8>,
}

impl ReplyEnds {
    pub fn add(&mut self, bytes: &[u8]) {
        self.head.extend(bytes.iter().take(HEAD_BYTES - self.head.len()));
        let bytes = &bytes[bytes.len().saturating_sub(TAIL_BYTES)..];
        self.tail.drain(..(self.tail.len() + bytes.len()).saturating_sub(TAIL_BYTES));
        self.tail.extend_from_slice(bytes);
    }

    /// Of the prompt, cached ones included, and generated.
    pub fn tokens(&self) -> [u64; 2] {
        let ends = [&self.tail, &self.head].map(|end| String::from_utf8_lossy(end));
        // In what a model wrote, the quote before the colon would be escaped.
        let figure = |name: &str| {
            let after = ends.iter().find_map(|end| end.rsplit_once(&format!("\"{name}\":")))?.1.trim_start();
            after.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok()
        };
        let with_cached = |name, cached| Some(figure(name)?.saturating_add(figure(cached).unwrap_or(0)));
        let prompt = figure("prompt_tokens")
            .or_else(|| with_cached("prompt_n", "cache_n"))
            .or_else(|| with_cached("input_tokens", "cache_read_input_tokens"));
        let generated = ["completion_tokens", "predicted_n", "output_tokens"].into_iter().find_map(figure);
        [prompt, generated].map(Option::unwrap_or_default)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(head: &str, tail: &str) -> [u64; 2] {
        let mut ends = ReplyEnds::default();
        let reply = format!(r#"{head}{}{tail}"#, r#"{"content":"\"prompt_tokens\":999"}"#.repeat(100));
        reply.as_bytes().chunks(7).for_each(|chunk| ends.add(chunk));
        ends.tokens()
    }

    #[test]
    fn each_apis_figures_are_read_across_chunks() {
        assert_eq!(
            tokens("", r#"{"usage":{"completion_tokens":3,"prompt_tokens":12},"timings":{"prompt_n":2}}"#),
            [12, 3]
        );
        assert_eq!(tokens("", r#"{"timings":{"cache_n":10,"prompt_n":2,"predicted_n": 3}}"#), [12, 3]);
        let start = r#"{"usage":{"cache_read_input_tokens":10,"input_tokens":2,"output_tokens":0}}"#;
        assert_eq!(tokens(start, r#"{"usage":{"output_tokens":3}}"#), [12, 3]);
        assert_eq!(tokens("", ""), [0, 0]);
    }
}
