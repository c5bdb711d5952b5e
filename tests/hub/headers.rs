//! `inspect` and `fit`, which read only headers.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::hub::{Hub, TOKEN, split_model};
use crate::support::ports::free_port;
use crate::support::real;
use crate::support::run::run;
use crate::{command, fleet, skeleton};

fn with_small_model() -> (Hub, String) {
    let hub = Hub::start();
    let commit = hub.publish("acme/small", "main", &[("F16/small 135M-F16.gguf", &split_model())]);
    (hub, commit)
}

fn inspected(hub: &Hub, name: impl std::fmt::Display) -> Value {
    fleet(hub, &format!("inspect '{name}' --format json")).exits(0).json()
}

/// The bytes that were asked of the CDN.
fn bytes_asked(requests: &[Value]) -> u64 {
    let length = |request: &Value| {
        let (first, last) = request["range"].as_str().unwrap().strip_prefix("bytes=").unwrap().split_once('-').unwrap();
        last.parse::<u64>().unwrap() + 1 - first.parse::<u64>().unwrap()
    };
    requests.iter().filter(|request| request["cdn"] == true).map(length).sum()
}

#[test]
fn every_kind_of_name_reads_as_the_file_on_disk_does() {
    let (hub, commit) = with_small_model();
    let on_disk = inspected(&hub, split_model().display());
    assert_eq!(on_disk["identity"]["shards"], 3);
    let names = [
        "hf:acme/small".to_owned(),
        "hf:acme/small:f16".into(),
        format!("hf:acme/small@{commit}:F16"),
        "hf:acme/small@main/F16/small 135M-F16-00001-of-00003.gguf".into(),
        hub.plain_url("acme/small", &commit, "F16/small%20135M-F16-00001-of-00003.gguf?download=true"),
    ];
    for name in names {
        assert_eq!(inspected(&hub, &name), on_disk, "{name}");
        assert!(bytes_asked(&hub.requests()) < 8 << 20, "{name} has 258 MiB, and a header of 2");
    }
}

#[test]
fn a_busy_or_careless_server_gives_the_same_answer() {
    let (hub, _) = with_small_model();
    let on_disk = inspected(&hub, split_model().display());
    for faults in [json!({"ignores_ranges": true}), json!({"cuts_after": 700_000}), json!({"busy": 3})] {
        hub.set_faults(faults.clone());
        assert_eq!(inspected(&hub, "hf:acme/small"), on_disk, "{faults}");
    }
    hub.set_faults(json!({"busy": 1, "retry_after": 1}));
    fleet(&hub, "inspect hf:acme/small").exits(0).says("429 Too Many Requests; trying again in 1s");
    hub.set_faults(json!({"busy": 1, "retry_after": 3600}));
    fleet(&hub, "inspect hf:acme/small").exits(2).says("try again in 1h");
    hub.set_faults(json!({"busy": 100}));
    fleet(&hub, "inspect hf:acme/small").exits(2).says("7 times; try again later");
}

#[test]
fn a_huge_file_is_not_read_to_its_end_from_a_server_that_ignores_ranges() {
    let hub = Hub::start();
    hub.publish("acme/air", "main", &[("air-Q4_K_M.gguf", &skeleton("glm45-air-q4_k_m"))]);
    hub.set_faults(json!({"ignores_ranges": true, "cuts_after": 64 << 20}));
    assert!(inspected(&hub, "hf:acme/air")["identity"]["bytes"].as_u64().unwrap() > 50 << 30);
}

#[test]
fn a_token_goes_to_the_hub_and_nowhere_else() {
    let (hub, _) = with_small_model();
    let with_token = |token: &str| run(command(&hub, "-vvv inspect hf:acme/small").env("HF_TOKEN", token));
    hub.set_faults(json!({"gated": true}));
    fleet(&hub, "inspect hf:acme/small").exits(2).says("is gated; accept its terms").says("set HF_TOKEN");
    with_token("hf_other").exits(2).says("the token has no access");
    hub.set_faults(json!({"private": true}));
    fleet(&hub, "inspect hf:acme/small").exits(2).says("for a private one set HF_TOKEN");
    hub.requests();

    let ran = with_token(TOKEN).exits(0);
    assert!(ran.stderr.contains("GET") && !ran.stderr.contains(TOKEN) && !ran.stderr.contains("Signature"), "{ran:?}");
    for request in hub.requests() {
        assert_eq!(request["token"].is_null(), request["cdn"] == true, "{request}");
    }
    std::fs::write(hub.home().join("token"), format!("\u{feff}{TOKEN}\r\n")).unwrap();
    fleet(&hub, "inspect hf:acme/small").exits(0);
}

