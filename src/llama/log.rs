//! What llama-server's log lines mean.

/// Numbered as syslog numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Error = 3,
    Warning = 4,
    Info = 6,
    Debug = 7,
}

/// Why a server ended. Its exit status is 1 for nearly all of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// With the card's position among those that the server can see.
    OutOfVram(Option<usize>),
    OutOfRam,
    NoDevice,
    CannotBind,
    NoLibrary,
    BadArgument,
    BadFile,
    BadProgram,
}

/// The most telling first: a failed allocation also ends in "failed to load model".
const SYMPTOMS: &[(Symptom, &[&str])] = &[
    (
        Symptom::OutOfVram(None),
        &["cudaMalloc failed", "hipMalloc failed", "error: out of memory", "ErrorOutOfDeviceMemory"],
    ),
    (
        Symptom::OutOfRam,
        &["bad_alloc", "insufficient memory", "failed to allocate", "unable to allocate", "Cannot allocate memory"],
    ),
    (Symptom::NoDevice, &["invalid device"]),
    (Symptom::CannotBind, &["couldn't bind"]),
    (Symptom::NoLibrary, &["cannot open shared object file"]),
    (Symptom::BadProgram, &["error while loading shared libraries", "symbol lookup error", "cannot run "]),
    (
        Symptom::BadArgument,
        &[
            "error while handling argument",
            "error while handling environment variable",
            "error: invalid argument",
            "error: unknown argument",
            "requires flash_attn",
            "requires Flash Attention",
            "does not divide n_embd_head",
            "does not support different K",
            "does not support split buffers",
            "failed to create MTP context",
            "security:",
        ],
    ),
    (
        Symptom::BadFile,
        &[
            "failed to open GGUF",
            "error loading model:",
            "failed to load model",
            "unable to load model",
            "failed to load draft",
            "failed to load multimodal",
        ],
    ),
];

/// The level and the text of a line. Newer builds start it with `M.SS.mmm.uuu L`; ik_llama.cpp starts
/// some with a word, and older builds give no level.
pub fn split_level(line: &str) -> (Level, &str) {
    let is_clock = |word: &str| word.matches('.').count() == 3 && word.chars().all(|c| c.is_ascii_digit() || c == '.');
    let marked = line.split_once(' ').filter(|(clock, _)| is_clock(clock)).and_then(|(_, rest)| rest.split_once(' '));
    match marked {
        Some(("E", text)) => (Level::Error, text),
        Some(("W", text)) => (Level::Warning, text),
        Some(("I", text)) => (Level::Info, text),
        Some(("D", text)) => (Level::Debug, text),
        _ => (guess_level(line), line),
    }
}

fn guess_level(line: &str) -> Level {
    let has_any = |marks: &[&str]| marks.iter().any(|mark| line.contains(mark));
    if line.starts_with("error")
        || line.starts_with(" ERR [")
        || has_any(&[": error", " error:", ": failed to", "GGML_ASSERT"])
        || symptom(line).is_some()
    {
        Level::Error
    } else if line.starts_with("WARN [") || has_any(&["warning:", "WARNING"]) {
        Level::Warning
    } else {
        Level::Info
    }
}

fn symptom(line: &str) -> Option<(usize, Symptom)> {
    let rank = SYMPTOMS.iter().position(|(_, marks)| marks.iter().any(|mark| line.contains(mark)))?;
    Some((rank, SYMPTOMS[rank].0))
}

/// The symptom that best explains a failure, and the line that shows it.
pub fn diagnose(lines: &[String]) -> Option<(Symptom, &str)> {
    // Warnings, such as a failure to pin memory, are survived.
    let errors = lines.iter().map(|line| split_level(line)).filter(|(level, _)| *level == Level::Error);
    let found = errors.filter_map(|(_, text)| Some((symptom(text)?, text.trim())));
    let ((_, symptom), line) = found.min_by_key(|((rank, _), _)| *rank)?;
    let named = |line: &String| number_after(line, "on device ").or_else(|| number_after(line, "current device: "));
    let device = || lines.iter().find_map(named);
    Some((if let Symptom::OutOfVram(_) = symptom { Symptom::OutOfVram(device()) } else { symptom }, line))
}

