mod draft_length;
mod draft_mask_token;
mod draft_mismatch;
mod draft_on_cpu;
mod draft_type;

use super::Rule;

pub static RULES: &[&Rule] =
    &[&draft_type::RULE, &draft_mismatch::RULE, &draft_mask_token::RULE, &draft_on_cpu::RULE, &draft_length::RULE];
