//! KV caches and recurrent state. See `src/llama-kv-cache.cpp` and `src/llama-memory-recurrent.cpp`.

use std::ops::Range;
use std::sync::Arc;

use super::model::Attention;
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
    /// The copies of its recurrent state that each slot keeps.
    pub state_copies: u64,
    is_offloaded: bool,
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
        let geometry = request.geometry;
        let value_row = |attention: &Attention| attention.head_v * attention.kv_heads;
        // Without flash attention V is stored transposed, and every layer's is as wide as the widest.
        let is_transposed = workload.settings.flash_attn() == FlashAttn::Off;
        let all_rows = model.layers.iter().filter_map(|layer| layer.attention.as_ref()).map(value_row);
        let widest_row = is_transposed.then(|| all_rows.max().unwrap_or(0));

        let kv = request.layers.clone().filter(|_| model.has_cache()).filter_map(|index| {
            let layer = &model.layers[index];
            let attention = layer.attention.filter(|attention| attention.shares.is_none())?;
            let is_short = attention.is_windowed && !workload.settings.is_on(Key::SwaFull);
            let cells = if is_short { geometry.window_cells(model.window) } else { geometry.cells };
            let bytes = |kind: &CacheType, row: u64| {
                product([row.div_ceil(kind.block_size.max(1)), kind.block_bytes, cells, geometry.streams])
            };
            let (k, v) = (keys.for_head(attention.head_k), values.for_head(attention.head_v));
            Some(LayerCache {
                layer: index,
                gpu: layer.place.gpu().filter(|_| is_offloaded),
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
        Ok(Self { kv: kv.collect(), state_copies, is_offloaded })
    }

    pub fn of_layer(&self, layer: usize) -> Option<&LayerCache> {
        self.kv.binary_search_by_key(&layer, |cache| cache.layer).ok().map(|found| &self.kv[found])
    }

    /// Where the state of a layer at this place lives.
    pub fn state_place(&self, layer_place: Place) -> Place {
        if self.is_offloaded { layer_place } else { Place::Host }
    }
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
