//! JSON Schemas: the checks that an editor can make, from the same shapes that lint checks against.

use serde_json::{Map, Value as Json, json};

use super::Rule;
use crate::config::facts::json::merge;
use crate::config::{Field, Shape, fleet_shape, profile_shape};
use crate::llama::{CacheType, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum SchemaKind {
    /// fleet.yaml
    Fleet,
    /// A file in profiles/
    Profile,
}

impl SchemaKind {
    pub const ALL: [SchemaKind; 2] = [SchemaKind::Fleet, SchemaKind::Profile];

    pub fn name(self) -> &'static str {
        if self == SchemaKind::Fleet { "fleet" } else { "profile" }
    }

    pub fn file_name(self) -> String {
        format!("{}.schema.json", self.name())
    }

    pub fn schema(self) -> Json {
        let mut schema = json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": format!("llama-fleet {}", self.name())});
        match self {
            SchemaKind::Profile => merge(&mut schema, record(profile_shape().fields())),
            SchemaKind::Fleet => {
                merge(&mut schema, of_shape(fleet_shape()));
                let defaults = fleet_shape().fields().iter().filter(|field| field.name == "defaults");
                schema["definitions"] = defaults.map(|field| (field.name, of_shape(&field.shape))).collect();
            }
        }
        schema
    }
}

fn of_shape(shape: &Shape) -> Json {
    match shape {
        Shape::Value(kind) => of_kind(*kind),
        Shape::Size => json!({"anyOf": [text_like(r"^(0|[0-9.]+ *[MGTmgt]([iI]?[bB])?)$"), {"const": 0}]}),
        Shape::Duration => json!({"anyOf": [text_like(r"^(0|([0-9.]+ *[a-z]+ *)+)$"), {"const": 0}]}),
        Shape::Checked(test) if test("1").is_ok() => json!({"type": ["string", "integer"]}),
        Shape::Checked(_) => json!({"type": "string"}),
        Shape::Reason => json!({"type": "string", "minLength": 1}),
        Shape::Words => json!({"anyOf": [{"type": "array", "items": of_kind(Kind::Text)}, {"type": "string"}]}),
        Shape::List(item) => json!({"type": "array", "items": of_shape(item)}),
        Shape::Record(fields) => record(fields),
        Shape::Map(value) => json!({"type": "object", "additionalProperties": or_null(of_shape(value))}),
        Shape::Either(shapes) => json!({"anyOf": shapes.iter().map(of_shape).collect::<Vec<_>>()}),
    }
}

fn record(fields: &[Field]) -> Json {
    let mut properties = Map::new();
    for field in fields {
        let value = match field.name {
            "defaults" => json!({"$ref": "#/definitions/defaults"}),
            "allow" => allowances(),
            _ => of_shape(&field.shape),
        };
        let default = field.default.map(|default| format!(" Default: {default}."));
        let flag = field.flag.map(|flag| format!(" Becomes `{flag}`."));
        let mut schema =
            json!({"description": format!("{}{}{}", field.doc, default.unwrap_or_default(), flag.unwrap_or_default())});
        merge(&mut schema, or_null(value));
        for name in std::iter::once(&field.name).chain(field.short_forms) {
            properties.insert((*name).into(), schema.clone());
        }
    }
    json!({"type": "object", "additionalProperties": false, "patternProperties": {"^x-": true}, "properties": properties})
}

/// The rules by name, so that an editor can complete them.
fn allowances() -> Json {
    let entry = |rule: &Rule| (rule.id, json!({"description": rule.summary}));
    let rules: Json = Rule::all().filter(|rule| rule.can_be_allowed).map(entry).collect();
    json!({"type": "object", "properties": rules, "patternProperties": {"": or_null(of_shape(&Shape::Reason))}})
}

/// `null` unsets an inherited value.
fn or_null(schema: Json) -> Json {
    let mut alternatives = schema["anyOf"].as_array().cloned().unwrap_or_else(|| vec![schema]);
    alternatives.push(json!({"type": "null"}));
    json!({"anyOf": alternatives})
}

fn text_like(pattern: &str) -> Json {
    json!({"type": "string", "pattern": pattern})
}

fn of_kind(kind: Kind) -> Json {
    let count_or = |min: i64, text: Json| json!({"anyOf": [{"type": "integer", "minimum": min}, text]});
    match kind {
        Kind::Switch => json!({"anyOf": [{"type": "boolean"}, {"enum": ["on", "off", "yes", "no"]}]}),
        Kind::Int(min, max) => json!({"type": "integer", "minimum": min, "maximum": max}),
        Kind::Tokens(min) => count_or(min, text_like("^[0-9_]+[kK]?$")),
        Kind::Mib(min) => count_or(min, of_shape(&Shape::Size)),
        Kind::Float(min, max) => {
            let bounds = [("minimum", min), ("maximum", max)].into_iter().filter(|(_, bound)| bound.abs() < f64::MAX);
            [("type", json!("number"))].into_iter().chain(bounds.map(|(name, bound)| (name, json!(bound)))).collect()
        }
        Kind::Layers => count_or(-2, json!({"enum": ["all", "auto"]})),
        // To a YAML 1.1 reader, `on` is true.
        Kind::Choice(choices) if choices.contains(&"on") => json!({"anyOf": [{"enum": choices}, {"type": "boolean"}]}),
        Kind::Choice(choices) => json!({"enum": choices}),
        Kind::CacheType => {
            json!({"anyOf": [{"enum": CacheType::stock_names().collect::<Vec<_>>()}, text_like(r"^\w+$")]})
        }
        Kind::Addresses => json!({"type": ["string", "number", "boolean", "array"], "items": {"type": "string"}}),
        Kind::Text => json!({"type": ["string", "number", "boolean"]}),
        Kind::Json => json!({"type": ["string", "object", "array"]}),
        Kind::File(_) => json!({"type": "string", "minLength": 1}),
        Kind::Joined(item) | Kind::Repeated(item) => {
            json!({"anyOf": [{"type": "array", "items": of_kind(*item)}, of_kind(*item), text_like("[,/]")]})
        }
    }
}
