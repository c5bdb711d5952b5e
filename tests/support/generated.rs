//! Files in the repository that the code generates. Tests that check them are named `generated_...`.

/// Asserts that the file holds this text, or writes it when `scripts/generate` is running the test.
#[track_caller]
pub fn check(relative: &str, text: &str) {
    let path = super::repository().join(relative);
    if std::env::var_os("FLEET_GENERATE").is_some() {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|held| held == text),
        "{relative} is out of date; run scripts/generate"
    );
}
