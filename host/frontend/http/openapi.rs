//! The OpenAPI document, made from the route table.

use axum::Json;
use heck::ToLowerCamelCase as _;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::error::ApiError;
use super::route::{ApiRequest, Requirement, Route};
use super::routes;

/// Gives the schema of a query or a body, if the route takes one.
type InputSchema = fn(&mut SchemaGenerator) -> Option<Schema>;

/// Where in a request a parameter goes.
enum Location {
    Path,
    Query { is_required: bool },
    Header,
}

/// One operation, as its route's types describe it.
pub(super) struct Operation<'a> {
    /// Collects the schemas of responses, which all operations share.
    outputs: &'a mut SchemaGenerator,
    parameters: Vec<Value>,
    body: Option<Schema>,
    responses: Map<String, Value>,
}

impl Operation<'_> {
    /// Adds each property of the schema as a query parameter.
    pub(super) fn query(&mut self, schema: InputSchema) {
        let Some(schema) = input(schema) else { return };
        let Some(Value::Object(properties)) = schema.get("properties") else {
            return;
        };
        let required = schema.get("required").and_then(Value::as_array);
        for (name, property) in properties {
            let is_required = required.is_some_and(|names| names.contains(&json!(name)));
            self.parameter(name, Location::Query { is_required }, property);
        }
    }

    /// Adds an optional request header.
    pub(super) fn header(&mut self, name: &str, description: &str) {
        let schema = json!({ "type": "string", "description": description });
        self.parameter(name, Location::Header, &schema);
    }

    fn parameter(&mut self, name: &str, location: Location, schema: &Value) {
        let (location, required) = match location {
            Location::Path => ("path", true),
            Location::Query { is_required } => ("query", is_required),
            Location::Header => ("header", false),
        };
        let mut parameter =
            json!({ "name": name, "in": location, "required": required, "schema": schema });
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

/// The schema of an input as the server reads it, with its parts inlined.
fn input(schema: InputSchema) -> Option<Schema> {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    schema(&mut settings.for_deserialize().into_generator())
}

pub(super) async fn get_openapi(request: ApiRequest) -> Result<Json<Value>, ApiError> {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut outputs = settings
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let mut paths = json!({});
    for route in routes::table() {
        paths[route.path][route.method.as_str().to_lowercase()] = describe(&route, &mut outputs);
    }
    let public_urls = request.server.addresses.public_urls();
    let mut servers: Vec<Value> = public_urls.map(|url| json!({ "url": url })).collect();
    if servers.is_empty() {
        servers.push(json!({ "url": "/" }));
    }
    Ok(Json(json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Toolbay",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Call and steer sandboxed tools. Clients must tolerate new fields, codes and statuses.",
        },
        "servers": servers,
        "paths": paths,
        "components": {
            "schemas": outputs.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })))
}

/// The OpenAPI operation of `route`.
fn describe(route: &Route, outputs: &mut SchemaGenerator) -> Value {
    let mut operation = Operation {
        outputs,
        parameters: Vec::new(),
        body: None,
        responses: Map::new(),
    };
    if let Some((_, rest)) = route.path.split_once('{')
        && let Some((name, _)) = rest.split_once('}')
    {
        operation.parameter(name, Location::Path, &json!({ "type": "string" }));
    }
    (route.document)(&mut operation);
    if !operation.responses.contains_key("default") {
        let error = operation.schema::<ApiError>();
        operation.json_response("default", "The request was refused.", error);
    }

    let mut described = json!({
        "operationId": route.id.to_lower_camel_case(),
        "summary": route.summary,
        "security": match route.requirement {
            Requirement::Public => json!([]),
            Requirement::Authenticated => json!([{ "token": [] }]),
            Requirement::Permission(permission) => json!([{ "token": [permission] }]),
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
