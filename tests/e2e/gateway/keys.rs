//! Keys, certificates, and secrets that the controller has.

use super::{FRONT, KEY};
use crate::scene::{PORT, Scene, scene};

fn status_with(scene: &Scene, key: &str, port: u16, request: &str) -> u16 {
    scene.http("den", &format!("-H 'X-Api-Key: {key}' http://127.0.0.1:{port}{request}")).status
}

#[test]
fn each_port_has_its_own_keys_and_nothing_goes_around_them() {
    let scene = scene!(&["den"], "system");
    scene.set_usual_gateway("den", "");
    scene.bed.sh("den", "umask 077; printf 'own-key\\r\\n' >/etc/own.key").exits(0);
    scene.files.profile("chat", "api_key_file: /etc/own.key\nprops: true");
    scene.apply();
    let server = scene.server_pids("den");
    let statuses = |request| {
        [(KEY, FRONT), ("own-key", FRONT), ("own-key", PORT), (KEY, PORT), ("", PORT)]
            .map(|(key, port)| status_with(&scene, key, port, request))
    };
    assert_eq!(statuses("/props"), [200, 401, 200, 401, 401]);
    assert_eq!(statuses("/health"), [200; 5]);
    for request in ["/props -d {}", "/%73lots/0?action=erase -d {}", "/lora-adapters"] {
        assert_eq!(statuses(request), [403, 401, 403, 401, 401], "{request}");
    }

    let private = scene.bed.sh("den", &format!("ps -o args= {} | grep -oP -- '--port \\K\\d+'", server[0])).stdout;
    for key in ["", KEY, "own-key"] {
        assert_eq!(status_with(&scene, key, private.trim().parse().unwrap(), "/props"), 401);
    }
    let readable = scene.bed.ssh("den", &format!("cat /run/llama-fleet-chat/api-keys; grep -rsl {KEY} /var/lib/llama-fleet /run /etc; ls /run/llama-gateway-test"));
    assert_eq!(readable.stdout, "");
    assert_eq!(scene.bed.sh("den", &format!("ps -o user= {}", scene.gateway_status()["pid"])).stdout, "nobody\n");

    scene.bed.sh("den", "echo rotated >/etc/own.key").exits(0);
    assert_eq!(["own-key", "rotated"].map(|key| status_with(&scene, key, PORT, "/props")), [401, 200]);
    scene.fleet("plan --check").exits(0);
    assert_eq!(scene.server_pids("den"), server);
}

#[test]
fn a_local_secret_is_copied_owner_only_rotated_undone_and_never_shown() {
    let scene = scene!(&["den", "box"], "user");
    scene.set_usual_gateway("den", "");
    scene.files.profile("chat", "host: den\nruntime: stand-in");
    let direct = "host: box\nruntime: stand-in\napi_key_file: {local: keys}\nenv: {MTMD_NOTE: {local: keys}}";
    scene.files.profile("apart", direct);
    let mut shown = format!("{:?}", [scene.fleet("lock").exits(0), scene.fleet("-vv apply --yes").exits(0)]);
    let modes = scene.bed.sh("box", "cd /home/op/.local/state/llama-fleet/test/fleet-data/secrets; stat -c %a . *");
    assert_eq!(modes.stdout, "700\n600\n");
    scene.assert_clients_served("box", PORT);
    let pid = scene.status("chat")["pid"].clone();

    // The host that goes second fails, so the first has to give the new key back.
    scene.files.write("fleet/keys", "second-key\n");
    scene.files.profile("unsound", "host: den\nport: 7002\nruntime: stand-in\nverify: {prompt: It has no chat route.}");
    shown += &format!("{:?}", scene.fleet("-vv apply --yes").exits(1).says("copy    keys").says("restart apart"));
    assert_eq!(status_with(&scene, KEY, FRONT, "/v1/models"), 200);
    scene.assert_clients_served("box", PORT);

    scene.files.remove("fleet/profiles/unsound.yaml");
    shown += &format!("{:?}", [scene.fleet("plan --format json --out plan.json"), scene.apply()]);
    assert_eq!([KEY, "second-key"].map(|key| status_with(&scene, key, FRONT, "/v1/models")), [401, 200]);
    assert_eq!(scene.status("chat")["pid"], pid);
    scene.fleet("plan --check").exits(0);
    shown += &(scene.files.read("fleet/fleet.lock")
        + &scene.files.read("plan.json")
        + &scene.fleet("logs --gateway").stdout);
    assert!(!shown.contains(KEY) && !shown.contains("second-key"));
    assert_eq!(scene.bed.sh("den", "grep -rl second-key /home/op /var/log | grep -v /secrets/").stdout, "");

    scene.files.remove("fleet/keys");
    scene.fleet("plan").exits(2).says("cannot read the secret keys on this machine");
}

#[test]
fn a_certificate_is_served_renewed_and_checked_before_a_change_stands() {
    let scene = scene!(&["den"], "user");
    let certify = |name: &str| {
        let subject = format!("-subj /CN={name} -addext subjectAltName=IP:127.0.0.1");
        scene.bed.ssh("den", &format!("openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem {subject}")).exits(0);
    };
    certify("first");
    scene.set_usual_gateway("den", "ssl_cert_file: ~/cert.pem, ssl_key_file: ~/key.pem");
    scene.files.profile("chat", "runtime: stand-in");
    scene.apply();
    let secure = || {
        scene
            .http("den", &format!("--cacert /home/op/cert.pem -H 'X-Api-Key: {KEY}' https://127.0.0.1:{FRONT}/props"))
            .status
    };
    assert_eq!((secure(), scene.front("den", "/health").status), (200, 0));
    certify("second");
    assert_eq!(secure(), 200);

    scene.set_usual_gateway("den", "ssl_cert_file: ~/cert.pem, ssl_key_file: /etc/hostname");
    scene.fleet("apply --yes").exits(1).says("/etc/hostname is not a private key in PEM").says("rolled back");
    assert_eq!(secure(), 200);
}
