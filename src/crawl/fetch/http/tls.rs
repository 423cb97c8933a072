//! TLS: whom to trust, and what to say when a handshake fails.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::ring::kx_group;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme,
};
use tokio_rustls::TlsConnector;
use url::Url;

use super::connection::{Stream, buffered};
use super::error::{FetchError, SetupError};

pub struct Tls(TlsConnector);

impl Tls {
    pub fn new(ca_certs: &[PathBuf]) -> Result<Self, SetupError> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
        let mut provider = rustls::crypto::ring::default_provider();
        // As in browsers. rustls starts with P-384, which takes ten times as long.
        provider.kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
        let algorithms = provider.signature_verification_algorithms;
        let mut trust = Trust { roots: RootCertStore::empty(), named: Vec::new(), algorithms };
        trust.roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        for path in ca_certs {
            trust.add(path).map_err(|cause| {
                SetupError(format!("{} {cause}: give --ca-cert a PEM file", path.display()))
            })?;
        }
        let mut config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(trust))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Self(Arc::new(config).into()))
    }

    /// Shakes hands with the host of `url`, if its scheme asks for that.
    pub async fn secure(&self, url: &Url, stream: Stream) -> Result<Stream, FetchError> {
        if url.scheme() != "https" {
            return Ok(stream);
        }
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']', '.']);
        let name = ServerName::try_from(host.to_owned())
            .map_err(|_| FetchError::Tls("no certificate can be for such a name".into()))?;
        let secured = self.0.connect(name, stream.into_inner()).await.map_err(describe)?;
        Ok(buffered(secured))
    }
}

#[derive(Debug)]
struct Trust {
    roots: RootCertStore,
    /// Those that the user named, each with its subject. A server may show one as its own.
    named: Vec<(CertificateDer<'static>, Vec<u8>)>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    fn add(&mut self, path: &Path) -> Result<(), String> {
        let pem = std::fs::read(path).map_err(|error| format!("cannot be read: {error}"))?;
        let before = self.named.len();
        for certificate in CertificateDer::pem_slice_iter(&pem) {
            let damaged = "holds a damaged certificate";
            let certificate = certificate.map_err(|_| damaged)?;
            self.roots.add(certificate.clone()).map_err(|_| damaged)?;
            let subject = self.roots.roots.last().expect("it was just added").subject.to_vec();
            self.named.push((certificate, subject));
        }
        if self.named.len() == before { Err("holds no certificate".into()) } else { Ok(()) }
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{NotValidForNameContext, UnknownIssuer};
        let Self { roots, named, algorithms } = self;
        let parsed = ParsedCertificate::try_from(own)?;
        let named = named.iter().find(|(named, _)| named == own);
        // The dates are checked before either of these faults is found.
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, algorithms.all)
        {
            Err(Error::InvalidCertificate(fault))
                if named.is_some() && (fault == UnknownIssuer || is_an_authoritys(&fault)) => {}
            outcome => outcome?,
        }
        // `openssl req -x509` puts the host's name in the subject alone, unless it is told more.
        match verify_server_name(&parsed, name) {
            Err(Error::InvalidCertificate(NotValidForNameContext { presented, .. }))
                if presented.is_empty()
                    && named.is_some_and(|(_, subject)| is_common_name(subject, name)) => {}
            outcome => outcome?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Whether the fault is `CA:TRUE` in a server's certificate, for which rustls has no variant.
fn is_an_authoritys(fault: &CertificateError) -> bool {
    matches!(fault, CertificateError::Other(cause) if cause.to_string() == "CaUsedAsEndEntity")
}

fn is_common_name(subject: &[u8], name: &ServerName) -> bool {
    // In DER, this identifier is followed by the string's type, its length and its bytes.
    const COMMON_NAME: &[u8] = b"\x06\x03\x55\x04\x03";
    let common = memchr::memmem::rfind(subject, COMMON_NAME).and_then(|at| {
        let ([_, length], rest) = subject[at + COMMON_NAME.len()..].split_first_chunk()?;
        rest.get(..usize::from(*length))
    });
    let is = |name: &str| common.is_some_and(|common| common.eq_ignore_ascii_case(name.as_bytes()));
    let text = name.to_str();
    let parent = text.split_once('.').filter(|_| matches!(name, ServerName::DnsName(_)));
    is(&text) || parent.is_some_and(|(_, parent)| is(&format!("*.{parent}")))
}

fn describe(error: io::Error) -> FetchError {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
    let Some(cause) = error.get_ref().and_then(|cause| cause.downcast_ref()) else {
        return FetchError::Connect(format!("the server broke off the TLS handshake: {error}"));
    };
    FetchError::Tls(match cause {
        Error::InvalidCertificate(fault) => format!("its certificate {}", describe_fault(fault)),
        Error::InvalidMessage(_) => "the server does not speak TLS there: try http://".into(),
        Error::AlertReceived(AlertDescription::UnrecognisedName) => {
            "the server has no certificate for this name: check the name".into()
        }
        Error::PeerIncompatible(_)
        | Error::AlertReceived(HandshakeFailure | InsufficientSecurity | ProtocolVersion) => {
            "the server refuses this name, or has no safe cipher of TLS 1.2 or 1.3: \
             check the name, or try http://"
                .into()
        }
        other => format!("the server did not keep to the protocol ({other})"),
    })
}

fn describe_fault(fault: &CertificateError) -> &'static str {
    use CertificateError::*;
    match fault {
        UnknownIssuer => "is from an unknown authority: name a private one with --ca-cert",
        _ if is_an_authoritys(fault) => "is self-signed: to trust it, name it with --ca-cert",
        Expired | ExpiredContext { .. } => {
            "has expired: the site must renew it, unless this machine's clock is wrong"
        }
        NotValidYet | NotValidYetContext { .. } => "is not valid yet: check this machine's clock",
        NotValidForNameContext { presented, .. } if presented.is_empty() => {
            "is not for this host: it needs a subjectAltName with the host's name"
        }
        NotValidForName | NotValidForNameContext { .. } => "is for another host: check the name",
        InvalidPurpose | InvalidPurposeContext { .. } => "is not meant for a web server",
        BadSignature => "was not signed by the authority that it names: check --ca-cert",
        _ => "is damaged, or of an outdated kind: the site needs a new one",
    }
}
