mod guessed_estimate;
mod no_estimate;
mod ram_outgrown;
mod ram_overfilled;
mod vram_overfilled;
mod weights_above_ram;

use super::Group;

pub static GROUP: Group = Group {
    title: "Memory",
    rules: &[
        &no_estimate::RULE,
        &guessed_estimate::RULE,
        &vram_overfilled::RULE,
        &ram_overfilled::RULE,
        &ram_outgrown::RULE,
        &weights_above_ram::RULE,
    ],
};
