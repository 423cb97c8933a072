//! HTTPS, with an authority that `openssl` makes.

use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::support::*;

#[test]
fn a_private_authority_is_trusted_only_if_it_is_named() {
    let sandbox = Sandbox::new();
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    for rest in [
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=a.test -keyout site.key -out site.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=DNS:a.test -addext basicConstraints=CA:FALSE",
    ] {
        let mut openssl = Command::new("openssl");
        openssl.current_dir(sandbox.path(".")).args(new.split(' ')).args(rest.split(' '));
        Ran(openssl.output().unwrap()).exits(0, &[]);
    }
    let certificate = CertificateDer::from_pem_file(sandbox.path("site.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(sandbox.path("site.key")).unwrap();
    #[allow(deprecated, reason = "it is the provider that the command builds")]
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![certificate], key).unwrap());
    let secure =
        move |plain| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), plain);
    let site = Site::start_at("127.0.0.1", secure, |_| html("in private"));

    let args = format!("https://a.test:{}/ --warc w", site.address.port());
    crawl(&sandbox, &args).exits(1, &["--ca-cert"]);
    sandbox.run("retry s").exits(0, &[]);
    crawl(&sandbox, &format!("{args} --ca-cert ca.pem")).exits(0, &[]);
    let response = of_type(read_archive(&sandbox, "w"), "response").remove(0).block;
    assert!(response.starts_with(b"HTTP/1.1 200") && response.ends_with(b"\r\n\r\nin private"));
}
