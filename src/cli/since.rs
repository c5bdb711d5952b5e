//! `--since`, for `logs` and `events`.

use std::time::UNIX_EPOCH;

use crate::base::machine::{rfc3339, unix_time};

const DAY: u64 = 86_400;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Start at an age such as 10m, or at a time in UTC: 03:00, yesterday, "yesterday 22:00" or "2026-12-25 09:30"
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| parse(text, unix_time()))]
    pub since: Option<u64>,
}

/// Both times are in seconds since 1970.
fn parse(text: &str, now: u64) -> Result<u64, &'static str> {
    let text = text.trim();
    if let Ok(age) = humantime::parse_duration(text.trim_start_matches('-').trim_end_matches(" ago")) {
        return Ok(now.saturating_sub(age.as_secs()));
    }
    let (word, rest) = text.split_once(' ').unwrap_or((text, "00:00"));
    let on_day_of = |time: u64, clock: &str| {
        let zero = if clock.find(':') == Some(1) { "0" } else { "" };
        date_and_time(&format!("{:.10} {zero}{clock}", rfc3339(time)))
    };
    let found = match word.to_lowercase().as_str() {
        "today" => on_day_of(now, rest.trim()),
        "yesterday" => on_day_of(now - DAY, rest.trim()),
        // A time of day is the last one that has passed.
        _ => {
            date_and_time(text).or_else(|| on_day_of(now, text).map(|time| if time > now { time - DAY } else { time }))
        }
    };
    found.ok_or("write an age such as 10m, or a time in UTC such as 03:00, yesterday or \"2026-12-25 09:30:00\"")
}

fn date_and_time(text: &str) -> Option<u64> {
    let mut times =
        ["", ":00", " 00:00:00"].into_iter().map(|rest| humantime::parse_rfc3339_weak(&format!("{text}{rest}")));
    Some(times.find_map(Result::ok)?.duration_since(UNIX_EPOCH).ok()?.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_and_times_of_day_are_in_the_past() {
        let now = date_and_time("2027-01-01 09:30").unwrap();
        let cases = [
            ("10m", "2027-01-01T09:20:00Z"),
            ("03:00", "2027-01-01T03:00:00Z"),
            ("3:00", "2027-01-01T03:00:00Z"),
            ("22:15:30", "2026-12-31T22:15:30Z"),
            ("today", "2027-01-01T00:00:00Z"),
            ("Yesterday", "2026-12-31T00:00:00Z"),
            ("yesterday 03:00", "2026-12-31T03:00:00Z"),
            ("2026-12-25", "2026-12-25T00:00:00Z"),
        ];
        for (text, time) in cases {
            assert_eq!(parse(text, now).map(rfc3339).as_deref(), Ok(time), "{text}");
        }
        assert!(["25:00", "tomorrow", "yesterday noon", ""].iter().all(|text| parse(text, now).is_err()));
    }
}
