//! Builds that fleet keeps, fetches, compiles and pulls.

mod archives;
mod images;
mod kept;
mod source;
mod speed;

use crate::scene::{PORT, Scene};
use crate::support::repository;

const STORE: &str = "/var/lib/llama-fleet/test/downloads";

impl Scene {
    /// Makes this the runtime `mine`, and that of the profile `chat`.
    fn use_runtime(&self, keys: &str) {
        let text = self.files.read("fleet/fleet.yaml");
        let old = text.lines().find(|line| line.starts_with("  mine: ")).map(|line| format!("{line}\n"));
        self.edit_fleet(
            &format!("runtimes:\n{}", old.unwrap_or_default()),
            &format!("runtimes:\n  mine: {{backend: cpu, {keys}}}\n"),
        );
        if !self.files.path("fleet/profiles/chat.yaml").exists() {
            self.files.profile("chat", "runtime: mine");
        }
    }

    /// Copies the tiny project to `/srv/tiny` on den.
    fn put_tiny_project(&self) {
        for file in llama_fleet::base::files::entries(&repository().join("tests/e2e/builds/tiny")) {
            let text = std::fs::read_to_string(&file).unwrap().replace("${SERVER}", self.server.to_str().unwrap());
            let path = self.bed.path("den", "/srv/tiny").join(file.file_name().unwrap());
            llama_fleet::base::files::write(&path, text.as_bytes(), 0o644).unwrap();
        }
    }

    /// Builds it in place, in `/srv/build`, as an operator would. Its library's path is linked into it.
    fn build_tiny(&self, mark: &str) {
        self.put_tiny_project();
        let configure = "cmake -S tiny -B build -DCMAKE_EXE_LINKER_FLAGS=-Wl,--disable-new-dtags";
        self.bed
            .sh("den", &format!("cd /srv && sed -i s/first/{mark}/ tiny/mark.c && {configure} && cmake --build build"))
            .exits(0);
    }

    /// Asserts which build of the tiny project serves `chat`, and that it answers its clients.
    #[track_caller]
    fn assert_runs(&self, mark: &str) {
        let pid = self.status_when("chat", |status| status["state"] == "ready")["pid"].take();
        self.bed.sh("den", &format!("grep -ao 'BUILD_MARK=[a-z]*' /proc/{pid}/environ")).says(&format!("={mark}\n"));
        self.assert_clients_served("den", PORT);
    }

    fn entries(&self, kind: &str) -> usize {
        self.bed.sh("den", &format!("ls -d {STORE}/{kind}-*")).stdout.lines().count()
    }
}