#[test]
fn a_wrong_name_gets_its_cure_and_the_choices() {
    let (hub, commit) = with_small_model();
    let small = skeleton("qwen3-0.6b-q8_0");
    hub.publish("acme/two", "main", &[("two-Q4_K_M.gguf", &small), ("two-Q8_0.gguf", &small)]);
    hub.publish("acme/weights", "main", &[]);
    hub.publish("acme/half", "main", &[("half-00002-of-00002.gguf", &small)]);
    let cases = [
        ("hf:acme/two:Q4_K_S", "no `Q4_K_S`; did you mean `Q4_K_M`? It has Q4_K_M, Q8_0"),
        ("hf:acme/two/other.gguf", "it has two-Q4_K_M.gguf, two-Q8_0.gguf"),
        ("hf:acme/two:mmproj", "no `mmproj` file"),
        ("hf:acme/two@v9", "no such revision"),
        ("hf:acme/none", "no such public repository"),
        ("hf:acme/weights", "has no GGUF file"),
        ("hf:acme", "write `hf:OWNER/REPO:QUANT`"),
        ("acme/two:Q8_0", "write hf:acme/two:Q8_0"),
        ("hf:acme/small/F16/small 135M-F16-00002-of-00003.gguf", "name the first shard"),
        (&format!("{}/a/page.gguf", hub.url), "sent a web page"),
        (&hub.plain_url("acme/small", &commit, "gone.gguf"), "404 Not Found"),
    ];
    for (name, cure) in cases {
        fleet(&hub, &format!("inspect '{name}'")).exits(2).says(cure);
    }
    let closed = format!("http://127.0.0.1:{}", free_port());
    run(command(&hub, "inspect hf:acme/two").env("HF_ENDPOINT", &closed))
        .exits(2)
        .says(&format!("cannot reach {closed}"));
}

#[test]
fn fit_counts_what_llama_server_would_download() {
    let hub = Hub::start();
    let [model, projector, draft] = ["gemma3-12b-q4_k_m", "mmproj-gemma3-12b-f16", "qwen3-0.6b-q8_0"].map(skeleton);
    let commit = hub.publish("acme/gemma", "main", &[("gemma-Q4_K_M.gguf", &model), ("mmproj-F16.gguf", &projector)]);
    hub.publish("acme/draft", "main", &[("draft-Q8_0.gguf", &draft)]);
    let [eagle, llama] = ["eagle3-llama31-8b-f16", "llama31-8b-q4_k_m"].map(skeleton);
    hub.publish("acme/llama", "main", &[("eagle3-llama-F16.gguf", &eagle), ("llama-Q4_K_M.gguf", &llama)]);
    let [model, projector, draft, eagle, llama] =
        [model, projector, draft, eagle, llama].map(|path| path.display().to_string());

    let fit = |args: &str| fleet(&hub, &format!("fit --card 3090 --format json -- -c 8192 {args}")).exits(0).json();
    let eagle = format!("-m {llama} -md {eagle} --spec-type draft-eagle3");
    let same = [
        ("-hf acme/gemma:Q4_K_M".to_owned(), format!("-m {model} --mmproj {projector}")),
        ("-hf acme/gemma -hff gemma-Q4_K_M.gguf --no-mmproj".into(), format!("-m {model}")),
        ("-m hf:acme/gemma --mmproj hf:acme/gemma".into(), format!("-m {model} --mmproj {projector}")),
        (format!("-mu {}", hub.plain_url("acme/gemma", &commit, "gemma-Q4_K_M.gguf")), format!("-m {model}")),
        (
            format!("-m {llama} -hfd acme/draft --spec-type draft-simple"),
            format!("-m {llama} -md {draft} --spec-type draft-simple"),
        ),
        ("-hf acme/llama --spec-type draft-eagle3".into(), eagle.clone()),
        (format!("-m {llama} -hfd acme/llama --spec-type draft-eagle3"), eagle),
    ];
    for (remote, local) in same {
        assert_eq!(fit(&remote), fit(&local), "{remote}");
    }
}

