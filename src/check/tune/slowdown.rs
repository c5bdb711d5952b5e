//! `verify.max_slowdown`: whether a new server is slower than the last by more than was allowed, beyond the noise.

use std::cmp::Ordering;

use itertools::Itertools;

use super::Speed;
use crate::base::show_speed;
use crate::deploy::Sample;

/// With fewer, the noise cannot be told.
pub const FEWEST_SAMPLES: usize = 3;

/// A sentence about the new server, if it is too slow. `allowed` is from 0 to 1.
pub fn slowdown(before: &[Sample], after: &[Sample], allowed: f64) -> Option<String> {
    let of = |name: &str, speed: fn(&Sample) -> f64| {
        let (old, new) = (Speed::of(before.iter().map(speed)), Speed::of(after.iter().map(speed)));
        let slowest = Speed::of(before.iter().map(|sample| speed(sample) * (1.0 - allowed)));
        (new.compare(&slowest) == Ordering::Less).then(|| {
            let lost = 100.0 * (1.0 - new.mean / old.mean);
            format!(
                "its {name} is {lost:.0}% slower, at {} tokens a second from {}",
                show_speed(new.mean),
                show_speed(old.mean)
            )
        })
    };
    let found = [of("prefill", |sample| sample.prefill), of("generation", |sample| sample.generation)];
    let found = found.into_iter().flatten().join(", and ");
    (!found.is_empty()).then(|| format!("{found}; `verify.max_slowdown` allows {}%", (allowed * 1000.0).round() / 10.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(generation: &[f64]) -> Vec<Sample> {
        generation.iter().map(|&generation| Sample { prefill: 900.0, generation, ..Sample::default() }).collect()
    }

    #[test]
    fn only_a_loss_beyond_both_the_allowance_and_the_noise_counts() {
        let verdict = |after: &[f64]| slowdown(&samples(&[100.0, 101.0, 99.0, 100.0]), &samples(after), 0.1);
        assert_eq!(verdict(&[91.0, 92.0, 90.0, 91.0]), None);
        assert_eq!(verdict(&[150.0, 151.0, 149.0, 150.0]), None);
        assert_eq!(verdict(&[60.0, 110.0, 50.0, 100.0]), None);
        let found = verdict(&[80.0, 81.0, 79.0, 80.0]).unwrap();
        assert!(found.starts_with("its generation is 20% slower") && found.ends_with("allows 10%"), "{found}");
    }
}
