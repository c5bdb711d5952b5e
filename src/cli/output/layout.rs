//! Styled text in tables and paragraphs of a given width.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

/// The columns that styled text takes.
pub fn text_width(text: &str) -> usize {
    anstream::adapter::strip_str(text).map(UnicodeWidthStr::width).sum()
}

/// Lines up styled cells. Columns named in `right` are aligned to the right.
pub fn table(rows: &[Vec<String>], right: &[usize]) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| text_width(cell)).max();
    let widths: Vec<usize> = (0..columns).map(|column| widest(column).unwrap_or(0)).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            let padding = " ".repeat(width - text_width(cell));
            if right.contains(&column) { format!("{padding}{cell}") } else { format!("{cell}{padding}") }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A table less its empty columns. Where that is too wide, each row is a paragraph that names its cells.
pub fn fitted_table(head: Vec<String>, rows: &[Vec<String>], right: &[usize], width: usize) -> String {
    let used: Vec<usize> = (0..head.len()).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
    let lined_up = table_of_columns([&head].into_iter().chain(rows), &used, right);
    if fits(&lined_up, width) {
        return lined_up;
    }
    let paragraph = |row: &Vec<String>| {
        let named =
            head.iter().zip(row).filter(|(_, cell)| !cell.is_empty()).map(|(title, cell)| {
                if text_width(title) == 0 { format!("{cell} ") } else { format!("{title} {cell} ") }
            });
        break_lines(named, width, 2) + "\n"
    };
    rows.iter().map(paragraph).collect()
}

/// A table of figures. Where it is too wide, it goes on below, with its first `labels` columns repeated.
pub fn split_table(rows: &[Vec<String>], labels: usize, right: &[usize], width: usize) -> String {
    let part =
        |figures: Range<usize>| table_of_columns(rows.iter(), &Vec::from_iter((0..labels).chain(figures)), right);
    let count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut parts = Vec::new();
    let mut start = labels;
    while start < count {
        let end = (start + 1..=count).rfind(|&end| fits(&part(start..end), width)).unwrap_or(start + 1);
        parts.push(part(start..end));
        start = end;
    }
    parts.join("\n")
}

/// `right` counts columns as the whole rows do.
fn table_of_columns<'a>(rows: impl Iterator<Item = &'a Vec<String>>, columns: &[usize], right: &[usize]) -> String {
    let kept = |row: &Vec<String>| columns.iter().filter_map(|&column| row.get(column).cloned()).collect();
    let right: Vec<usize> = (0..columns.len()).filter(|&place| right.contains(&columns[place])).collect();
    table(&rows.map(kept).collect::<Vec<_>>(), &right)
}

fn fits(text: &str, width: usize) -> bool {
    text.lines().all(|line| text_width(line) <= width)
}

/// Breaks the lines that are too long between words, where a terminal would break them within one.
pub fn fold(text: &str, width: Option<usize>) -> String {
    let Some(width) = width else { return text.into() };
    text.split('\n').map(|line| fold_line(line, width)).collect::<Vec<_>>().join("\n")
}

fn fold_line(line: &str, width: usize) -> String {
    const NARROWEST_COLUMN: usize = 24;
    if text_width(line) <= width {
        return line.into();
    }
    let margin = line.len() - line.trim_start_matches(' ').len();
    // A table's last cell goes on under itself, if that leaves it room.
    let last_cell = line.trim_end().rfind("  ").map(|spaces| spaces + 2).filter(|&start| start > margin);
    let last_cell = last_cell.map(|start| text_width(&line[..start])).filter(|start| start + NARROWEST_COLUMN <= width);
    // Backquotes hold what the reader will copy, so that counts as one word.
    let mut is_quoted = false;
    let words = line.split(|letter| {
        is_quoted ^= letter == '`';
        letter == ' ' && !is_quoted
    });
    break_lines(words, width, last_cell.unwrap_or(margin + 2))
}

/// Styled text as indented lines that fit the width, broken at spaces. Later lines are indented further.
pub fn wrap(text: &str, width: usize, indent: usize) -> String {
    if text.is_empty() {
        return String::new();
    }
    break_lines(format!("{:indent$}{text}", "").split(' '), width, indent + 2) + "\n"
}

/// Joins words with spaces, and starts a line at `indent` for each that would pass the width.
fn break_lines(words: impl Iterator<Item = impl AsRef<str>>, width: usize, indent: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        let word = word.as_ref();
        let stays = |used: usize| word.is_empty() || used <= indent || used + 1 + text_width(word) <= width;
        match lines.last_mut() {
            Some(line) if stays(text_width(line)) => line.extend([" ", word]),
            Some(_) => lines.push(" ".repeat(indent) + word),
            None => lines.push(word.into()),
        }
    }
    Vec::from_iter(lines.iter().map(|line| line.trim_end())).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_folds_under_its_start_or_its_last_cell_and_never_within_a_command() {
        let folded = |text| fold(text, Some(32));
        assert_eq!(folded("short\n\n"), "short\n\n");
        assert_eq!(
            folded("  help: to mend it, run `fleet lock --host den`"),
            "  help: to mend it, run\n    `fleet lock --host den`"
        );
        assert_eq!(
            folded("rule  finds what is wrong with a profile"),
            "rule  finds what is wrong with a\n      profile"
        );
        let long = "x".repeat(40);
        assert_eq!(fold(&format!("{long} end"), Some(32)), format!("{long}\n  end"));
    }

    #[test]
    fn no_word_is_lost_at_any_width() {
        let text = "    name   läuft  a `b c` 数字 and a rather long tail   \nnext ";
        for width in 0..70 {
            assert!(fold(text, Some(width)).split_whitespace().eq(text.split_whitespace()), "{width}");
        }
    }

    #[test]
    fn a_wide_table_goes_on_below_with_its_labels() {
        let rows = [["", "one", "two", "six"], ["a", "1", "2", "6"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(split_table(&rows, 1, &[1, 2, 3], 80), table(&rows, &[1, 2, 3]));
        assert_eq!(split_table(&rows, 1, &[1, 2, 3], 12), "   one  two\na    1    2\n\n   six\na    6\n");
    }
}
