//! Serves a store's counts to Prometheus during a run.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::thread;

use tiny_http::{Header, Method, Request, Response, Server};

use super::term::{Failure, Outcome, message};
use crate::Store;

const TEXT_FORMAT: &str = "text/plain; version=0.0.4";

/// A port alone is one on loopback, so that nothing is published by accident.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let address = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    address.ok_or_else(|| "give a port such as 9464, or an address such as 0.0.0.0:9464".into())
}

pub struct Endpoint(Server);

impl Endpoint {
    pub fn bind(address: SocketAddr) -> Outcome<Self> {
        let server = Server::http(address).map_err(|error| {
            Failure::Failed(format!(
                "cannot serve metrics on {address}: {error}; give --metrics another address"
            ))
        })?;
        message::say(format_args!("seenlog: metrics at http://{}/metrics", server.server_addr()));
        Ok(Self(server))
    }

    /// Answers requests for as long as `run` takes.
    pub fn serve_during<T>(&self, store: &Store, run: impl FnOnce() -> T) -> T {
        struct Unblock<'a>(&'a Server);

        impl Drop for Unblock<'_> {
            fn drop(&mut self) {
                self.0.unblock();
            }
        }

        thread::scope(|scope| {
            scope.spawn(|| self.0.incoming_requests().for_each(|request| answer(request, store)));
            let _unblock = Unblock(&self.0);
            run()
        })
    }
}

fn answer(request: Request, store: &Store) {
    let is_for_metrics = request.url().split('?').next() == Some("/metrics")
        && matches!(request.method(), Method::Get | Method::Head);
    let (status, text) = match is_for_metrics.then(|| store.stats()) {
        Some(Ok(stats)) => (200, stats.prometheus()),
        Some(Err(error)) => (503, format!("{error}\n")),
        None => (404, "The metrics are at /metrics.\n".into()),
    };
    let kind = Header::from_bytes("Content-Type", TEXT_FORMAT).expect("both are ASCII");
    let response = Response::from_string(text).with_status_code(status).with_header(kind);
    // Answering also reads any body that the request promised, which must not hold up the run's end.
    let _ = thread::Builder::new().spawn(|| request.respond(response));
}
