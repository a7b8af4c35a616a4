//! The OpenAPI document, made from the route table.

use axum::Json;
use heck::ToLowerCamelCase as _;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::failure::Failure;
use super::route::{Asked, Needs, Route};
use super::routes;

type InputSchema = fn(&mut SchemaGenerator) -> Option<Schema>;

/// One operation, as its route's types describe it.
pub(super) struct Operation<'a> {
    outputs: &'a mut SchemaGenerator,
    parameters: Vec<Value>,
    body: Option<Schema>,
    responses: Map<String, Value>,
}

impl Operation<'_> {
    pub(super) fn query(&mut self, schema: InputSchema) {
        let Some(schema) = input(schema) else { return };
        let required = schema
            .get("required")
            .and_then(Value::as_array)
            .cloned()
            .unwrap_or_default();
        for (name, schema) in schema
            .get("properties")
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
        {
            self.parameter(name, "query", required.contains(&json!(name)), schema);
        }
    }

    pub(super) fn header(&mut self, name: &str, description: &str) {
        self.parameter(
            name,
            "header",
            false,
            &json!({ "type": "string", "description": description }),
        );
    }

    fn parameter(&mut self, name: &str, place: &str, required: bool, schema: &Value) {
        let mut parameter =
            json!({ "name": name, "in": place, "required": required, "schema": schema });
        if let Some(description) = schema.get("description") {
            parameter["description"] = description.clone();
        }
        self.parameters.push(parameter);
    }

    pub(super) fn body(&mut self, schema: InputSchema) {
        self.body = input(schema);
    }

    /// The schema of `T` as the server writes it.
    pub(super) fn schema<T: JsonSchema>(&mut self) -> Schema {
        self.outputs.subschema_for::<T>()
    }

    pub(super) fn json_response(&mut self, status: &str, description: &str, schema: Schema) {
        self.response(status, description, &[]);
        self.responses[status]["content"]["application/json"] = json!({ "schema": schema });
    }

    pub(super) fn response(&mut self, status: &str, description: &str, media_types: &[&str]) {
        let response = self
            .responses
            .entry(status)
            .or_insert(json!({ "description": description }));
        for media_type in media_types {
            response["content"][media_type] = json!({});
        }
    }
}

fn input(schema: InputSchema) -> Option<Schema> {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    schema(&mut settings.for_deserialize().into_generator())
}

pub(super) async fn get_openapi(asked: Asked) -> Result<Json<Value>, Failure> {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut outputs = settings
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let mut paths = json!({});
    for route in routes::table() {
        paths[route.path][route.method.as_str().to_lowercase()] = describe(&route, &mut outputs);
    }
    Ok(Json(json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Toolbay",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Call and steer sandboxed tools. Clients must tolerate new fields, codes and statuses.",
        },
        "servers": [{ "url": asked.server.site.public_url().as_deref().unwrap_or("/") }],
        "paths": paths,
        "components": {
            "schemas": outputs.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })))
}

fn describe(route: &Route, outputs: &mut SchemaGenerator) -> Value {
    let mut operation = Operation {
        outputs,
        parameters: Vec::new(),
        body: None,
        responses: Map::new(),
    };
    if let Some((name, _)) = route
        .path
        .split_once('{')
        .and_then(|(_, rest)| rest.split_once('}'))
    {
        operation.parameter(name, "path", true, &json!({ "type": "string" }));
    }
    (route.document)(&mut operation);
    if !operation.responses.contains_key("default") {
        let failure = operation.schema::<Failure>();
        operation.json_response("default", "The request was refused.", failure);
    }

    let mut described = json!({
        "operationId": route.id.to_lower_camel_case(),
        "summary": route.summary,
        "security": match route.needs {
            Needs::Nothing => json!([]),
            Needs::Principal => json!([{ "token": [] }]),
            Needs::Permission(permission) => json!([{ "token": [permission] }]),
        },
        "parameters": operation.parameters,
        "responses": operation.responses,
    });
    if let Some(schema) = operation.body {
        described["requestBody"] =
            json!({ "required": true, "content": { "application/json": { "schema": schema } } });
    }
    described
}
