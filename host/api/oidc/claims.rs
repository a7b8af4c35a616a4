//! What a token must say, and whom it then stands for.

use jiff::Timestamp;
use serde_json::Value;

use super::SignInError;
use crate::config::Oidc;
use crate::model::Principal;

/// A token may be this many seconds early, since it is used at once and the provider's clock may be ahead.
const CLOCK_SKEW: f64 = 60.0;
const MAX_NAME_LEN: usize = 255;
/// The claims that say who someone is in words, the most telling first.
const PERSON_CLAIMS: [&str; 4] = ["email", "preferred_username", "upn", "name"];

/// The person that `claims` name, if they are from the issuer, for this server, and valid at `now`.
pub(super) fn person_in(
    claims: &Value,
    oidc: &Oidc,
    now: Timestamp,
) -> Result<Principal, SignInError> {
    let refuse = |cause| Err(SignInError::Invalid(cause));
    let now = now.as_duration().as_secs_f64();
    let audiences = claims["aud"]
        .as_array()
        .map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
    if claims["iss"] != oidc.issuer {
        return refuse("it is from another issuer");
    }
    if !audiences.iter().any(|audience| *audience == oidc.audience) {
        return refuse("it is for another audience");
    }
    if claims["exp"].as_f64().is_none_or(|expiry| expiry <= now) {
        return refuse("it has expired, or never does");
    }
    if !claims["nbf"].is_null()
        && claims["nbf"]
            .as_f64()
            .is_none_or(|start| start > now + CLOCK_SKEW)
    {
        return refuse("it is not valid yet");
    }
    if !claims["cnf"].is_null() {
        return refuse("it is bound to a key, and only bearer tokens are taken");
    }

    let name_in = |claim: &str| {
        let is_fit = |name: &&str| {
            (1..=MAX_NAME_LEN).contains(&name.len()) && !name.contains(char::is_control)
        };
        claims[claim].as_str().filter(is_fit)
    };
    let Some(subject) = name_in(oidc.name_claim.as_deref().unwrap_or("sub")) else {
        return refuse("it names nobody");
    };
    let person = PERSON_CLAIMS.into_iter().find_map(name_in);
    Ok(Principal::signed_in(
        &oidc.issuer,
        subject,
        person,
        roles_in(claims, oidc),
    ))
}

/// The claim may be an array, or words with spaces between.
fn roles_in(claims: &Value, oidc: &Oidc) -> Vec<String> {
    let Some(path) = &oidc.roles_claim else {
        return Vec::new();
    };
    match path.keys().iter().fold(claims, |value, key| &value[key]) {
        Value::String(words) => words.split_whitespace().map(str::to_owned).collect(),
        Value::Array(roles) => roles
            .iter()
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect(),
        _ => Vec::new(),
    }
}
