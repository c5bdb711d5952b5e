//! The addresses that servers listen on. A `bind` may list several, with commas between them.

use std::net::{IpAddr, Ipv4Addr};

fn as_ip(bind: &str) -> Option<IpAddr> {
    if bind.eq_ignore_ascii_case("localhost") { Some(Ipv4Addr::LOCALHOST.into()) } else { bind.parse().ok() }
}

pub fn each(bind: &str) -> impl Iterator<Item = &str> + Clone {
    bind.split(',').map(str::trim)
}

pub fn is_loopback(bind: &str) -> bool {
    each(bind).all(|one| as_ip(one).is_some_and(|ip| ip.is_loopback()))
}

pub fn is_wildcard(bind: &str) -> bool {
    as_ip(bind).is_some_and(|ip| ip.is_unspecified())
}

/// One IP address or host name.
pub fn is_valid(bind: &str) -> bool {
    let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let is_name = bind.split('.').all(is_label) && bind.contains(|c: char| c.is_ascii_alphabetic());
    as_ip(bind).is_some() || (is_name && !bind.ends_with(".sock"))
}

/// Whether two servers on these addresses could not have the same port. A name could be any address.
pub fn addresses_overlap(a: &str, b: &str) -> bool {
    // `::` takes IPv4 as well, but `0.0.0.0` leaves IPv6 free.
    let covers = |wide: IpAddr, other: IpAddr| wide.is_unspecified() && (wide.is_ipv6() || other.is_ipv4());
    let overlap = |a, b| as_ip(a).zip(as_ip(b)).is_none_or(|(a, b)| a == b || covers(a, b) || covers(b, a));
    each(a).any(|a| each(b).any(|b| overlap(a, b)))
}

/// The address that reaches a server from its own host.
pub fn from_same_host(bind: &str) -> &str {
    let bind = each(bind).min_by_key(|one| !is_loopback(one)).unwrap_or(bind);
    match as_ip(bind) {
        Some(IpAddr::V4(ip)) if ip.is_unspecified() => "127.0.0.1",
        Some(IpAddr::V6(ip)) if ip.is_unspecified() => "::1",
        _ => bind,
    }
}

pub fn url(is_tls: bool, host: &str, port: u16) -> String {
    format!("{}://{}", if is_tls { "https" } else { "http" }, with_port(host, port))
}

pub fn with_port(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_overlaps_what_it_covers() {
        assert!(addresses_overlap("0.0.0.0", "127.0.0.1") && addresses_overlap("10.0.0.1", "::"));
        assert!(addresses_overlap("localhost", "127.0.0.1"));
        assert!(!addresses_overlap("10.0.0.1", "10.0.0.2") && !addresses_overlap("0.0.0.0", "::1"));
        assert!(addresses_overlap("10.0.0.1,127.0.0.1", "localhost") && !is_loopback("127.0.0.1,10.0.0.1"));
        assert_eq!(from_same_host("10.0.0.1, ::1"), "::1");
    }
}
