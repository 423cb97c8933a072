//! What is taken, what is refused, and what is made of it.

use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};

use super::*;

/// "hello", in a block that is not compressed.
const BROTLI: &[u8] = b"\x0b\x02\x80hello\x03";

fn fetch(reply: impl Into<Vec<u8>>, max_size: usize) -> Result<Response, FetchError> {
    get_up_to(&client(settings()), &Server::closing(reply).url(), max_size)
}

fn packed(mut encoder: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    packed(GzEncoder::new(bytes, Compression::fast()))
}

fn encoded(coding: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head = format!("HTTP/1.1 200 OK\nContent-Encoding: {coding}\nContent-Length: {length}\n\n");
    [head.as_bytes(), body].concat()
}

#[test]
fn odd_heads_are_understood_and_kept_as_they_came() {
    let many = format!("HTTP/1.1 200 OK\r\n{}X: a b\r\n\r\n", "Y: z\r\n".repeat(5000));
    for (head, status) in [
        ("HTTP/1.1 200 OK\r\nX: a\r\n\t b\r\n\r\n", 200),
        ("HTTP/1.1 200 OK\r\nX : a b \r\n\r\n", 200),
        ("HTTP/1.1 200 OK\r\n X: a b\r\n\r\n", 200),
        ("HTTP/1.1 200 OK\r\nno colon\r\n: no name\r\nbad name: 1\r\nX:a b\r\n\r\n", 200),
        ("HTTP/1.1 200 OK\r\nX: a\0b\r\n\r\n", 200),
        ("HTTP/1.1 200 OK\r\r\nX: a b\r\r\n\r\r\n", 200),
        ("http/1.0  404\nX: a b\n\n", 404),
        ("HTTP/2 999 Request: denied\r\nX: a b\r\n\r\n", 999),
        (&many, 200),
    ] {
        let interim = "\r\nHTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nX: early\r\n\r\n";
        let response = fetch(format!("{interim}{head}body"), 100).unwrap();
        assert_eq!((response.status, response.header("x")), (status, Some("a b")), "{head}");
        assert_eq!((&*response.response_head, &*response.body), (head.as_bytes(), &b"body"[..]));
        let lines: Vec<_> = fields(head.as_bytes()).map(|(_, lines)| lines).collect();
        assert_eq!(lines.concat(), head.as_bytes());
    }
}

#[test]
fn the_request_is_kept_as_it_was_sent_and_has_no_login_from_the_url() {
    let server = Server::closing(OK);
    let url = format!("http://joe:secret@a.test:{}/a b?c#d", server.port).parse().unwrap();
    let headers = HeaderMap::from_iter([(http::header::ACCEPT, "text/html".parse().unwrap())]);
    let (found, allowed_private) = (vec![LOOPBACK[0]], LOOPBACK.into());
    let request =
        Get { url, headers, found, allowed_private, max_size: 2, body: Default::default() };
    let response = RUNTIME.block_on(client(settings()).get(request)).unwrap();
    let expected = format!(
        "GET /a%20b?c HTTP/1.1\r\nHost: a.test:{}\r\nUser-Agent: test/1\r\n\
         Accept-Encoding: gzip\r\naccept: text/html\r\n\r\n",
        server.port
    );
    assert_eq!(response.request_head, expected.as_bytes());
    assert_eq!(server.heads(), [expected]);
    assert_eq!(response.address, Some(Ipv4Addr::LOCALHOST.into()));
}

#[test]
fn every_framing_is_undone_and_a_body_is_cut_only_past_the_limit() {
    let extension = "x".repeat(100_000);
    let chunked = "Transfer-Encoding: Chunked\r\n";
    for rest in [
        "\r\nhello".into(),
        "Content-Length: 5\r\n\r\nhello and more".into(),
        "Content-Length: 5, 5\r\n\r\nhello".into(),
        format!("Content-Length: {}\r\n\r\nhello", u64::MAX),
        "Content-Length: many\r\n\r\nhello".into(),
        format!("{chunked}\r\n2;{extension}\r\nhe\r\n0003 \nllo\n0\r\nTrailer: 1\r\n\r\n"),
        format!("{chunked}Content-Length: 1\r\n\r\n5junk\r\nhello\r\n0\r\n"),
    ] {
        for (version, limit, body) in [("1.1", 5, "hello"), ("1.0", 6, "hello"), ("1.1", 4, "hell")]
        {
            let response = fetch(format!("HTTP/{version} 200 OK\r\n{rest}"), limit).unwrap();
            assert_eq!((&*response.body, response.is_truncated), (body.as_bytes(), limit < 5));
            assert_eq!(response.was_chunked, rest.starts_with(chunked));
            assert_eq!(response.content(100).unwrap().is_cut, limit < 5);
        }
    }
}

