//! Checking that a key has signed an artifact, in either of cosign's two formats.
//!
//! Nothing that says where a signature belongs is itself signed. So every candidate is checked in full: the key
//! must have signed a statement that is cosign's plain signature, and that names the artifact's digest.
//! Keyless signatures are not checked.

use data_encoding::{BASE64, HEXLOWER};
use http::header::LINK;
use http::{Method, StatusCode};
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject as _;
use serde_json::Value;

use super::repository::MAX_METADATA;
use super::{Descriptor, OciManifest, Repository, parse_json};
use crate::base::digest::Digest;
use crate::base::secret::SecretSource;

const LEGACY_LAYER: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const LEGACY_SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const LEGACY_KIND: &str = "cosign container image signature";
const BUNDLE_LAYER_PREFIX: &str = "application/vnd.dev.sigstore.bundle";
const BUNDLE_KIND: &str = "https://sigstore.dev/cosign/sign/v1";
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";
/// All that comes before the point in the DER of a P-256 public key.
const P256_PREFIX: &str = "3059301306072a8648ce3d020106082a8648ce3d030107034200";
/// How many referrers, pages of them, and layers of each are looked at.
const MAX_CANDIDATES: usize = 64;

/// A cosign public key.
pub(crate) struct PublicKey {
    point: Vec<u8>,
    pub(crate) fingerprint: Digest,
}

impl PublicKey {
    pub(in crate::install) fn read(source: &SecretSource) -> Result<Self, String> {
        let refuse = |cause: &str| format!("the key at {source}, under `trust`, {cause}");
        let pem = source
            .read_text()
            .map_err(|cause| refuse(&format!("is missing, since {cause}")))?;
        let der = SubjectPublicKeyInfoDer::from_pem_slice(pem.as_bytes())
            .map_err(|_| refuse("is not a public key: give `cosign.pub`"))?;
        match der.split_at_checked(P256_PREFIX.len() / 2) {
            Some((prefix, point)) if HEXLOWER.encode(prefix) == P256_PREFIX => Ok(Self {
                point: point.to_vec(),
                fingerprint: Digest::of(&der),
            }),
            _ => Err(refuse(
                "is not a P-256 key: make one with `cosign generate-key-pair`",
            )),
        }
    }

    fn has_signed(&self, signed: &Signed) -> bool {
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &self.point);
        key.verify(&signed.message, &signed.signature).is_ok()
    }
}

/// A signature that would approve the artifact, if it proved to be by a trusted key.
struct Signed {
    message: Vec<u8>,
    signature: Vec<u8>,
}

