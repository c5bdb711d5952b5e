//! Writes settings as the flags that one build wants.

use itertools::Itertools;

use super::dialect::DialectRules;
use super::settings::as_switches;
use super::{Build, Key, Kind, Settings, SpecType, Value};

/// More layers than any model has, for builds that do not know `all`.
const EVERY_LAYER: &str = "999";

/// A setting that a build cannot be told.
#[derive(Clone, Debug, PartialEq)]
pub enum Unsupported {
    Flag(Key),
    Word { key: Key, word: String, accepted: Vec<String> },
}

#[derive(Debug, Default, PartialEq)]
pub struct Spelled {
    /// Each flag with its values.
    pub flags: Vec<Vec<String>>,
    /// These are still in `flags`, in the newest spelling, so that nothing is dropped in silence.
    pub unsupported: Vec<Unsupported>,
}

/// Spells every setting. With no build, the newest spellings are used.
pub fn spell(settings: &Settings, build: Option<&Build>) -> Spelled {
    let mut speller = Speller { build, settings, spelled: Spelled::default() };
    settings.iter().for_each(|(key, value)| speller.setting(key, value));
    speller.spelled
}

struct Speller<'a> {
    build: Option<&'a Build>,
    settings: &'a Settings,
    spelled: Spelled,
}

impl Speller<'_> {
    fn setting(&mut self, key: Key, value: &Value) {
        let lacks_flag = self.build.is_some_and(|build| !build.supports(key));
        let dialect = self.build.and_then(Build::dialect);
        match (key, value) {
            (Key::SpecType, _) if let Some(dialect) = dialect => self.stages(dialect, value),
            _ if dialect.is_some_and(|dialect| self.is_in_stage(dialect, key)) => {}
            (_, Value::Bool(on)) if let Some(words) = dialect.and_then(|dialect| dialect.words_of_switch(key)) => {
                self.push(key, [words[usize::from(*on)].into()])
            }
            // Such a build never adjusts its settings, and keeps no prompts in RAM.
            (Key::Fit, _) | (Key::CacheRam, Value::Int(0)) if lacks_flag => {}
            (Key::LoadMode, Value::Text(mode)) if lacks_flag => self.older_load_mode(mode),
            (Key::SpecType, _) => self.speculation(value),
            (_, Value::Bool(on)) => self.switch(key, *on),
            _ => match key.setting().kind {
                Kind::Repeated(_) => value.items().iter().for_each(|item| self.valued(key, item)),
                _ if value.items().is_empty() => {}
                _ => self.valued(key, value),
            },
        }
    }

    fn older_load_mode(&mut self, mode: &str) {
        for &(key, on) in as_switches(mode) {
            if self.build.is_some_and(|build| build.supports(key)) {
                self.switch(key, on);
            } else {
                let accepted = ["none", "mmap", "mlock", "mmap+mlock"].map(String::from).into();
                self.spelled.unsupported.push(Unsupported::Word { key: Key::LoadMode, word: mode.into(), accepted });
                self.push(Key::LoadMode, [mode.to_owned()]);
            }
        }
    }

    /// Builds from before `draft-simple` had a name use any draft that they are given.
    fn speculation(&mut self, types: &Value) {
        let is_implied = |word: &str| {
            matches!(SpecType::named(word), Some(SpecType::Simple | SpecType::None))
                && self.build.is_some_and(|build| !build.words(Key::SpecType).iter().any(|known| known == word))
        };
        let named: Vec<Value> = types.items().iter().filter(|item| !is_implied(&item.to_string())).cloned().collect();
        if !named.is_empty() {
            self.valued(Key::SpecType, &Value::List(named));
        }
    }

    fn stages(&mut self, dialect: &DialectRules, types: &Value) {
        let options = dialect.stage_options.iter();
        let options = options.filter_map(|(key, name)| Some(format!("{name}={}", self.settings.get(*key)?))).join(",");
        for word in types.items().iter().map(Value::to_string) {
            let kind = SpecType::named(&word);
            let stage = match kind.and_then(|kind| dialect.stage_name(kind)) {
                Some(name) if options.is_empty() || kind == Some(SpecType::None) => name.into(),
                Some(name) => format!("{name}:{options}"),
                None => {
                    let accepted = dialect.stages.iter().map(|(kind, _)| kind.name().into()).collect();
                    self.spelled.unsupported.push(Unsupported::Word {
                        key: Key::SpecType,
                        word: word.clone(),
                        accepted,
                    });
                    word
                }
            };
            self.push(Key::SpecType, [stage]);
        }
    }

    fn is_in_stage(&self, dialect: &DialectRules, key: Key) -> bool {
        self.settings.spec_types().next().is_some() && dialect.stage_options.iter().any(|(option, _)| *option == key)
    }

    /// A build with only one form of a switch has the other as its default.
    fn switch(&mut self, key: Key, on: bool) {
        let setting = key.setting();
        let flag = if on { self.choose(setting.flags()) } else { self.choose(setting.negative_flags()) };
        if let Some(flag) = flag {
            self.spelled.flags.push(vec![flag.into()]);
        } else if on && self.build.is_some_and(|build| !build.supports(key)) {
            self.spelled.unsupported.push(Unsupported::Flag(key));
            self.push(key, []);
        }
    }

    fn valued(&mut self, key: Key, value: &Value) {
        let text = value.to_string();
        let Some(build) = self.build else { return self.push(key, [text]) };
        let Some(flag) = build.flag_for(key) else {
            self.spelled.unsupported.push(Unsupported::Flag(key));
            return self.push(key, [text]);
        };
        let kind = key.setting().kind;
        if matches!(kind.item().unwrap_or(kind), Kind::Choice(_) | Kind::CacheType) && !flag.words.is_empty() {
            let unknown = value.items().iter().map(Value::to_string).filter(|word| !flag.words.contains(word));
            let unsupported = unknown.map(|word| Unsupported::Word { key, word, accepted: flag.words.clone() });
            self.spelled.unsupported.extend(unsupported);
        }
        match (flag.values, text.rsplit_once(':')) {
            (0, _) if text == "on" => self.push(key, []),
            (0, _) => {}
            (2, Some((file, scale))) => self.push(key, [file.to_owned(), scale.to_owned()]),
            _ if kind == Kind::Layers && text == "all" && flag.words.is_empty() => self.push(key, [EVERY_LAYER.into()]),
            _ => self.push(key, [text]),
        }
    }

    fn push(&mut self, key: Key, values: impl IntoIterator<Item = String>) {
        let flag = self.choose(key.setting().flags()).or(key.setting().flags().next());
        self.spelled.flags.push(flag.map(String::from).into_iter().chain(values).collect());
    }

    fn choose(&self, mut spellings: impl Iterator<Item = &'static str>) -> Option<&'static str> {
        spellings.find(|spelling| self.build.is_none_or(|build| build.has(spelling)))
    }
}
