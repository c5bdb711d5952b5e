//! Keeps an input's secrets out of profiles and reports. It errs on the side of hiding.

use super::is_known;
use crate::base::secret::{self, looks_secret};

/// Beside those that lint knows. A script may call a secret anything.
const NAME_ENDINGS: [&str; 8] = ["KEY", "KEYS", "APIKEY", "PASS", "PW", "AUTH", "AUTHORIZATION", "CODE"];
/// A shorter one would also be found inside ordinary words, or in a name that it happens to equal.
const SHORTEST_IN_PROSE: usize = 4;
const SHORTEST_IN_VALUES: usize = 8;
const STARS: &str = "***";

pub fn is_secret_name(name: &str) -> bool {
    let last = name.rsplit(['_', '-']).next().unwrap_or_default().to_ascii_uppercase();
    secret::is_secret_name(name) || NAME_ENDINGS.contains(&last.as_str())
}

/// A message or a comment, without whatever follows a secret's name.
pub fn starred(text: &str) -> String {
    // In prose, "key:" is an ordinary word, and a flag in backquotes has no value after it.
    let is_name = |name: &str| is_secret_name(name) && !["key", "code", "pass"].contains(&name);
    let mut places = secret::places(text, is_name);
    places.retain(|place| !text[place.clone()].starts_with(['`', '$']));
    places.sort_by_key(|place| place.start);
    let (mut result, mut done) = (String::new(), 0);
    for place in places {
        if place.start >= done {
            result.extend([&text[done..place.start], STARS]);
        }
        let closes_quote = usize::from(text[place.clone()].ends_with('`'));
        done = done.max(place.end - closes_quote);
    }
    result + &text[done..]
}

/// The values that are known to be secrets, wherever else they turn up.
#[derive(Clone, Debug, Default)]
pub struct KnownSecrets(Vec<String>);

impl KnownSecrets {
    const MOST: usize = 256;

    /// llama-server takes several keys with commas between them.
    pub fn add(&mut self, value: &str) {
        let keys = value.split(',').map(str::trim).filter(|key| key.len() >= SHORTEST_IN_PROSE && is_known(key));
        for key in keys.filter(|key| !key.starts_with(['/', '~', '*'])).take(KnownSecrets::MOST) {
            if !self.0.iter().any(|known| known == key) {
                self.0.push(key.into());
            }
        }
    }

    pub fn are_in(&self, value: &str) -> bool {
        looks_secret(value) || self.0.iter().any(|secret| secret.len() >= SHORTEST_IN_VALUES && value.contains(secret))
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text: String, secret| text.replace(secret, STARS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_value_is_hidden() {
        assert_eq!(starred("OLD_KEY=abc"), "OLD_KEY=***");
        assert_eq!(starred("it is `--api-key abc` or nothing"), "it is `--api-key ***` or nothing");
        assert_eq!(starred("`--api-key` was left out"), "`--api-key` was left out");
    }
}
