//! HTTPS, with certificates that `openssl` makes.

use std::path::{Path, PathBuf};
use std::process::Command;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tempfile::TempDir;

use super::*;

const NEW: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
const NAMED: &str = "-subj /CN=b.test -addext subjectAltName=DNS:a.test";
const LEAF: &str = "-addext basicConstraints=CA:FALSE";

struct Certificates(TempDir);

impl Certificates {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn openssl(&self, args: &str) {
        let ran = Command::new("openssl").current_dir(&self.0).args(args.split(' ')).output();
        assert!(ran.as_ref().unwrap().status.success(), "{ran:?}");
    }

    fn make(&self, name: &str, args: &str) -> PathBuf {
        self.openssl(&format!("{NEW} -keyout {name}.key -out {name}.pem {args}"));
        self.0.path().join(format!("{name}.pem"))
    }
}

impl<S: Read + Write> Peer<S> {
    fn secured(self, certificate: &Path) -> Peer<StreamOwned<ServerConnection, S>> {
        let key = PrivateKeyDer::from_pem_file(certificate.with_extension("key")).unwrap();
        let chain = vec![CertificateDer::from_pem_file(certificate).unwrap()];
        #[allow(deprecated, reason = "it is the provider that the client has")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = ServerConnection::new(config.with_single_cert(chain, key).unwrap().into());
        let stream = BufReader::new(StreamOwned::new(tls.unwrap(), self.stream.into_inner()));
        Peer { stream, number: self.number, log: self.log }
    }
}

/// The body, which ends without TLS's last message, or else the cause of the failure.
fn visit(host: &str, shown: &Path, trusted: &[&PathBuf]) -> String {
    let shown = shown.to_owned();
    let server =
        Server::start(move |peer| peer.secured(&shown).answer("HTTP/1.1 200 OK\r\n\r\nok"));
    let ca_certs = trusted.iter().copied().cloned().collect();
    let url = format!("https://{host}:{}/", server.port);
    match get(&client(Settings { ca_certs, ..settings() }), &url) {
        Ok(response) => String::from_utf8(response.body.to_vec()).unwrap(),
        Err(FetchError::Tls(cause)) => cause,
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn a_self_signed_certificate_works_if_it_is_named_and_is_for_the_host() {
    let certificates = Certificates::new();
    for args in [NAMED, &format!("{NAMED} {LEAF}"), "-subj /O=Us/CN=A.test"] {
        let [own, twin] = ["own", "twin"].map(|name| certificates.make(name, args));
        assert_eq!(visit("a.test", &own, &[&own]), "ok");
        assert!(visit("b.test", &own, &[&own]).contains("host"));
        assert!(visit("a.test", &own, &[]).contains("--ca-cert"));
        assert!(visit("a.test", &own, &[&twin]).contains("--ca-cert"));
    }
    let wild = certificates.make("wild", "-subj /CN=*.a.test");
    assert_eq!(visit("www.a.test", &wild, &[&wild]), "ok");
    assert!(visit("a.test", &wild, &[&wild]).contains("host"));
}

#[test]
fn a_named_certificate_still_expires() {
    let certificates = Certificates::new();
    let own = certificates.make("own", NAMED);
    certificates.openssl("x509 -in own.pem -signkey own.key -days -1 -out own.pem");
    assert!(visit("a.test", &own, &[&own]).contains("has expired"));
}

#[test]
fn a_private_authority_is_trusted_only_if_it_is_named() {
    let certificates = Certificates::new();
    let authority = certificates.make("ca", "-subj /CN=authority");
    let site = certificates.make("site", &format!("{NAMED} {LEAF} -CA ca.pem -CAkey ca.key"));
    assert_eq!(visit("a.test.", &site, &[&authority]), "ok");
    assert_eq!(visit("a.test", &site, &[&site]), "ok");
    assert!(visit("b.test", &site, &[&authority]).contains("another host"));
    assert!(visit("a.test", &site, &[]).contains("unknown authority"));
}

#[test]
fn a_tunnel_goes_through_a_plain_or_a_secure_proxy_and_is_kept() {
    fn tunnel(mut peer: Peer<impl Read + Write>, certificate: &Path) -> io::Result<()> {
        peer.answer("HTTP/1.0 200 Tunnel\r\nContent-Length: 7\r\n\r\n")?;
        let mut site = peer.secured(certificate);
        site.answer(OK).and(site.answer(OK))
    }
    let certificates = Certificates::new();
    let own = certificates.make("own", NAMED);
    for scheme in ["http", "https"] {
        let shown = own.clone();
        let proxy = Server::start(move |peer| match scheme {
            "http" => tunnel(peer, &shown),
            _ => tunnel(peer.secured(&shown), &shown),
        });
        let resolve = vec![("a.test".into(), Ipv4Addr::LOCALHOST.into())];
        let settings = Settings { ca_certs: vec![own.clone()], resolve, ..settings() };
        let address = format!("{scheme}://joe:^@a.test:{}", proxy.port);
        let client = client_in(&settings, &[("HTTPS_PROXY", &address)]).unwrap();
        for _ in 0..2 {
            assert_eq!(&*get(&client, "https://a.test/").unwrap().body, b"ok");
        }
        let [connect, first, _] = &proxy.heads()[..] else { panic!() };
        assert!(connect.starts_with("CONNECT a.test:443 ") && connect.contains("Basic am9lOl4="));
        assert!(first.starts_with("GET / ") && !first.contains("Proxy"));
    }
}

#[test]
fn the_key_exchange_that_is_offered_first_is_the_quick_one() {
    let (sender, offered) = std::sync::mpsc::channel();
    let server = Server::start(move |mut peer| {
        let mut acceptor = rustls::server::Acceptor::default();
        while acceptor.read_tls(&mut peer.stream)? > 0 {
            if let Some(accepted) = acceptor.accept().ok().flatten() {
                sender.send(accepted.client_hello().named_groups().unwrap()[0]).unwrap();
                break;
            }
        }
        Ok(())
    });
    failure(&client(settings()), &format!("https://a.test:{}/", server.port));
    assert_eq!(offered.try_recv(), Ok(rustls::NamedGroup::X25519));
}
