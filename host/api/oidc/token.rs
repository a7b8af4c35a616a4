//! A signed JSON Web Token, and the public keys that can have signed it.
//!
//! Only asymmetric algorithms count, and no key is ever taken from a token. This uses ring directly, since the
//! usual library needs a second provider of cryptography, or one that is installed for the whole process.

use data_encoding::BASE64URL_NOPAD;
use ring::signature::{
    self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm,
};
use serde::Deserialize;
use serde_json::Value;

use super::SignInError;

/// A token that has been parsed. Nothing in it can be believed until a key has verified it.
pub(super) struct Token<'a> {
    algorithm: Algorithm,
    algorithm_name: String,
    pub(super) key_id: Option<String>,
    pub(super) claims: Value,
    signed: &'a str,
    signature: Vec<u8>,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    /// Extensions that a reader must understand.
    crit: Option<Value>,
}

enum Algorithm {
    Rsa(&'static RsaParameters),
    /// With the name of its curve.
    Curve(&'static str, &'static dyn VerificationAlgorithm),
}

impl Algorithm {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "RS256" => Self::Rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
            "RS384" => Self::Rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
            "RS512" => Self::Rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
            "PS256" => Self::Rsa(&signature::RSA_PSS_2048_8192_SHA256),
            "PS384" => Self::Rsa(&signature::RSA_PSS_2048_8192_SHA384),
            "PS512" => Self::Rsa(&signature::RSA_PSS_2048_8192_SHA512),
            "ES256" => Self::Curve("P-256", &signature::ECDSA_P256_SHA256_FIXED),
            "ES384" => Self::Curve("P-384", &signature::ECDSA_P384_SHA384_FIXED),
            "EdDSA" | "Ed25519" => Self::Curve("Ed25519", &signature::ED25519),
            _ => return None,
        })
    }
}

impl<'a> Token<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self, SignInError> {
        let parts = || {
            let (signed, signature) = text.rsplit_once('.')?;
            let (header, claims) = signed.split_once('.')?;
            let header: Header = serde_json::from_slice(&decode(header)?).ok()?;
            let claims: Value = serde_json::from_slice(&decode(claims)?).ok()?;
            Some((header, claims, signed, decode(signature)?))
        };
        let (header, claims, signed, signature) =
            parts().ok_or(SignInError::Invalid("it is neither known nor a signed JWT"))?;
        let algorithm = Algorithm::named(&header.alg).filter(|_| header.crit.is_none());
        Ok(Self {
            algorithm: algorithm.ok_or(SignInError::Invalid(
                "it is not signed with RSA, ECDSA or Ed25519",
            ))?,
            algorithm_name: header.alg,
            key_id: header.kid,
            claims,
            signed,
            signature,
        })
    }
}

/// One of a provider's public keys, as it publishes them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Jwk {
    pub(super) kid: Option<String>,
    alg: Option<String>,
    #[serde(rename = "use")]
    purpose: Option<String>,
    crv: String,
    n: String,
    e: String,
    x: String,
    y: String,
}

impl Jwk {
    pub(super) fn has_signed(&self, token: &Token<'_>) -> bool {
        let is_meant = token
            .key_id
            .as_ref()
            .is_none_or(|id| self.kid.as_ref() == Some(id))
            && self
                .alg
                .as_ref()
                .is_none_or(|name| *name == token.algorithm_name)
            && self.purpose.as_ref().is_none_or(|purpose| purpose == "sig");
        is_meant && self.verify(token).is_some()
    }

    fn verify(&self, token: &Token<'_>) -> Option<()> {
        let message = token.signed.as_bytes();
        match token.algorithm {
            Algorithm::Rsa(parameters) => {
                let (n, e) = (decode(&self.n)?, decode(&self.e)?);
                // Some providers put a zero before the modulus, which ring refuses.
                let n = n.strip_prefix(&[0]).unwrap_or(&n);
                RsaPublicKeyComponents { n, e: &e }
                    .verify(parameters, message, &token.signature)
                    .ok()
            }
            Algorithm::Curve(curve, algorithm) if curve == self.crv => {
                /// Marks a point that is given by both its coordinates.
                const UNCOMPRESSED: u8 = 4;
                let point = match decode(&self.y)? {
                    y if y.is_empty() => decode(&self.x)?,
                    y => [vec![UNCOMPRESSED], decode(&self.x)?, y].concat(),
                };
                UnparsedPublicKey::new(algorithm, point)
                    .verify(message, &token.signature)
                    .ok()
            }
            Algorithm::Curve(..) => None,
        }
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64URL_NOPAD
        .decode(text.trim_end_matches('=').as_bytes())
        .ok()
}
