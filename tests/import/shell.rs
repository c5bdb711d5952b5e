//! The import's reading of a script, held to what bash does with it.

use std::process::Command;

use crate::support::run::run;
use crate::support::workspace::Workspace;
use crate::{FAR_FLEET, assert_note, profiles, tried};

/// Each leaves some words in `w`, or in the array of that name.
const SCRIPTS: &[&str] = &[
    r#"w=(a\ b 'c $d' "e\"\$f\g" $'h\ti' "" j"k"'l' x#y)"#,
    r#"a="1  2"; w=($a "$a" x${a}y)"#,
    r#"e=; w=("${u:-a b}" ${u:-c d} "${e-x}" "${e:-y}" "${e:+z}" ${u:=set} $u "${u:+"q r"}" ${v:-${u:-no}})"#,
    r#"p=/a/b.c.gguf; w=(${p##*/} ${p%.*} ${p%%.*} ${p#/a} ${p/b/B} ${p//./_} ${#p} ${p:3:3} ${p^^} ${p: -4})"#,
    r#"n=3; w=($((n * 1024)) $(( (n + 1) << 2 )) $((7 / 2)) $((2 ** 10)) $((n > 2 ? 1 : 0)) $(($n % 2)) $((0x10)) $((010)))"#,
    r#"n=1; ((n++)); ((n *= 5)); let n=n+1; w=($n)"#,
    r#"a=(x "y z"); a+=(q); a[1]=r; w=("${a[@]}" "${a[*]}" ${#a[@]} ${a[0]} "${a[@]:1}" ${a[-1]})"#,
    r#"declare -A m=([chat]=a [code]="b c"); k=code; w=("${m[$k]}" ${m[chat]})"#,
    r#"s=a; s+=" b"; s="$s c"; w=($s)"#,
    r#"f() { local a=$1; shift; w=("$a" "$@" $#); }; a=outer; f 1 "2 3"; w+=($a)"#,
    r#"set -- a "b c"; w=("$@" $1 "$*")"#,
    r#"m=big; case $m in s*) w=(1);; b?g|x) w=(2);; *) w=(3);; esac"#,
    r#"n=5; if [ $n -lt 3 ]; then w=(a); elif [[ $n -ge 5 && -z $u ]]; then w=(b); else w=(c); fi"#,
    r#"[ -n "$u" ] && w=(a) || w=(b); [[ abc =~ ^a.c$ ]] && w+=(c); [[ a.gguf == *.gguf ]] && w+=(d); ! true || w+=(e)"#,
    r#"for i in 1 2 $(seq 3 4) {5..6}; do [ $i = 2 ] && continue; w+=($i); done; for ((j = 0; j < 2; j++)); do w+=(j$j); done"#,
    r#"i=0; while [ $i -lt 9 ]; do i=$((i + 2)); [ $i = 6 ] && break; done; w=($i)"#,
    r#"a=1; (a=2); { b=3; }; eval "c=\${a}$b"; n=c; w=($a $b $c ${!n})"#,
    r#"w=($(basename /a/b.gguf .gguf) "$(dirname /a/b)" `basename /c/d`)"#,
    "t=$(cat <<EOF\nx $((1 + 1))\n\\$y\nEOF\n)\nu=$(cat <<'EOF'\n$z\nEOF\n)\nw=(\"$t\" \"$u\")",
    "w=(a \\\n  b # c\n  d\\\ne `# f` g)",
    r#"read -ra w <<< "a b c"; unset 'none'; readonly r=1; export x=2 y; w+=($r $x)"#,
    r#"IFS=, read -ra w <<< "a,b c"; g=(0 1); IFS=,; w+=("${g[*]}")"#,
];

