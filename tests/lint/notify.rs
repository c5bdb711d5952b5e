//! The key `notify`.

use crate::support::workspace::Workspace;

#[test]
fn a_wrong_one_is_refused_and_its_url_is_never_shown() {
    let files = Workspace::sample();
    let fleet = files.read("fleet/fleet.yaml");
    let lint = |notify: &str| files.set_fleet(&format!("{fleet}notify: {notify}\n")).fleet("lint");
    for right in ["{url: 'https://example.org/s3cr3t'}", "{url: {file: /etc/hook}}", "{url: {local: hook}}"] {
        lint(right).exits(0);
    }
    let wrong = [
        ("{url: example.org/s3cr3t}", "https://"),
        ("https://example.org/s3cr3t", "notify"),
        ("{uri: 'https://example.org/s3cr3t'}", "did you mean `url`?"),
        ("{url: 'https://example.org/s3cr3t'", "fleet.yaml"),
        ("{url: {file: /a, local: b}}", "one of `file` and `local`"),
    ];
    for (notify, cure) in wrong {
        let ran = lint(notify).exits(1).says(cure);
        assert!(!format!("{ran:?}").contains("s3cr3t"), "{ran:?}");
    }
}
