mod memory_limit;
mod needs_privilege;
mod threads_above_limit;

use super::Rule;

pub static RULES: &[&Rule] = &[&memory_limit::RULE, &threads_above_limit::RULE, &needs_privilege::RULE];
