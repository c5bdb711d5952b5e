//! A best-fit allocator with ggml's choices (`ggml_dyn_tallocr`), so that it fragments as ggml's does.

use std::ops::Range;

#[derive(Default)]
pub struct Arena {
    /// The gaps below `top`, in order, none touching another or the top.
    gaps: Vec<Range<u64>>,
    top: u64,
    high_water: u64,
    in_use: u64,
    most_in_use: u64,
}

impl Arena {
    pub fn high_water(&self) -> u64 {
        self.high_water
    }

    /// How much lower the high water would be, had no gap ever been left.
    pub fn waste(&self) -> u64 {
        self.high_water - self.most_in_use
    }

    /// Takes the start of the smallest gap that is large enough, the last of equals, or else grows.
    pub fn take(&mut self, bytes: u64) -> u64 {
        self.in_use += bytes;
        self.most_in_use = self.most_in_use.max(self.in_use);
        let length = |gap: &Range<u64>| gap.end - gap.start;
        let fitting = self.gaps.iter().enumerate().rev().filter(|(_, gap)| length(gap) >= bytes);
        let Some((index, _)) = fitting.min_by_key(|(_, gap)| length(gap)) else {
            self.top += bytes;
            self.high_water = self.high_water.max(self.top);
            return self.top - bytes;
        };
        let offset = self.gaps[index].start;
        self.gaps[index].start += bytes;
        if self.gaps[index].is_empty() {
            self.gaps.remove(index);
        }
        offset
    }

    pub fn give_back(&mut self, offset: u64, bytes: u64) {
        self.in_use -= bytes;
        let mut freed = offset..offset + bytes;
        let mut index = self.gaps.partition_point(|gap| gap.start < offset);
        if self.gaps.get(index).is_some_and(|after| after.start == freed.end) {
            freed.end = self.gaps.remove(index).end;
        }
        if index > 0 && self.gaps[index - 1].end == freed.start {
            index -= 1;
            freed.start = self.gaps.remove(index).start;
        }
        if freed.end == self.top { self.top = freed.start } else { self.gaps.insert(index, freed) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_tensor_in_a_large_gap_makes_the_next_large_one_grow_the_arena() {
        let mut arena = Arena::default();
        let large = arena.take(100);
        arena.take(1);
        arena.give_back(large, 100);
        assert_eq!(arena.take(1), 0);
        assert_eq!(arena.take(100), 101);
        assert_eq!((arena.high_water(), arena.waste()), (201, 99));
    }

    #[test]
    fn neighbouring_gaps_join() {
        let mut arena = Arena::default();
        let offsets = [10, 10, 10, 10].map(|bytes| arena.take(bytes));
        for index in [0, 2, 1] {
            arena.give_back(offsets[index], 10);
        }
        assert_eq!((arena.take(30), arena.high_water()), (0, 40));
    }
}