#[test]
fn llama_servers_own_flags_name_a_model_for_either_command() {
    let hub = Hub::start();
    let [model, other, projector] = ["gemma3-12b-q4_k_m", "qwen3-0.6b-q8_0", "mmproj-gemma3-12b-f16"].map(skeleton);
    hub.publish("acme/m", "main", &[("m-Q4_K_M.gguf", &model), ("m-Q8_0.gguf", &other), ("mmproj.gguf", &projector)]);
    let json = |args: &str| fleet(&hub, args).exits(0).json();
    for flags in ["-hf acme/m:Q8_0", "-hf acme/m -hff m-Q8_0.gguf", "--hf-repo acme/m:Q8_0"] {
        assert_eq!(json(&format!("inspect {flags} --format json")), inspected(&hub, other.display()), "{flags}");
    }
    let fit = |before: &str, after: &str| json(&format!("fit {before} --card 3090 --format json -- -c 8192 {after}"));
    assert_eq!(fit("-hf acme/m", ""), fit("", "-hf acme/m"));
    assert_eq!(fit("hf:acme/m:Q4_K_M", ""), fit("-hf acme/m", "--no-mmproj"));
    assert_eq!(fit("-hf acme/m --set mmproj=null", ""), fit("-hf acme/m", "--no-mmproj"));
    let grid = fit("-hf acme/m --grid model=hf:acme/m:Q8_0,hf:acme/m:Q4_K_M", "");
    for (cell, quant) in ["Q8_0", "Q4_K_M"].into_iter().enumerate() {
        assert_eq!(grid["grid"][cell]["free_mib"], fit(&format!("hf:acme/m:{quant}"), "")["gpus"][0]["free_mib"]);
    }
    for twice in ["inspect -hf acme/m hf:acme/m", "fit -hf acme/m hf:acme/m --card 3090", "inspect"] {
        fleet(&hub, twice).exits(2);
    }
}

#[test]
fn a_proxy_and_a_private_authority_come_from_the_environment() {
    let folder = tempfile::tempdir().unwrap();
    let (certificate, pem) = (folder.path().join("certificate.pem"), folder.path().join("both.pem"));
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub -days 2 \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let mut openssl = Command::new(real::program("openssl", "openssl"));
    run(openssl.args(request.split_whitespace()).arg("-keyout").arg(&pem).arg("-out").arg(&certificate)).exits(0);
    std::fs::write(&pem, [std::fs::read(&pem).unwrap(), std::fs::read(&certificate).unwrap()].concat()).unwrap();
    let secure = Hub::start_with(Command::new("python3"), "127.0.0.1", Some(&pem));
    secure.publish("acme/small", "main", &[("small.gguf", &skeleton("qwen3-0.6b-q8_0"))]);
    fleet(&secure, "inspect hf:acme/small").exits(2).says("name it in SSL_CERT_FILE");
    run(command(&secure, "inspect hf:acme/small").env("SSL_CERT_FILE", &certificate)).exits(0);

    let (hub, _) = with_small_model();
    let uses_proxy = |exempt: &str| {
        run(command(&hub, "inspect hf:acme/small").env("HTTP_PROXY", &hub.url).env("NO_PROXY", exempt)).exits(0);
        hub.requests().iter().any(|request| request["method"] == "CONNECT")
    };
    assert!(uses_proxy("elsewhere.example") && !uses_proxy("127.0.0.1"));
}

#[test]
fn an_expired_token_fails_only_what_needs_one() {
    let (hub, _) = with_small_model();
    let inspect = || run(command(&hub, "inspect hf:acme/small").env("HF_TOKEN", "hf_old"));
    hub.set_faults(json!({"expired": true}));
    inspect().exits(0);
    assert_eq!(hub.requests().iter().filter(|request| !request["token"].is_null()).count(), 1);
    hub.set_faults(json!({"expired": true, "private": true}));
    inspect().exits(2).says("the token is wrong or has expired");
}
