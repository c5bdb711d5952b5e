//! A bar for a card or for RAM. Shade tells the kind of memory and colour the server, so it reads without colour too.

use anstyle::{AnsiColor, Style};

use crate::cli::{BAD, DIM, paint};
use crate::estimate::{GpuAccount, RamAccount};

const WEIGHTS: char = '█';
const CACHE: char = '▓';
const COMPUTE: char = '▒';
const OVERHEAD: char = '░';
const OTHERS: char = '×';
const FREE: char = '·';
const BETWEEN_SERVERS: char = '│';
const END_OF_MEMORY: char = '┃';

/// A server's colour, by its position among its host's running servers.
pub fn colour(position: usize) -> Style {
    use AnsiColor::*;
    const COLOURS: [AnsiColor; 6] = [Cyan, Magenta, Blue, Yellow, Green, White];
    COLOURS[position % COLOURS.len()].on_default()
}

pub fn legend() -> String {
    let cards = format!(
        "{WEIGHTS} weights  {CACHE} KV and state  {COMPUTE} compute  {OVERHEAD} driver and margin  {OTHERS} other use"
    );
    let ram = format!("{WEIGHTS} resident  {CACHE} KV and state  {COMPUTE} mapped  {OVERHEAD} growth");
    paint(DIM, format_args!("GPU  {cards}\nRAM  {ram}"))
}

/// Neighbouring parts of a bar that belong to one server.
struct Stretch {
    style: Style,
    parts: Vec<(char, u64)>,
}

impl Stretch {
    fn of(style: Style, kinds: [u64; 4]) -> Stretch {
        Stretch { style, parts: [WEIGHTS, CACHE, COMPUTE, OVERHEAD].into_iter().zip(kinds).collect() }
    }
}

pub fn of_gpu(account: &GpuAccount, colour_of: impl Fn(&str) -> Style, width: usize) -> String {
    let servers = account.charges.iter().map(|(name, device)| Stretch::of(colour_of(name), device.by_kind()));
    let others = Stretch { style: DIM, parts: vec![(OTHERS, account.capacity.other_use)] };
    draw(std::iter::once(others).chain(servers).collect(), account.capacity.card.usable, width)
}

pub fn of_ram(account: &RamAccount, total: u64, colour_of: impl Fn(&str) -> Style, width: usize) -> String {
    let servers = account.charges.iter().map(|(name, ram)| Stretch::of(colour_of(name), ram.by_kind()));
    draw(servers.collect(), total, width)
}

/// When the parts exceed the capacity the bar shows them all, and marks where the memory ends.
fn draw(stretches: Vec<Stretch>, capacity: u64, width: usize) -> String {
    let used: f64 = stretches.iter().flat_map(|stretch| &stretch.parts).map(|&(_, bytes)| bytes as f64).sum();
    let column_at = |bytes: f64| (bytes / used.max(capacity as f64).max(1.0) * width as f64).round() as usize;
    let mut cells: Vec<(Style, char)> = Vec::with_capacity(width);
    let mut filled = 0.0;
    for (index, Stretch { style, parts }) in stretches.into_iter().enumerate() {
        // The first stretch may be other programs', which its own shade sets apart.
        if index > 0 && cells.last().is_some_and(|&(_, shade)| shade != OTHERS) && cells.len() < width {
            cells.push((DIM, BETWEEN_SERVERS));
        }
        for (shade, bytes) in parts {
            filled += bytes as f64;
            cells.resize(column_at(filled).max(cells.len()), (style, shade));
        }
    }
    cells.resize(width, (DIM, FREE));
    if used > capacity as f64 {
        cells[column_at(capacity as f64).min(width - 1)] = (BAD, END_OF_MEMORY);
    }
    let runs = cells.chunk_by(|left, right| left.0 == right.0);
    runs.map(|run| paint(run[0].0, run.iter().map(|&(_, shade)| shade).collect::<String>())).collect()
}
