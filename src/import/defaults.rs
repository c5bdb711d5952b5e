//! What the original left to llama-server, wherever a profile's silence would mean something else.

use super::{Assumed, ImportedServer, Stated};
use crate::llama::{Backend, Build, Key, Release, ReleaseTrait, Value};

/// What a server with no `--parallel` opens, on one pool of context (`tools/server/server.cpp`).
const AUTOMATIC_SLOTS: i64 = 4;
pub const USUAL_PORT: i64 = 8080;

/// The command, after `fleet`, that finds what `--fit` would have.
pub fn solving(profile: &str, key: Key) -> String {
    format!("fit {profile} --solve {} --write", key.name())
}

impl ImportedServer {
    /// Returns the keys that it set, each with the reason. With no build, a recent one is assumed.
    pub fn add_hidden_defaults(
        &mut self,
        name: &str,
        build: Option<&Build>,
        backend: Backend,
    ) -> Vec<(Key, &'static str)> {
        let (place, mut reasons) = (self.origin.place.clone(), Vec::new());
        let default = |key| build.and_then(|build| build.default_of(key));
        let mut add = |server: &mut ImportedServer, key, value, reason| {
            server.settings.insert(key, Stated { value, places: vec![place.clone()] });
            reasons.push((key, reason));
        };
        let lacks = |server: &ImportedServer, key| !server.settings.contains_key(&key);

        if lacks(self, Key::Model) {
            add(self, Key::Model, Err("the original names no model".into()), "");
        }
        if let Some((slots, context)) = self.origin.answered {
            const REASON: &str = "what the running server says it has";
            if lacks(self, Key::Parallel) {
                add(self, Key::Parallel, Ok(Value::Int(slots as i64)), REASON);
                if slots > 1 {
                    add(self, Key::KvUnified, Ok(Value::Bool(true)), "");
                }
            }
            if self.value(Key::CtxSize).is_none_or(|size| *size == Value::Int(0)) {
                let pools = if self.value(Key::KvUnified) == Some(&Value::Bool(true)) { 1 } else { slots };
                add(self, Key::CtxSize, Ok(Value::Int(context.saturating_mul(pools) as i64)), REASON);
            }
        }
        let solve = format!("after `fleet lock`, `fleet {}` finds the most that fits", solving(name, Key::CtxSize));
        let context = self.settings.get_mut(&Key::CtxSize);
        match (context, default(Key::CtxSize).filter(|size| *size != Value::Int(0))) {
            (Some(Stated { value: value @ Ok(Value::Int(0)), .. }), _) => {
                *value = Err(format!("the original took the model's trained length; {solve}"));
            }
            (Some(_), _) => {}
            (None, Some(size)) => add(self, Key::CtxSize, Ok(size), "this build's default"),
            (None, None) => add(self, Key::CtxSize, Err(format!("the original left it to `--fit`; {solve}")), ""),
        }
        if lacks(self, Key::Parallel) && Release::of(build).has(ReleaseTrait::PicksSlots) {
            let reason = "with no `-np`, 4 slots shared one pool of context";
            add(self, Key::Parallel, Ok(Value::Int(AUTOMATIC_SLOTS)), reason);
            add(self, Key::KvUnified, Ok(Value::Bool(true)), "");
        }
        if lacks(self, Key::FlashAttn) {
            let is_plain = |name: &Value| ["f16", "bf16", "f32"].contains(&name.to_string().as_str());
            match self.value(Key::CacheTypeV).is_none_or(is_plain) {
                true => add(self, Key::FlashAttn, Ok(Value::text("auto")), "llama-server's default"),
                false => add(self, Key::FlashAttn, Ok(Value::text("on")), "a quantized V cache needs it"),
            }
        }
        if lacks(self, Key::Port) && self.shared_address.is_none() {
            let reason = match default(Key::Port) {
                Some(_) => "this build's default",
                None => "llama-server's default, though the newest builds have 9931",
            };
            add(self, Key::Port, Ok(default(Key::Port).unwrap_or(Value::Int(USUAL_PORT))), reason);
        }
        let uses_cards = backend != Backend::Cpu && self.gpus.as_ref().is_none_or(|gpus| gpus.value != Ok(Vec::new()));
        if lacks(self, Key::NGpuLayers) && uses_cards {
            add(self, Key::NGpuLayers, Ok(Value::text("all")), "llama-server took as many as would fit");
            let command = solving(name, Key::NGpuLayers);
            let message = format!(
                "all layers fit; if not, `fleet {command}` finds how many do, and `n_cpu_moe` suits a mixture better"
            );
            self.note(Assumed, &place, message);
        }
        if lacks(self, Key::Alias) && !self.origin.is_loose {
            self.note(Assumed, &place, "no `alias`: the model is listed by the profile's name, not the file's");
        }
        reasons.retain(|(_, reason)| !reason.is_empty());
        reasons
    }
}
