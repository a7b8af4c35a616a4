//! The standard `OTEL_*` variables, as far as they concern exporting traces over HTTP.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::base::text::excerpt;
use crate::model::Sampler;

pub(super) struct Settings {
    pub(super) endpoint: Url,
    pub(super) headers: HeaderMap,
    pub(super) is_gzipped: bool,
    pub(super) timeout: Duration,
    /// How long a span may wait for others to be sent with.
    pub(super) delay: Duration,
    pub(super) sampler: Sampler,
    /// What is said of this process.
    pub(super) resource: Vec<(String, String)>,
}

impl Settings {
    /// There are none unless a collector is named. No error quotes a header or an address, which may hold a key.
    pub(super) fn read(
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, String> {
        let variable = |name: &str| {
            environment(&format!("OTEL_{name}")).filter(|value| !value.trim().is_empty())
        };
        let option = |name: &str| {
            variable(&format!("EXPORTER_OTLP_TRACES_{name}"))
                .or_else(|| variable(&format!("EXPORTER_OTLP_{name}")))
        };
        let general = || {
            Some(format!(
                "{}/v1/traces",
                variable("EXPORTER_OTLP_ENDPOINT")?.trim_end_matches('/')
            ))
        };
        let Some(endpoint) = variable("EXPORTER_OTLP_TRACES_ENDPOINT").or_else(general) else {
            return Ok(None);
        };
        let is_disabled =
            variable("SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        if is_disabled || variable("TRACES_EXPORTER").is_some_and(|names| !names.contains("otlp")) {
            return Ok(None);
        }
        if let Some(protocol) = option("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
            return Err(format!(
                "Toolbay does not speak `{}`: use `http/protobuf`, which a collector takes on port 4318",
                excerpt(&protocol)
            ));
        }

        let mut headers = HeaderMap::new();
        for (name, value) in pairs(option("HEADERS")) {
            let header = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(value).ok());
            let (name, value) = header.ok_or(
                "`OTEL_EXPORTER_OTLP_HEADERS` is malformed: write it like `key=value,key=value`",
            )?;
            headers.append(name, value);
        }
        let milliseconds = |value: Option<String>, default| {
            Duration::from_millis(
                value
                    .and_then(|value| value.parse().ok())
                    .unwrap_or(default),
            )
        };
        let endpoint = endpoint
            .parse()
            .ok()
            .filter(|url: &Url| matches!(url.scheme(), "http" | "https"));
        Ok(Some(Self {
            endpoint: endpoint
                .ok_or("the endpoint is malformed: write it like `http://localhost:4318`")?,
            headers,
            is_gzipped: option("COMPRESSION").is_some_and(|name| name == "gzip"),
            timeout: milliseconds(option("TIMEOUT"), 10_000),
            delay: milliseconds(variable("BSP_SCHEDULE_DELAY"), 1000),
            sampler: sampler(variable("TRACES_SAMPLER"), variable("TRACES_SAMPLER_ARG"))?,
            resource: resource(variable("SERVICE_NAME"), variable("RESOURCE_ATTRIBUTES")),
        }))
    }
}

/// Reads `key=value,key=value`, whose values are percent-encoded.
fn pairs(text: Option<String>) -> Vec<(String, String)> {
    let text = text.unwrap_or_default();
    let pairs = text.split(',').filter_map(|pair| pair.split_once('='));
    let decode = |text: &str| {
        percent_decode_str(text.trim())
            .decode_utf8_lossy()
            .into_owned()
    };
    pairs
        .map(|(key, value)| (decode(key), decode(value)))
        .collect()
}

fn sampler(name: Option<String>, argument: Option<String>) -> Result<Sampler, String> {
    let name = name.as_deref().unwrap_or("parentbased_always_on");
    let root = name.strip_prefix("parentbased_");
    let ratio = match root.unwrap_or(name) {
        "always_on" => 1.0,
        "always_off" => 0.0,
        "traceidratio" => argument.and_then(|ratio| ratio.parse().ok()).unwrap_or(1.0),
        _ => {
            return Err(format!(
                "Toolbay has no sampler `{}`: use `parentbased_traceidratio`",
                excerpt(name)
            ));
        }
    };
    Ok(Sampler {
        follows_parent: root.is_some(),
        ratio,
    })
}

fn resource(service: Option<String>, attributes: Option<String>) -> Vec<(String, String)> {
    let defaults = [
        ("service.name", "toolbay"),
        ("service.version", env!("CARGO_PKG_VERSION")),
    ];
    let mut resource =
        indexmap::IndexMap::from(defaults.map(|(key, value)| (key.to_owned(), value.to_owned())));
    resource.extend(pairs(attributes));
    resource.extend(service.map(|name| ("service.name".to_owned(), name)));
    resource.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Option<Settings>, String> {
        Settings::read(|name| {
            let found = variables
                .iter()
                .find(|(known, _)| name.strip_prefix("OTEL_") == Some(known));
            found.map(|(_, value)| (*value).to_owned())
        })
    }

    #[test]
    fn the_variables_mean_what_the_specification_says() {
        let general = ("EXPORTER_OTLP_ENDPOINT", "http://collector:4318/base/");
        let endpoint = |variables| {
            read(variables)
                .unwrap()
                .map(|settings| settings.endpoint.to_string())
        };
        assert_eq!(endpoint(&[]), None);
        assert_eq!(
            endpoint(std::slice::from_ref(&general)).unwrap(),
            "http://collector:4318/base/v1/traces"
        );
        assert_eq!(
            read(&[general, ("EXPORTER_OTLP_TRACES_ENDPOINT", "http://own/x")])
                .unwrap()
                .unwrap()
                .endpoint
                .as_str(),
            "http://own/x"
        );
        assert!(
            read(&[general, ("TRACES_EXPORTER", "none")])
                .unwrap()
                .is_none()
        );
        assert!(read(&[general, ("EXPORTER_OTLP_PROTOCOL", "grpc")]).is_err());

        let settings = read(&[
            general,
            ("EXPORTER_OTLP_HEADERS", "Authorization=Basic%20a==, x=1"),
            ("TRACES_SAMPLER", "traceidratio"),
            ("TRACES_SAMPLER_ARG", "0.25"),
        ]);
        let settings = settings.unwrap().unwrap();
        assert_eq!(settings.headers["authorization"], "Basic a==");
        assert_eq!(
            settings.sampler,
            Sampler {
                follows_parent: false,
                ratio: 0.25
            }
        );
    }
}