impl Repository<'_> {
    /// Gives the fingerprint of one of `keys` that has signed `artifact`, or the entry that is chosen from it.
    pub(crate) async fn verify(
        &self,
        artifact: Digest,
        keys: &[PublicKey],
    ) -> Result<Digest, String> {
        self.downloader.progress.begin("checking its signature");
        let (entry, _) = self.plugin_manifest(artifact).await?;
        let mut subjects = vec![artifact, entry];
        subjects.dedup();

        let mut is_signed = false;
        for subject in subjects {
            for layer in self.signature_layers(subject).await? {
                let signatures = self.signatures_in(&layer, subject).await?;
                is_signed |= !signatures.is_empty();
                let signer = keys
                    .iter()
                    .find(|key| signatures.iter().any(|signed| key.has_signed(signed)));
                if let Some(signer) = signer {
                    return Ok(signer.fingerprint);
                }
            }
        }
        let cause = if is_signed {
            "its signature is not by a key under `trust`, and keyless signatures are not checked"
        } else {
            "it has no signature, and `trust` requires one"
        };
        Err(format!("{cause} (its digest is sha256:{artifact})"))
    }

    /// The layers of every manifest that claims to be about `subject`.
    async fn signature_layers(&self, subject: Digest) -> Result<Vec<Descriptor>, String> {
        let mut manifests = Vec::from_iter(self.find_tag(&format!("sha256-{subject}.sig")).await?);
        // cosign gives its entries no telling type, so none can be passed over by that.
        let referrers = self.referrers(subject).await?;
        manifests.extend(
            referrers
                .iter()
                .filter_map(|entry| entry.digest().ok())
                .take(MAX_CANDIDATES),
        );
        let mut layers = Vec::new();
        for digest in manifests {
            match self.manifest(digest).await {
                Ok(manifest) => layers.extend(manifest.layers.into_iter().take(MAX_CANDIDATES)),
                // An index may list a manifest that has since been deleted.
                Err(cause) => tracing::warn!("passing over a possible signature: {cause}"),
            }
        }
        Ok(layers)
    }

    async fn referrers(&self, subject: Digest) -> Result<Vec<Descriptor>, String> {
        let mut entries = Vec::new();
        let mut page = format!("referrers/sha256:{subject}");
        for _ in 0..MAX_CANDIDATES {
            let reply = self.send(self.request(Method::GET, &page)?).await?;
            if reply.status() != StatusCode::OK {
                // Where a registry lacks this API, signers keep an index under a tag.
                if let Some(index) = self.find_tag(&format!("sha256-{subject}")).await? {
                    entries.extend(self.manifest(index).await?.manifests);
                }
                break;
            }
            let next = reply.headers(LINK).find_map(next_page).map(str::to_owned);
            let index: OciManifest =
                parse_json(&reply.bytes(MAX_METADATA).await?, "list of referrers")?;
            entries.extend(index.manifests);
            match next {
                Some(next) if entries.len() < MAX_CANDIDATES => page = next,
                _ => break,
            }
        }
        Ok(entries)
    }

    async fn signatures_in(
        &self,
        layer: &Descriptor,
        subject: Digest,
    ) -> Result<Vec<Signed>, String> {
        if layer.media_type == LEGACY_LAYER {
            let payload = self.small_blob(layer).await?;
            return Ok(Vec::from_iter(legacy_signature(layer, payload, subject)));
        }
        if layer.media_type.starts_with(BUNDLE_LAYER_PREFIX) {
            let bundle = self.small_blob(layer).await?;
            return Ok(bundle_signatures(&bundle, subject).unwrap_or_default());
        }
        Ok(Vec::new())
    }
}

/// The address in a `Link` header like `</v2/…>; rel="next"`.
fn next_page(link: &str) -> Option<&str> {
    let (address, parameters) = link.trim().strip_prefix('<')?.split_once('>')?;
    parameters.contains("next").then_some(address)
}

fn legacy_signature(layer: &Descriptor, payload: Vec<u8>, subject: Digest) -> Option<Signed> {
    let claim = serde_json::from_slice::<Value>(&payload).ok()?["critical"].take();
    let digest = claim["image"]["docker-manifest-digest"].as_str()?;
    let signature = BASE64
        .decode(layer.annotations.get(LEGACY_SIGNATURE)?.as_bytes())
        .ok()?;
    (claim["type"] == LEGACY_KIND && digest.parse() == Ok(subject)).then_some(Signed {
        message: payload,
        signature,
    })
}

fn bundle_signatures(bundle: &[u8], subject: Digest) -> Option<Vec<Signed>> {
    let decode = |field: &Value| BASE64.decode(field.as_str()?.as_bytes()).ok();
    let envelope = serde_json::from_slice::<Value>(bundle).ok()?["dsseEnvelope"].take();
    let payload = decode(&envelope["payload"])?;
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    let is_subject = |named: &Value| named["digest"]["sha256"] == subject.to_string();
    // An attestation by the same key, such as a list of vulnerabilities, is no approval.
    if statement["predicateType"] != BUNDLE_KIND
        || !statement["subject"].as_array()?.iter().any(is_subject)
    {
        return None;
    }
    let prefix = format!(
        "DSSEv1 {} {STATEMENT_TYPE} {} ",
        STATEMENT_TYPE.len(),
        payload.len()
    );
    let message = [prefix.as_bytes(), &payload].concat();
    let signatures = envelope["signatures"]
        .as_array()?
        .iter()
        .take(MAX_CANDIDATES);
    let signed = signatures
        .filter_map(|entry| decode(&entry["sig"]))
        .map(|signature| Signed {
            message: message.clone(),
            signature,
        });
    Some(signed.collect())
}
