//! A speed with its spread, and whether two of them really differ.

use std::cmp::Ordering;

/// Repeats share one process, so they do not show how one start differs from the next. This stands for that.
const SMALLEST_REAL_DIFFERENCE: f64 = 0.02;

/// Student's t at 95%, two-sided, from one degree of freedom up. Later ones are close to the last.
const CRITICAL_T: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];

/// More is better.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Speed {
    pub mean: f64,
    /// The sample's standard deviation.
    pub deviation: f64,
    count: f64,
}

impl Speed {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Speed {
        let values: Vec<f64> = values.into_iter().collect();
        let count = values.len().max(1) as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Speed { mean, deviation: (squares / (count - 1.0).max(1.0)).sqrt(), count }
    }

    /// `Equal` is a tie: a difference that Student's t-test cannot tell from noise.
    pub fn compare(&self, other: &Speed) -> Ordering {
        let noise = self.noise_beside(other).max(SMALLEST_REAL_DIFFERENCE * self.mean.min(other.mean));
        if (self.mean - other.mean).abs() <= noise { Ordering::Equal } else { self.mean.total_cmp(&other.mean) }
    }

    /// Both have the same repeats on the same host, so the test may pool their degrees of freedom.
    fn noise_beside(&self, other: &Speed) -> f64 {
        let variance = |speed: &Speed| speed.deviation.powi(2) / speed.count;
        let freedom = (self.count + other.count - 2.0) as usize;
        CRITICAL_T[freedom.clamp(1, CRITICAL_T.len()) - 1] * (variance(self) + variance(other)).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spread_is_the_sample_deviation() {
        let speed = Speed::of([2.0, 4.0, 6.0]);
        assert_eq!((speed.mean, speed.deviation), (4.0, 2.0));
    }

    #[test]
    fn a_difference_counts_only_beyond_the_noise() {
        let compare = |a: [f64; 3], b: [f64; 3]| Speed::of(a).compare(&Speed::of(b));
        assert_eq!(compare([48.6, 48.7, 48.8], [46.3, 46.4, 46.5]), Ordering::Greater);
        assert_eq!(compare([46.3, 46.4, 46.5], [48.6, 48.7, 48.8]), Ordering::Less);
        assert_eq!(compare([45.7, 48.7, 51.7], [43.4, 46.4, 49.4]), Ordering::Equal);
        // Two repeats are enough to see a halving, even if only one side is steady.
        assert_eq!(Speed::of([2.2, 3.0]).compare(&Speed::of([6.2, 6.2])), Ordering::Less);
        // However steady the repeats, 1% is not a result.
        assert_eq!(compare([100.0; 3], [101.0; 3]), Ordering::Equal);
        assert_eq!(compare([100.0; 3], [103.0; 3]), Ordering::Less);
    }
}
