//! Holds the struct of every tool to its schema, by passing it arguments that are made from the schema.

use serde_json::{Map, Value, json};

use super::{Arguments, RESOURCES, TOOL_SETS, Tool};

fn each_tool() -> impl Iterator<Item = (&'static Tool, Value)> {
    let tools = TOOL_SETS.into_iter().chain([&RESOURCES]).flat_map(|set| set.tools);
    tools.map(|tool| (tool, serde_json::from_str(tool.definition).unwrap()))
}

/// Values of each form that `schema` accepts. The first comes back unchanged from a field of the right type.
fn samples(schema: &Value) -> Vec<Value> {
    let with_type = |kind| json!({ "type": kind });
    match (&schema["enum"], &schema["anyOf"], &schema["type"]) {
        (Value::Array(values), ..) => values.clone(),
        (_, Value::Array(schemas), _) => schemas.iter().flat_map(samples).collect(),
        (.., Value::Array(kinds)) => kinds.iter().flat_map(|kind| samples(&with_type(kind))).collect(),
        (.., kind) => match kind.as_str().unwrap() {
            "null" => vec![Value::Null],
            "boolean" => vec![json!(true), json!(false)],
            "string" => vec![json!("a \"text\"\n")],
            "number" => vec![json!(1.5), json!(3)],
            "integer" => vec![
                json!(3),
                json!(3.0),
                schema.get("minimum").map_or(json!(-1e30), Value::clone),
                schema.get("maximum").map_or(json!(1e30), Value::clone),
            ],
            "array" => samples(&schema["items"]).iter().map(|item| json!([item])).collect(),
            _ => {
                let properties = schema["properties"].as_object().unwrap().iter();
                vec![
                    properties
                        .map(|(name, schema)| (name, samples(schema).remove(0)))
                        .collect(),
                ]
            }
        },
    }
}

#[test]
fn each_struct_agrees_with_its_schema() {
    for (tool, definition) in each_tool() {
        let schema = &definition["inputSchema"];
        let properties = schema["properties"].as_object().unwrap();
        let parse = |given: &Value, known: &Map<_, _>| (tool.round_trip)(&Arguments::new(given, known));
        let all = samples(schema).remove(0);
        assert_eq!(parse(&all, properties).as_ref(), Some(&all), "{}", definition["name"]);

        for (name, property) in properties {
            let place = format!("{name} of {}", definition["name"]);
            let mut given = all.clone();
            for sample in samples(property).into_iter().chain(property.get("default").cloned()) {
                given[name] = sample;
                assert!(parse(&given, properties).is_some(), "{place} rejects {}", given[name]);
            }
            // An argument that the schema guarantees is a plain field. Any other is an `Option` with no default.
            let is_required = schema["required"]
                .as_array()
                .is_some_and(|all| all.contains(&json!(name)));
            let mut others = properties.clone();
            others.remove(name);
            assert_eq!(
                parse(&all, &others).map(|parsed| parsed[name].clone()),
                (!is_required && property.get("default").is_none()).then_some(Value::Null),
                "{place}, left out"
            );
        }
    }
}

/// A misspelling in either place would put contents in the log.
#[test]
fn content_arguments_are_spelt_as_the_schema_has_them() {
    let keys = "name title description annotations contentArguments inputSchema outputSchema";
    for (tool, definition) in each_tool() {
        for key in definition.as_object().unwrap().keys() {
            assert!(keys.split(' ').any(|known| known == key), "{key}");
        }
        for name in tool.summary().unwrap().content_arguments {
            assert!(definition["inputSchema"]["properties"][&name].is_object(), "{name}");
        }
    }
}
