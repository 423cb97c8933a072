//! The name server for `*.web.test`.

use tokio::net::UdpSocket;

use crate::Web;
use crate::hosts::{Fault, Host};

const HEADER_BYTES: usize = 12;
const NO_SUCH_NAME: u8 = 3;
const TYPE_A: &[u8] = b"\0\x01";
/// A pointer to the question's name, type A, class IN, an hour, and four bytes.
const ANSWER: &[u8] = b"\xc0\x0c\0\x01\0\x01\0\0\x0e\x10\0\x04";

pub async fn serve(socket: UdpSocket, web: &Web) {
    let mut query = [0; 512];
    while let Ok((length, asker)) = socket.recv_from(&mut query).await {
        if let Some(reply) = reply_to(&query[..length], web) {
            let _ = socket.send_to(&reply, asker).await;
        }
    }
}

fn reply_to(query: &[u8], web: &Web) -> Option<Vec<u8>> {
    let name = query.get(HEADER_BYTES..)?.split(|&byte| byte == 0).next()?;
    let question = query.get(HEADER_BYTES..HEADER_BYTES + name.len() + 5)?;
    let label = name.strip_suffix(b"\x03web\x04test").and_then(|label| label.get(2..));
    let host = label.and_then(|number| str::from_utf8(number).ok()?.parse().ok()).map(Host);
    let host = host.filter(|host| {
        host.0 < web.settings.hosts && host.fault(&web.settings) != Some(Fault::HasNoName)
    });
    let address =
        host.filter(|_| question[name.len() + 1..].starts_with(TYPE_A)).map(Host::address);
    let code = if host.is_some() { 0 } else { NO_SUCH_NAME };
    let header =
        [query[0], query[1], 0x81, 0x80 | code, 0, 1, 0, address.is_some().into(), 0, 0, 0, 0];
    let answer = address.map(|address| [ANSWER, &address.octets()].concat());
    Some([&header, question, &answer.unwrap_or_default()].concat())
}
