//! A newcomer's slips, each answered with what to do next.

use crate::support::workspace::{TWO_CARDS, Workspace};

#[test]
fn with_no_fleet_or_no_profile_it_says_how_to_make_one() {
    let files = Workspace::new(TWO_CARDS);
    files.write("fleet/misplaced.yaml", "model: a.gguf");
    files.fleet("lint").exits(0).says("write one as fleet/profiles/NAME.yaml");
    files.remove("fleet/fleet.yaml").fleet("fit").exits(2).says("`fleet init` or `fleet import` makes one");
}

#[test]
fn a_profiles_file_is_not_taken_for_its_name_or_for_a_model() {
    for command in ["lint", "fit", "command", "apply", "tune"] {
        Workspace::sample().fleet(&format!("{command} fleet/profiles/moe.yaml")).exits(2).says("ending: `moe`");
    }
}
