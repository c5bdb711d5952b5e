//! Prefill against generation, as characters.

use crate::base::show_speed;
use crate::cli::{DIM, GOOD, paint};

const ROWS: usize = 10;
const WIDEST: usize = 64;
/// An axis spans at least this share of its highest value, so that noise does not look like a difference.
const LEAST_SPAN: f64 = 0.2;

pub struct Point {
    pub label: char,
    pub prefill: f64,
    pub generation: f64,
    pub is_trade_off: bool,
}

struct Axis {
    low: f64,
    high: f64,
}

impl Axis {
    fn around(values: impl Iterator<Item = f64>) -> Axis {
        let (low, high) = values.fold((f64::MAX, 0.0_f64), |(low, high), value| (low.min(value), high.max(value)));
        Axis { low: low.min(high * (1.0 - LEAST_SPAN)), high }
    }

    fn step(&self, value: f64, steps: usize) -> usize {
        ((value - self.low) / (self.high - self.low) * steps as f64).round() as usize
    }
}

pub fn render(points: &[Point], width: usize) -> String {
    let across = Axis::around(points.iter().map(|point| point.generation));
    let up = Axis::around(points.iter().map(|point| point.prefill));
    let margin = show_speed(up.high).len().max(show_speed(up.low).len());
    let columns = width.saturating_sub(margin + 2).clamp(16, WIDEST);

    let mut lines = vec![paint(DIM, "prefill, tokens/s")];
    for row in (0..ROWS).rev() {
        let here = points.iter().filter(|point| up.step(point.prefill, ROWS - 1) == row);
        let marks = marks(here.map(|point| (across.step(point.generation, columns - 3), point)).collect(), columns);
        let (tick, figure) = match row {
            0 => ('┤', show_speed(up.low)),
            _ if row == ROWS - 1 => ('┤', show_speed(up.high)),
            _ => ('│', String::new()),
        };
        lines.push(paint(DIM, format_args!("{figure:>margin$} {tick}")) + &marks);
    }
    let (low, high) = (show_speed(across.low), show_speed(across.high));
    let between = columns.saturating_sub(low.len() + high.len());
    let title = ["generation, tokens/s", "generation"].into_iter().find(|title| title.len() + 2 <= between);
    lines.push(paint(DIM, format_args!("{:margin$} └{}", "", "─".repeat(columns))));
    lines.push(paint(DIM, format_args!("{:margin$}  {low}{:^between$}{high}", "", title.unwrap_or_default())));
    lines.join("\n") + "\n"
}

/// Points that would cover each other stand side by side instead, in their true order.
fn marks(mut points: Vec<(usize, &Point)>, columns: usize) -> String {
    points.sort_by(|(_, a), (_, b)| a.generation.total_cmp(&b.generation));
    let size = |point: &Point| if point.is_trade_off { 3 } else { 1 };
    let mut still_to_place: usize = points.iter().map(|(_, point)| size(point)).sum();
    let (mut line, mut end) = (String::new(), 0);
    for (column, point) in points {
        let start = (column + usize::from(!point.is_trade_off)).min(columns.saturating_sub(still_to_place)).max(end);
        line += &" ".repeat(start - end);
        line += &if point.is_trade_off { paint(GOOD, format_args!("[{}]", point.label)) } else { point.label.into() };
        (end, still_to_place) = (start + size(point), still_to_place - size(point));
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_point_is_in_its_place_and_none_hides_another() {
        let points = [('A', 400.0, 40.9), ('B', 450.0, 51.1), ('C', 1221.0, 46.4), ('D', 440.0, 51.0)].map(
            |(label, prefill, generation)| Point { label, prefill, generation, is_trade_off: "BC".contains(label) },
        );
        let plot = anstream::adapter::strip_str(&render(&points, 40)).to_string();
        let lines: Vec<&str> = plot.lines().collect();
        assert_eq!(lines[1], "1221 ┤                 [C]");
        assert_eq!(lines[9], "     │                               [B]");
        assert_eq!(lines[10], " 400 ┤ A                              D");
        assert!(lines.iter().all(|line| line.chars().count() <= 40), "{plot}");

        let twins = ['A', 'B'].map(|label| Point { label, prefill: 9.0, generation: 3.0, is_trade_off: true });
        assert!(anstream::adapter::strip_str(&render(&twins, 40)).to_string().contains("[A][B]"));
    }
}
