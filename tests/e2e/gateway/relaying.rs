//! What a client of the gateway is sent, and what its server is.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use super::{FRONT, KEY};
use crate::scene::{PORT, Running, eventually, scene};
use crate::support::real;

#[test]
fn real_servers_of_every_kind_are_reached_by_their_model_and_counted() {
    let reranker = real::model("reranker");
    let scene = scene!(&["den"], "user");
    scene.send_clients_away("den");
    scene.set_usual_gateway("den", "");
    scene.files.profile("chat", "alias: chat,org/other\nparallel: 2\nctx_size: 1k\nsleep_idle_seconds: 3");
    scene.files.profile("embed", "port: null\nembeddings: true\npooling: mean\nbatch_size: 512\napi_prefix: /llm");
    scene
        .files
        .profile("rank", &format!("port: null\nmodel: {}\nreranking: true\nbatch_size: 512", reranker.display()));
    scene.apply();

    let asked =
        scene.official_clients("once").finish().exits(0).says("models: ['chat', 'embed', 'org/other', 'rank'] ['chat'");
    assert_eq!(asked.stdout.matches(": answered").count(), 6, "{}", asked.stdout);
    let unknown = scene.official_clients("errors").finish().stdout;
    assert_eq!(unknown.matches("NotFoundError").count(), 6, "{unknown}");
    assert_eq!(unknown.matches("the models are: chat, embed, org/other, rank").count(), 6, "{unknown}");
    let embedding = scene.front("den", r#"/v1/embeddings -d '{"model": "embed", "input": "a"}'"#).json();
    assert_eq!(embedding["data"][0]["embedding"].as_array().unwrap().len(), 576);
    let ranked =
        scene.front("den", r#"/v1/rerank -d '{"model": "rank", "query": "a", "documents": ["a", "b"]}'"#).json();
    assert_eq!(ranked["results"].as_array().unwrap().len(), 2);
    assert_eq!(scene.front("den", "/upstream/org/other/props").json()["total_slots"], 2);
    assert_eq!(scene.front("den", "/props?model=embed").json()["total_slots"], 1);
    // The page needs no key, and its server says for itself whether it has one.
    let [through, direct] = [format!("{FRONT}/upstream/chat/"), format!("{PORT}/")]
        .map(|place| scene.http("den", &format!("--compressed http://127.0.0.1:{place}")));
    assert!(through.status != 401 && (through.status, &through.body) == (direct.status, &direct.body));

    scene.status_when("chat", |row| row["state"] == "sleeping");
    let models = scene.front("den", "/v1/models").json();
    let chat = &models["data"][0];
    assert_eq!(
        json!([chat["context_length"], chat["context_window"], chat["meta"]["n_ctx"], chat["state"]]),
        json!([512, 512, 512, "sleeping"])
    );
    let metrics = scene.front("den", "/metrics").body;
    for line in [
        r#"requests_total{model="chat",key="tests",status="200"} 6"#,
        r#"generated_tokens_total{model="chat",key="tests"} 48"#,
        r#"prompt_tokens_total{model="chat",key="tests"} 222"#,
        r#"errors_total{model="",key="tests"} 6"#,
        r#"wait_seconds_count{model="rank",key="tests"} 1"#,
        r#"requests_waiting{model="embed"} 0"#,
    ] {
        assert!(metrics.contains(&format!("fleet_gateway_{line}\n")), "no {line} in {metrics}");
    }
    sleep(Duration::from_secs(4));
    assert_eq!(scene.status("chat")["state"], "sleeping");
    scene.fleet("status").exits(0).says(&format!("den gateway ready at http://den:{FRONT}"));
}

#[test]
fn a_stream_is_not_buffered_and_a_client_that_leaves_cancels_its_work() {
    let scene = scene!(&["den"], "none");
    scene.send_clients_away("den");
    scene.set_gateway("den", "{}");
    scene.files.profile("chat", "ctx_size: 8k");
    scene.apply();
    let is_busy = || scene.get("den", PORT, "/slots").unwrap()[0]["is_processing"] == true;
    for stream in [true, false] {
        let request = json!({"prompt": "Once", "n_predict": 8000, "ignore_eos": true, "stream": stream});
        let curl = format!("curl -sN --max-time 4 http://127.0.0.1:{PORT}/completion -d '{request}'");
        let client = Running::start(&mut scene.bed.shell("den", &curl));
        eventually(|| is_busy().then_some(()));
        assert_eq!(client.finish().stdout.contains("data: "), stream);
        sleep(Duration::from_secs(4));
        assert!(!is_busy());
    }
}

#[test]
fn bytes_arrive_unchanged_by_json_form_query_path_or_upgrade() {
    let scene = scene!(&["den"], "none");
    scene.set_usual_gateway("den", "");
    scene.files.profile("echo", "runtime: stand-in").profile("chat", "runtime: stand-in\nport: 7002");
    scene.apply();
    let pid = scene.status("echo")["pid"].clone();
    let bodies = r#"cd /tmp; printf '{ "x":1.0, "model" :"echo","y":"%s"}' $(head -c 3000000 /dev/urandom | base64 -w0) >body.json
        { printf -- '--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n'; head -c 99999 /dev/urandom
          printf '\r\n--b\r\nContent-Disposition: form-data; name="model"\r\n\r\necho\r\n--b--\r\n'; } >body.form
        head -c 999 /dev/zero >body.raw"#;
    scene.bed.sh("den", bodies).exits(0);
    for (path, sent_as, kind, content_type) in [
        ("/v2/new/echo?a=%20b", "/v2/new/echo?a=%20b", "json", "application/json"),
        ("/v1/audio/echo", "/v1/audio/echo", "form", "multipart/form-data; boundary=b"),
        ("/echo?model=echo", "/echo?model=echo", "raw", "audio/wav"),
        ("/upstream/echo/x/echo", "/x/echo", "raw", "audio/wav"),
    ] {
        let headers = format!("-H 'Content-Type: {content_type}' -H 'X-Own: kept' -H 'Transfer-Encoding: chunked'");
        let reply = scene.front("den", &format!("'{path}' {headers} --data-binary @/tmp/body.{kind}"));
        let (seen, sum) = (reply.json(), scene.bed.sh("den", &format!("sha256sum /tmp/body.{kind}")).stdout);
        assert_eq!(
            json!([seen["pid"], seen["path"], seen["sha256"], seen["headers"]["X-Own"]]),
            json!([pid, sent_as, sum[..64], "kept"])
        );
        assert!(reply.head.contains("x-from: stand-in") && !reply.body.contains(KEY));
    }

    let upgrade = format!(
        "exec 3<>/dev/tcp/127.0.0.1/{FRONT}; printf 'GET /v1/realtime?model=echo HTTP/1.1\\r\\nHost: x\\r\\nX-Api-Key: {KEY}\\r\\n\
         Connection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n' >&3; sed -u '/^.$/q' <&3; echo hello >&3; head -1 <&3"
    );
    scene.bed.sh("den", &upgrade).says("101 Switching").says("HELLO");
}

#[test]
fn bad_input_gets_a_clear_answer_or_a_timeout_and_delays_nobody() {
    let scene = scene!(&["den"], "user");
    scene.set_usual_gateway("den", "");
    scene.files.profile("chat", "runtime: stand-in").profile("echo", "runtime: stand-in\nport: 7002");
    scene.apply();
    scene.bring_crowd_to("den", &[FRONT], 2, 1);
    scene.assert_clients_served("den", FRONT);
    for (request, status, says) in [
        (r#"/completion -d '{"model": "chat",'"#, 400, "the body is not a JSON object: EOF while parsing"),
        ("/completion -d {}", 400, "names no model; set `model` to one of: chat, echo"),
        ("/completion -F model=nope", 404, "there is no model `nope`; the models are: chat, echo"),
        ("/completion -H 'Content-Encoding: gzip' -d x", 400, "compressed"),
    ] {
        let reply = scene.front("den", request);
        assert!(
            reply.status == status && reply.json()["error"]["message"].as_str().unwrap().contains(says),
            "{}",
            reply.body
        );
    }

    let relay = scene.gateway_status()["pid"].clone();
    let seen = scene
        .bed
        .sh("den", &format!("{} {FRONT} {KEY} | sort", scene.put_script("den", "tests/e2e/gateway/bad_clients.py")));
    let expected = "idle: closed\nnever_reading: closed\nnot_http: 400\ntoo_large: 413\ntoo_large_in_chunks: stopped\n\
                    trickling_body: 408\ntrickling_head: closed\n";
    assert_eq!((seen.stdout.as_str(), seen.stderr.as_str()), (expected, ""));
    scene.assert_clients_undisturbed("den", FRONT);
    assert_eq!(scene.gateway_status()["pid"], relay);
}