#[test]
fn what_is_cut_or_is_not_http_is_an_error() {
    let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (reply, cause) in [
        (String::new(), "before the end"),
        ("SSH-2.0-OpenSSH\r\n".into(), "not HTTP"),
        ("HTTP/1.1 2000 OK\r\n\r\n".into(), "not HTTP"),
        ("HTTP/1.1 200 OK\r\nX: 1\r\n".into(), "before the end"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhell".into(), "before the end"),
        ("HTTP/1.1 100 Continue\r\n\r\n".repeat(20_000), "300 KiB"),
        (format!("{chunked}5\r\nhello\r\n"), "before the end"),
        (format!("{chunked}ffffffffffffffff\r\nhello"), "before the end"),
        (format!("{chunked}2\r\nhello\r\n0\r\n\r\n"), "not framed"),
        (format!("{chunked}0x5\r\nhello\r\n0\r\n\r\n"), "not framed"),
    ] {
        let error = fetch(reply, usize::MAX).err().unwrap();
        assert!(matches!(&error, FetchError::BadResponse(text) if text.contains(cause)), "{error}");
    }
}

#[test]
fn a_body_with_no_length_that_ends_in_a_reset_is_an_error() {
    // To close a socket with unread input is to reset it.
    let server = Server::start(|mut peer| {
        peer.stream.get_mut().read_exact(&mut [0])?;
        peer.stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\n\r\nhalf of it")
    });
    let error = failure(&client(settings()), &server.url());
    assert!(matches!(&error, FetchError::BadResponse(text) if text.contains("broke")), "{error}");
}

#[test]
fn every_compression_is_undone_up_to_the_limit() {
    let hello = &b"hello"[..];
    let (whole, zstd) = (gzip(hello), zstd::encode_all(hello, 1).unwrap());
    for (coding, body) in [
        ("X-GZIP", whole.clone()),
        ("gzip", [gzip(b"he"), gzip(b"llo"), vec![0; 9]].concat()),
        ("gzip", whole[..whole.len() - 8].to_vec()),
        ("gzip, gzip", gzip(&whole)),
        ("br\nContent-Encoding: identity, gzip", gzip(BROTLI)),
        ("identity\nTransfer-Encoding: gzip", whole.clone()),
        ("deflate", packed(ZlibEncoder::new(hello, Compression::fast()))),
        ("deflate", packed(DeflateEncoder::new(hello, Compression::fast()))),
        ("br", BROTLI.into()),
        ("br", BROTLI[..BROTLI.len() - 1].into()),
        ("zstd", zstd),
        ("UTF-8", hello.into()),
    ] {
        let response = fetch(encoded(coding, &body), 1000).unwrap();
        assert_eq!(*response.body, *body);
        let Content { bytes, is_cut } = response.content(usize::MAX).unwrap();
        assert_eq!((&*bytes, is_cut), (hello, false), "{coding}");
        let Content { bytes, is_cut } = response.content(3).unwrap();
        assert!(is_cut && bytes.len() <= 3 && hello.starts_with(&bytes), "{coding}");
    }
}

#[test]
fn broken_compression_is_an_error_unless_the_body_was_truncated() {
    let text: String = (0..5000).map(|number| format!("{number} ")).collect();
    let whole = gzip(text.as_bytes());
    let response = fetch(encoded("gzip", &whole), 2000).unwrap();
    let Content { bytes, is_cut } = response.content(1 << 20).unwrap();
    assert!(is_cut && bytes.len() > 2000 && text.as_bytes().starts_with(&bytes));

    let mut bad_checksum = whole.clone();
    bad_checksum[whole.len() - 6] ^= 1;
    for reply in [
        encoded("gzip", &bad_checksum),
        encoded("gzip", b"plain"),
        encoded("br", b"\x11\x1e"),
        encoded(&"gzip,".repeat(6), &(0..6).fold(vec![0], |inner, _| gzip(&inner))),
        [b"HTTP/1.1 200 OK\nContent-Encoding: gzip\n\n", &whole[..2000]].concat(),
    ] {
        assert!(fetch(reply, 1 << 20).unwrap().content(1 << 20).is_err());
    }
}

#[test]
fn a_rest_is_in_seconds_or_by_the_servers_clock() {
    let date = "Thu, 01 Jan 2015 00:00";
    for value in ["30".into(), format!("{date}:40 GMT\nDate: {date}:10 GMT")] {
        let response = fetch(format!("HTTP/1.1 429 Slow\nRetry-After: {value}\n\n"), 1).unwrap();
        assert_eq!(response.retry_after(), Some(Duration::from_secs(30)));
    }
}