fn number_after(line: &str, mark: &str) -> Option<usize> {
    line.split_once(mark)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoggedSpeed {
    Prefill(f64),
    Generation(f64),
}

/// Tokens a second, from the timings that follow each request.
pub fn speed(line: &str) -> Option<LoggedSpeed> {
    let (before, figures) = line.split_once("eval time =")?;
    let rate: f64 = figures.split_once("tokens per second")?.0.rsplit(',').next()?.trim().parse().ok()?;
    // One token is timed as taking no time at all.
    let speed = if before.ends_with("prompt ") { LoggedSpeed::Prefill } else { LoggedSpeed::Generation };
    (rate > 0.0 && rate < 1e6).then_some(speed(rate))
}

/// The two lines that end a load, in their order, each as llama.cpp or ik_llama.cpp words it. Older builds also say that
/// they listen before they load.
pub const LOADED: [&[&str]; 2] = [&["model loaded"], &["listening on http", "] HTTP server listening |"]];

/// `using device Vulkan1 (Radeon RX 7900 XTX (RADV NAVI31)) (0000:03:00.0) - 24560 MiB free`: its position among those
/// that the server sees, and its PCI address if it has one.
pub fn used_device(line: &str) -> Option<(usize, Option<String>)> {
    let (device, rest) = line.split_once(": using device ")?.1.split_once(' ')?;
    let id = rest.rsplit_once(") - ")?.0.rsplit_once('(')?.1.to_lowercase();
    let is_address = id.len() == 12 && id.split([':', '.']).all(|part| u16::from_str_radix(part, 16).is_ok());
    Some((card_of(device)?, is_address.then_some(id)))
}

/// `CUDA1` is the second card that the server sees. `CUDA_Host` and `CPU_Mapped` are RAM.
pub(super) fn card_of(device: &str) -> Option<usize> {
    device.trim_start_matches(|c: char| c.is_ascii_alphabetic()).parse().ok()
}

/// The tokens that a request read or wrote, from the same timings.
pub fn timed_tokens(line: &str) -> Option<u64> {
    line.split_once("eval time =")?.1.split_once('/')?.1.split_whitespace().next()?.parse().ok()
}

/// The milliseconds that they took.
pub fn timed_ms(line: &str) -> Option<u64> {
    line.split_once("eval time =")?.1.split_whitespace().next()?.parse().ok().map(|ms: f64| ms.round() as u64)
}

/// `draft acceptance = 0.57143 (   40 accepted /    70 generated)`: the accepted tokens, and all.
pub fn draft_tokens(line: &str) -> Option<[u64; 2]> {
    let mut words = line.split_once("draft acceptance")?.1.split_once('(')?.1.split_whitespace();
    Some([words.next()?.parse().ok()?, words.nth(2)?.parse().ok()?])
}

/// The tokens that a slot holds when its request has ended: all of the prompt, and all but the last that it wrote.
pub fn tokens_left_in_slot(line: &str) -> Option<u64> {
    let figures = line.split_once("stop processing:")?.1;
    number_after(figures, "n_tokens = ").or_else(|| number_after(figures, "n_past = ")).map(|tokens| tokens as u64)
}

/// Whether a line tells of a request that failed, and does not put that down to its client.
pub fn is_server_error(line: &str) -> bool {
    const OF_CLIENTS: [&str; 4] = ["\"code\":4", "json.exception", "exceeds the available context", "too large"];
    let is_error = split_level(line).0 == Level::Error
        || line.contains("\"code\":500")
        || (line.contains("request: POST") && line.ends_with(" 500"));
    is_error && !OF_CLIENTS.iter().any(|mark| line.contains(mark))
}

/// Whether a line cannot be quoting a request. A debug line may, and so may an exception or anything in quotes.
pub fn is_free_of_prompts(line: &str) -> bool {
    let has_any = |marks: &[&str]| marks.iter().any(|mark| line.contains(mark));
    match split_level(line).0 {
        Level::Debug => false,
        Level::Error => !has_any(&["exception", "request:", "response:", "parse"]),
        _ => has_any(&["| task ", " time = ", "fleet: "]) && !has_any(&["'", "\"", "old: ", "new: "]),
    }
}

/// Lines that a supervisor's own probes cause, every few seconds for ever.
pub fn is_probe_noise(line: &str) -> bool {
    let has_any = |marks: &[&str]| marks.iter().any(|mark| line.contains(mark));
    let is_probe = has_any(&["GET /slots ", "GET /health ", "GET /props "]) && line.contains("request: ");
    let is_probe_of_ik =
        has_any(&[r#"path="/slots""#, r#"path="/health""#, r#"path="/props""#]) && line.contains("=200");
    ((is_probe || is_probe_of_ik) && has_any(&[" 127.0.0.1 ", " ::1 ", r#"="127.0.0.1""#, r#"="::1""#]))
        || line.ends_with("all slots are idle")
        || has_any(&["] all slots are idle |", "] slot data |"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_come_from_the_prefix_or_the_words() {
        assert_eq!(split_level("0.00.468.074 W careful"), (Level::Warning, "careful"));
        assert_eq!(split_level("0.00.468.074 I no error: none").0, Level::Info);
        assert_eq!(split_level("error: invalid argument: --x").0, Level::Error);
        assert_eq!(split_level("print_info: n_vocab = 5").0, Level::Info);
    }

    #[test]
    fn a_failed_allocation_is_not_blamed_on_the_file() {
        let lines = [
            "0.01.000.000 W ggml_cuda_host_malloc: failed to allocate 9 MiB of pinned memory",
            "0.01.000.000 E alloc: allocating 900.00 MiB on device 1: cudaMalloc failed: out of memory",
            "0.01.000.000 E srv load_model: failed to load model, 'a.gguf'",
        ];
        assert_eq!(diagnose(&lines.map(String::from)).unwrap().0, Symptom::OutOfVram(Some(1)));
        assert_eq!(diagnose(&[lines[0], lines[2]].map(String::from)).unwrap().0, Symptom::BadFile);
    }

    #[test]
    fn a_device_has_an_address_only_where_it_is_on_the_bus() {
        let read =
            |rest| used_device(&format!("load: using device Vulkan1 (RX 7900 XTX (RADV NAVI31)){rest} - 9 MiB free"));
        assert_eq!(read(" (0000:0B:00.0)"), Some((1, Some("0000:0b:00.0".into()))));
        assert_eq!([" (unknown id)", ""].map(read), [Some((1, None)), Some((1, None))]);
    }

    #[test]
    fn reads_both_speeds() {
        let figures = "eval time = 1138.75 ms / 13 tokens ( 87.60 ms per token,    11.42 tokens per second)";
        assert_eq!(speed(&format!("prompt {figures}")), Some(LoggedSpeed::Prefill(11.42)));
        assert_eq!(speed(&format!("       {figures}")), Some(LoggedSpeed::Generation(11.42)));
        assert_eq!((timed_tokens(figures), timed_ms(figures)), (Some(13), Some(1139)));
        assert_eq!(draft_tokens("draft acceptance rate = 0.57143 (   40 accepted /    70 generated)"), Some([40, 70]));
    }

    #[test]
    fn lines_that_may_quote_a_request_are_told_from_those_that_explain_a_crash() {
        let quoting = [
            "0.01.000.000 D srv  log_server_r: request:  hush",
            r#"0.01.000.000 W srv operator(): got exception: {"error":{"message":"last read: 'hush'"}}"#,
            "slot process_toke: id  0 | task 3 | n_decoded = 1, next token: 5 'hush'",
            "a second line of a prompt",
        ];
        assert_eq!(quoting.map(is_free_of_prompts), [false; 4]);
        let explaining = ["ggml.c:7: GGML_ASSERT(n > 0) failed", "slot update_slots: id  0 | task 3 | n_tokens = 9"];
        assert_eq!(explaining.map(is_free_of_prompts), [true; 2]);
    }

    #[test]
    fn a_clients_mistake_is_not_the_servers_error() {
        let exception =
            |code, message| format!(r#"got exception: {{"error":{{"code":{code},"message":"{message}"}}}}"#);
        assert!(is_server_error(&exception(500, "Unknown method")));
        assert!(is_server_error("srv    send_error: task id = 3, error: Compute error."));
        assert!(!is_server_error(&exception(500, "[json.exception.parse_error.101] parse error")));
        assert!(!is_server_error("srv    send_error: task id = 3, error: request exceeds the available context size"));
    }
}
