//! KV caches and recurrent state. See `src/llama-kv-cache.cpp` and `src/llama-memory-recurrent.cpp`.

use std::ops::Range;
use std::sync::Arc;

use super::graph::F32;
use super::model::{Attention, Layer, Sparsity};
use super::{EstimateError, Geometry, LayerCache, Model, Place, Result, Workload, product};
use crate::llama::{CacheType, FlashAttn, Key, ModelTrait};

/// The type that was asked for, and the one for layers that it does not suit.
struct Choice {
    asked: Arc<CacheType>,
    fallback: Option<Arc<CacheType>>,
}

impl Choice {
    fn new(workload: &Workload, key: Key) -> Result<Self> {
        let find = |name: &str| {
            CacheType::find(name, workload.cache_types).map(Arc::new).ok_or_else(|| {
                let forks = workload.cache_types.iter().map(|kind| kind.name.as_str());
                let known =
                    forks.chain(CacheType::stock_names().map(|name| name as &str)).collect::<Vec<_>>().join(", ");
                EstimateError::UnknownCacheType { key, name: name.into(), known }
            })
        };
        let asked = find(workload.settings.text(key).unwrap_or(CacheType::DEFAULT))?;
        Ok(Self { fallback: asked.fallback.as_deref().map(find).transpose()?, asked })
    }

    fn for_head(&self, size: u64) -> Arc<CacheType> {
        let is_unsuited = self.asked.head_dim.is_some_and(|only| only != size);
        Arc::clone(self.fallback.as_ref().filter(|_| is_unsuited).unwrap_or(&self.asked))
    }
}

/// The caches of one context.
pub struct Caches {
    /// In the order of the layers that own them.
    pub kv: Vec<LayerCache>,
    /// Those of indexers, and compressed ones.
    pub side: Vec<SideCache>,
    pub streams: u64,
    /// The copies of its recurrent state that each slot keeps.
    pub state_copies: u64,
    is_offloaded: bool,
}

pub struct SideCache {
    pub layer: usize,
    pub place: Place,
    pub bytes: u64,
    /// The tokens that wait to be compressed.
    pub pending_bytes: u64,
}

pub struct CacheRequest {
    pub layers: Range<usize>,
    pub geometry: Geometry,
    /// The settings for K and V.
    pub type_keys: [Key; 2],
    /// The tokens that a draft may have to take back.
    pub rollback: u64,
}

impl Caches {
    pub fn new(workload: &Workload, model: &Model, request: &CacheRequest) -> Result<Self> {
        let (keys, values) =
            (Choice::new(workload, request.type_keys[0])?, Choice::new(workload, request.type_keys[1])?);
        let is_offloaded = !workload.settings.is_off(Key::KvOffload);
        let mut geometry = request.geometry;
        if model.indexer.is_some_and(|indexer| indexer.selection == Sparsity::Compressed) {
            // Slots cannot share these caches, so each gets one as large as the pool.
            geometry.streams = geometry.slots;
        }
        let value_row = |attention: &Attention| attention.head_v * attention.kv_heads;
        // Without flash attention V is stored transposed, and every layer's is as wide as the widest.
        let is_transposed = workload.settings.flash_attn() == FlashAttn::Off;
        let all_rows = model.layers.iter().filter_map(|layer| layer.attention.as_ref()).map(value_row);
        let widest_row = is_transposed.then(|| all_rows.max().unwrap_or(0));

        // A borrowed cache is that of the target's last layers, which are where the draft's last is.
        let lender = model.layers.last().filter(|_| model.architecture.has(ModelTrait::BorrowsCache));

        let kv = request.layers.clone().filter(|_| model.has_cache()).filter_map(|index| {
            let layer = &model.layers[index];
            let attention = layer.attention.filter(|attention| attention.shares.is_none())?;
            let is_short = attention.is_windowed && workload.has_short_windows();
            let cells = if is_short { geometry.window_cells(model.window) } else { geometry.cells };
            let bytes = |kind: &CacheType, row: u64| product([row_bytes(kind, row), cells, geometry.streams]);
            let (k, v) = (keys.for_head(attention.head_k), values.for_head(attention.head_v));
            Some(LayerCache {
                layer: index,
                gpu: lender.unwrap_or(layer).place.gpu().filter(|_| is_offloaded),
                cells,
                is_windowed: attention.is_windowed,
                head_k: attention.head_k,
                head_v: attention.head_v,
                k_bytes: bytes(&k, attention.head_k * attention.kv_heads),
                v_bytes: if model.is_latent { 0 } else { bytes(&v, widest_row.unwrap_or(value_row(&attention))) },
                k,
                v: (!model.is_latent).then_some(v),
            })
        });
        let state_copies = 1 + if model.architecture.has(ModelTrait::RollsBack) { request.rollback } else { 0 };
        let mut caches =
            Self { kv: kv.collect(), side: Vec::new(), streams: geometry.streams, state_copies, is_offloaded };
        caches.side = caches.side_caches(model, request.layers.clone(), geometry, [&keys, &values]);
        Ok(caches)
    }

