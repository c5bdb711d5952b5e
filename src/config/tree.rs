//! Checked values with the places that set them, and how one layer of them covers another.

use std::collections::BTreeMap;

use super::Span;
use crate::llama::Value;

/// Two are equal when they say the same, wherever they were written.
#[derive(Clone, Debug, derive_more::PartialEq)]
pub struct Item {
    /// The value's place; the key's, for a map or an empty value.
    #[partial_eq(skip)]
    pub span: Span,
    #[partial_eq(skip)]
    pub key_span: Span,
    pub data: Data,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    /// Written as `null`.
    Unset,
    /// Already reported. It stands in for the value, so that the key is not also reported as missing.
    Invalid,
    /// Sizes are bytes, and times are milliseconds.
    Value(Value),
    List(Vec<Item>),
    Map(BTreeMap<String, Item>),
}

impl Item {
    pub fn new(span: &Span, data: Data) -> Item {
        Item { span: span.clone(), key_span: span.clone(), data }
    }

    pub fn empty(span: &Span) -> Item {
        Item::new(span, Data::Map(BTreeMap::new()))
    }

    /// A key as written in this map, even as `null`.
    pub fn written(&self, key: &str) -> Option<&Item> {
        if let Data::Map(map) = &self.data { map.get(key) } else { None }
    }

    /// The item at a dotted path, unless it is absent or unset.
    pub fn get(&self, path: &str) -> Option<&Item> {
        path.split('.').try_fold(self, Item::written).filter(|item| item.data != Data::Unset)
    }

    pub fn value(&self) -> Option<&Value> {
        if let Data::Value(value) = &self.data { Some(value) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        self.value()?.as_text()
    }

    pub fn as_count(&self) -> Option<u64> {
        self.value()?.as_int()?.try_into().ok()
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.as_text()
    }

    pub fn string(&self, path: &str) -> Option<String> {
        self.text(path).map(str::to_owned)
    }

    pub fn count(&self, path: &str) -> Option<u64> {
        self.get(path)?.as_count()
    }

    pub fn as_list(&self) -> Option<&[Item]> {
        if let Data::List(items) = &self.data { Some(items) } else { None }
    }

    /// A list's items, or a single value as a list of one.
    pub fn items(&self) -> &[Item] {
        self.as_list().unwrap_or(std::slice::from_ref(self))
    }

    pub fn list(&self, path: &str) -> &[Item] {
        self.get(path).map_or(&[], Item::items)
    }

    pub fn strings(&self, path: &str) -> Vec<String> {
        self.list(path).iter().filter_map(Item::as_text).map(str::to_owned).collect()
    }

    /// This map's entries, unset ones included.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &Item)> {
        let map = if let Data::Map(map) = &self.data { Some(map) } else { None };
        map.into_iter().flatten().map(|(key, item)| (key.as_str(), item))
    }

    /// The entries that are set in the map at a path.
    pub fn entries(&self, path: &str) -> impl Iterator<Item = (&str, &Item)> {
        self.get(path).into_iter().flat_map(Item::pairs).filter(|(_, item)| item.data != Data::Unset)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.data, Data::Map(_))
    }

    pub fn is_valid(&self) -> bool {
        match &self.data {
            Data::Invalid => false,
            Data::Unset | Data::Value(_) => true,
            Data::List(items) => items.iter().all(Item::is_valid),
            Data::Map(map) => map.values().all(Item::is_valid),
        }
    }

    pub fn insert(&mut self, key: &str, item: Item) {
        if let Data::Map(map) = &mut self.data {
            map.insert(key.into(), item);
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Item> {
        if let Data::Map(map) = &mut self.data { map.remove(key) } else { None }
    }

    /// Maps merge. Anything else replaces, `null` included.
    pub fn cover(&mut self, over: &Item) {
        let (Data::Map(lower), Data::Map(upper)) = (&mut self.data, &over.data) else {
            return self.clone_from(over);
        };
        for (key, item) in upper {
            lower.entry(key.clone()).and_modify(|lower| lower.cover(item)).or_insert_with(|| item.clone());
        }
        (self.span, self.key_span) = (over.span.clone(), over.key_span.clone());
    }
}
