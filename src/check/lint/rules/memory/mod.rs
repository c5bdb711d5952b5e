mod growing_buffer;
mod guessed_estimate;
mod never_fits;
mod no_estimate;
mod no_room_on_demand;
mod ram_outgrown;
mod ram_overfilled;
mod vram_overfilled;
mod weights_above_ram;

use super::Rule;
use crate::config::Profile;

pub static RULES: &[&Rule] = &[
    &no_estimate::RULE,
    &guessed_estimate::RULE,
    &growing_buffer::RULE,
    &vram_overfilled::RULE,
    &ram_overfilled::RULE,
    &no_room_on_demand::RULE,
    &never_fits::RULE,
    &ram_outgrown::RULE,
    &weights_above_ram::RULE,
];

/// Whether a profile lets its host be overfilled, having found the estimate wrong.
pub fn allows_overfilling(profile: &Profile) -> bool {
    profile.allow.iter().any(|allowed| {
        [vram_overfilled::RULE.id, ram_overfilled::RULE.id, no_room_on_demand::RULE.id].contains(&allowed.rule.as_str())
    })
}
