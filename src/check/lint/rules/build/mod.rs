mod card_of_other_maker;
mod model_too_new;
mod no_code_for_card;

use super::Rule;

pub static RULES: &[&Rule] = &[&model_too_new::RULE, &no_code_for_card::RULE, &card_of_other_maker::RULE];