#[test]
fn words_come_out_as_bash_makes_them() {
    let files = Workspace::new(FAR_FLEET);
    let mut wrong = Vec::new();
    for script in SCRIPTS {
        let printed = run(Command::new("bash")
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .arg("-c")
            .arg(format!("{script}\nprintf '%s\\0' \"${{w[@]}}\"")));
        let expected: Vec<&str> = ["--words"].into_iter().chain(printed.stdout.split_terminator('\0')).collect();
        files.write("a.sh", format!("{script}\nllama-server -m /a.gguf --words \"${{w[@]}}\""));
        let found = profiles(&tried(&files, "a.sh"))[0]["extra_args"].clone();
        if found != serde_json::json!(expected) {
            wrong.push(format!("{script}\n  bash: {expected:?}\n  ours: {found}\n"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.concat());
}

#[test]
fn what_only_a_run_could_tell_is_never_guessed() {
    let files = Workspace::new(FAR_FLEET);
    files.write(
        "a.sh",
        "if nvidia-smi; then N=99; else N=0; fi\nA=(-c 8)\n[ -f /p.gguf ] && A+=(--mmproj /p.gguf)\n\
         llama-server -m /models/*.gguf -ngl $N --port $PORT \"${A[@]}\"",
    );
    let report = tried(&files, "a.sh");
    assert_note(&report, "gap", "a.sh:1 `n_gpu_layers`: it is `99` or `0`, as the test at a.sh:1 decides");
    assert_note(&report, "gap", "a.sh:4 `model`: it is whichever file matches `/models/*.gguf`");
    assert_note(&report, "gap", "a.sh:4 `port`: `$PORT` is not set");
    assert_note(&report, "review", "a.sh:3 an argument was left out: it is `--mmproj /p.gguf` or nothing");
    assert_eq!(profiles(&report)[0]["ctx_size"], 8);
}

#[test]
fn a_server_is_found_inside_any_wrapper() {
    let files = Workspace::new(FAR_FLEET);
    for wrapped in [
        "exec env -u X A=1 stdbuf -oL SERVER",
        "nohup setsid SERVER >/dev/null 2>&1 < /dev/null &",
        "sudo -E -u llama taskset -c 0-7 numactl -N 0 -m 0 SERVER",
        "screen -dmS llama-server bash -lc 'SERVER'",
        "su - llama -c \"SERVER\"",
        "systemd-run --user --unit llama-server SERVER",
        "gamemoderun SERVER",
        "CMD='SERVER'; eval $CMD",
        "main() { SERVER; }; main \"$@\"",
        "alias llm='SERVER'",
        "case $1 in start) SERVER & ;; stop) pkill llama-server;; esac",
        "cat > /tmp/inner.sh <<EOF\nSERVER\nEOF\nbash /tmp/inner.sh",
    ] {
        files.write("a.sh", wrapped.replace("SERVER", "/b/llama-server -m /a.gguf -c 8"));
        let found = profiles(&tried(&files, "a.sh"));
        assert!(
            found.len() == 1 && found[0]["ctx_size"] == 8 && found[0]["extra_args"].is_null(),
            "{wrapped}: {found:?}"
        );
    }
}

#[test]
fn a_script_that_must_be_given_something_leaves_gaps_for_it() {
    let files = Workspace::new(FAR_FLEET);
    let script =
        "die() { exit 1; }\n[ -n \"$KEY\" ] || die\n[ $# = 2 ] || exit\nllama-server -m \"$2\" -c 8 --api-key $KEY";
    let report = tried(files.write("a.sh", script), "a.sh");
    assert_eq!(report["profiles"][0]["gaps"], serde_json::json!(["model", "api_key_file"]));
    assert_note(&report, "review", "a.sh:1 with no arguments or variables the script ends here");
}

#[test]
fn flags_after_a_broken_continuation_never_reached_the_server() {
    let files = Workspace::new(FAR_FLEET);
    let report = tried(files.write("a.sh", "llama-server -m ./a.gguf \\\n  # -np 2 \\\n  -c 8\n"), "a.sh");
    assert_eq!(report["profiles"][0]["gaps"], serde_json::json!(["ctx_size"]));
    assert_note(&report, "review", "a.sh:3 these flags are part of no command");
    assert_note(&report, "review", "a.sh:1 paths that start with");
}

#[test]
fn a_program_is_not_a_server_for_its_name_alone() {
    let files = Workspace::new(FAR_FLEET);
    let chores = "sudo systemctl stop llama-server\nsudo journalctl -u llama-server -n 5\nsudo cp a /bin/llama-server\nllama-server --version\nhelper() { llama-server --no-ui \"$@\"; }";
    files.write("chores.sh", chores).fleet("import chores.sh").exits(1).says("`systemctl`, `journalctl`, `cp`");
    files
        .write("a.service", "[Service]\nExecStart=/usr/local/bin/update-llama-server\n")
        .fleet("import a.service")
        .exits(1);
    files.write("update-llama-server", "#!/bin/sh\ngit pull && exec /b/llama-server -m /a.gguf -c 8");
    assert_eq!(profiles(&tried(&files, "a.service"))[0]["ctx_size"], 8);
}
