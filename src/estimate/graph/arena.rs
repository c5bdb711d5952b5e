//! A best-fit allocator with ggml's choices (`ggml_dyn_tallocr`), so that it fragments as ggml's does.

use std::ops::Range;

/// Offsets in different chunks are this far apart, so that their gaps never join.
const CHUNK_STRIDE: u64 = 1 << 56;
/// `GGML_VBUFFER_MAX_CHUNKS`. The last has no limit.
const MAX_CHUNKS: usize = 16;

#[derive(Default)]
pub struct Arena {
    /// The gaps below each chunk's top, in order, none touching another or a top.
    gaps: Vec<Range<u64>>,
    chunks: Vec<Chunk>,
    /// The size past which the back end wants another buffer, unless one tensor is larger.
    chunk_size: Option<u64>,
    in_use: u64,
    most_in_use: u64,
}

struct Chunk {
    top: u64,
    high_water: u64,
    limit: u64,
}

impl Arena {
    pub fn new(chunk_size: Option<u64>) -> Self {
        Self { chunk_size, ..Self::default() }
    }

    pub fn high_water(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.high_water).sum()
    }

    /// How much lower the high water would be, had no gap ever been left.
    pub fn waste(&self) -> u64 {
        self.high_water() - self.most_in_use
    }

    /// Takes the start of the smallest gap that is large enough, the last of equals, or else grows.
    pub fn take(&mut self, bytes: u64) -> u64 {
        self.in_use += bytes;
        self.most_in_use = self.most_in_use.max(self.in_use);
        let length = |gap: &Range<u64>| gap.end - gap.start;
        let fitting = self.gaps.iter().enumerate().rev().filter(|(_, gap)| length(gap) >= bytes);
        let Some((index, _)) = fitting.min_by_key(|(_, gap)| length(gap)) else { return self.grow(bytes) };
        let offset = self.gaps[index].start;
        self.gaps[index].start += bytes;
        if self.gaps[index].is_empty() {
            self.gaps.remove(index);
        }
        offset
    }

    /// Takes the top of the chunk that it enlarges least, or of a new one.
    fn grow(&mut self, bytes: u64) -> u64 {
        let roomy = self.chunks.iter().enumerate().filter(|(_, chunk)| chunk.top + bytes <= chunk.limit);
        let cost = |chunk: &Chunk| ((chunk.top + bytes).saturating_sub(chunk.high_water), chunk.high_water - chunk.top);
        let index = roomy.min_by_key(|(_, chunk)| cost(chunk)).map_or(self.chunks.len(), |(index, _)| index);
        if index == self.chunks.len() {
            let size = self.chunk_size.filter(|_| index + 1 < MAX_CHUNKS);
            self.chunks.push(Chunk { top: 0, high_water: 0, limit: size.map_or(CHUNK_STRIDE, |size| size.max(bytes)) });
        }
        let chunk = &mut self.chunks[index];
        chunk.top += bytes;
        chunk.high_water = chunk.high_water.max(chunk.top);
        index as u64 * CHUNK_STRIDE + chunk.top - bytes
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
        let chunk = &mut self.chunks[(offset / CHUNK_STRIDE) as usize];
        if freed.end % CHUNK_STRIDE == chunk.top {
            chunk.top = freed.start % CHUNK_STRIDE;
        } else {
            self.gaps.insert(index, freed);
        }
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
    fn a_tensor_that_is_larger_than_a_chunk_reuses_no_other() {
        let mut arena = Arena::new(Some(100));
        let offsets = [60, 60].map(|bytes| arena.take(bytes));
        offsets.into_iter().for_each(|offset| arena.give_back(offset, 60));
        arena.take(110);
        assert_eq!(arena.high_water(), 230);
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