    /// See `create_memory` in `src/llama-model.cpp`, and `src/llama-kv-cache-dsv4.cpp`.
    fn side_caches(
        &self,
        model: &Model,
        layers: Range<usize>,
        geometry: Geometry,
        types: [&Choice; 2],
    ) -> Vec<SideCache> {
        let Some(indexer) = model.indexer else { return Vec::new() };
        let [k, v] = types.map(|choice| move |width| row_bytes(&choice.for_head(width), width));
        let mut last_compressed = None;
        let side_cache = |index: usize| {
            let layer = &model.layers[index];
            let (attention, place) = (layer.attention?, self.state_place(layer.place));
            let (row, cells) = match indexer.selection {
                Sparsity::Compressed if layer.compression > 0 => {
                    let has_own = layer.weights.has("attn_compressor_kv");
                    // A layer that reads another's cache keeps a copy, if it is the first on its device.
                    if last_compressed.replace(place) == Some(place) && !has_own {
                        return None;
                    }
                    let has_keys = layer.has_indexer || !has_own || layer.weights.has("indexer.attn_k");
                    let keys = if has_keys { k(indexer.head) } else { 0 };
                    (k(attention.head_k) + keys, geometry.compressed_cells(layer.compression))
                }
                _ if !layer.has_indexer => return None,
                Sparsity::Pools { parts, .. } => (k(parts * indexer.head), geometry.cells),
                // This one has a V, which nothing reads.
                Sparsity::Blocks { .. } => (k(indexer.head) + v(attention.head_v), geometry.cells),
                _ => (k(indexer.head), geometry.cells),
            };
            let pending_bytes = product([pending_bytes(layer, attention), geometry.slots, self.state_copies]);
            Some(SideCache { layer: index, place, bytes: product([row, cells, geometry.streams]), pending_bytes })
        };
        layers.filter_map(side_cache).collect()
    }

    /// A layer's caches and state, for every slot.
    pub fn bytes_of_layer(&self, index: usize, layer: &Layer, slots: u64) -> u64 {
        let side = self.side.iter().filter(|cache| cache.layer == index).map(|cache| cache.bytes).sum::<u64>();
        self.of_layer(index).map_or(0, LayerCache::bytes) + side + self.state_bytes(layer, slots)
    }

    pub fn state_bytes(&self, layer: &Layer, slots: u64) -> u64 {
        product([layer.state_bytes, slots, self.state_copies])
    }

    pub fn of_layer(&self, layer: usize) -> Option<&LayerCache> {
        self.kv.binary_search_by_key(&layer, |cache| cache.layer).ok().map(|found| &self.kv[found])
    }

    /// Where the state of a layer at this place lives.
    pub fn state_place(&self, layer_place: Place) -> Place {
        if self.is_offloaded { layer_place } else { Place::Host }
    }
}

pub fn row_bytes(kind: &CacheType, width: u64) -> u64 {
    product([width.div_ceil(kind.block_size.max(1)), kind.block_bytes])
}

/// Each compressor keeps values and scores for the run that it is filling, and for the one before if runs overlap.
fn pending_bytes(layer: &Layer, attention: Attention) -> u64 {
    let width = |role| layer.weights.get(role).map_or(0, |weight| weight.tensor.shape.rows());
    let runs = width("attn_compressor_kv") / attention.head_k.max(1);
    product([2, F32, runs, layer.compression, width("attn_compressor_kv") + width("indexer_compressor_kv")])
}

impl LayerCache {
    pub(super) fn place(&self) -> Place {
        self.gpu.map_or(Place::Host, |gpu| Place::Gpu(gpu as u8))
    }

    pub fn bytes(&self) -> u64 {
        self.k_bytes + self.v_bytes
    }

    /// The sizes of the Hadamard matrices that K and V pass through before they are quantized, or 0.
    pub(super) fn rotations(&self) -> [u64; 2] {
        let is_rotated = |kind: &CacheType, head: u64| kind.is_quantized() && head > 0 && head.is_multiple_of(64);
        let k = is_rotated(&self.k, self.head_k).then(|| 1 << self.head_k.trailing_zeros());
        let v = self.v.as_ref().is_some_and(|kind| is_rotated(kind, self.head_v)).then_some(64);
        [k.unwrap_or(0), v.unwrap_or(0)]
    }
}
