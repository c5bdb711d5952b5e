//! Models that pass through the same weights several times. Each pass is a layer, with a cache of its own.

use super::{Layer, MAX_LAYERS};
use crate::estimate::Weights;
use crate::llama::Digest;

pub fn unroll<'a>(digest: &Digest, blocks: Vec<Weights<'a>>) -> Vec<Layer<'a>> {
    let Some(order) = order(digest, blocks.len()).filter(|order| !order.is_empty()) else {
        return blocks.into_iter().enumerate().map(|(block, weights)| Layer::new(weights, block, false)).collect();
    };
    let layer = |(index, &block): (usize, &usize)| {
        Layer::new(blocks.get(block).cloned().unwrap_or_default(), block, order[..index].contains(&block))
    };
    order.iter().enumerate().map(layer).collect()
}

/// The block of each layer, if the model loops.
fn order(digest: &Digest, count: usize) -> Option<Vec<usize>> {
    let number = |key| digest.count(key).map(|number| number.min(MAX_LAYERS) as usize);
    let again = |blocks: std::ops::Range<usize>, passes: usize| {
        let further = std::iter::repeat_n(blocks, passes.saturating_sub(1)).flatten();
        (0..count).chain(further).take(MAX_LAYERS as usize).collect()
    };
    if let Some(passes) = number("num_loops") {
        return Some(again(0..count, passes));
    }
    if let Some(passes) = number("loop.count") {
        return Some(again(number("loop.start")?..number("loop.end")?, passes));
    }
    // Granite Switch chooses its adapter by attending in one more layer, which has no weights.
    if number("adapters.count").is_some() {
        return Some((0..=count).collect());
    }
    // These count every pass in `block_count`.
    if let Some(passes) = number("metis.pass_count") {
        return (0..count).map(|layer| layer.checked_rem(count.checked_div(passes)?)).collect();
    }
    let (stack, low_cycles) = (number("hrm.layers_per_stack").filter(|&layers| layers > 0)?, number("hrm.l_cycles")?);
    let is_high = |layer: usize| layer / stack % (low_cycles + 1) == low_cycles;
    Some((0..count).map(|layer| layer % stack + if is_high(layer) { stack } else { 0 }).collect())
}
