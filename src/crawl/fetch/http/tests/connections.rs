//! Where connections go, when they are used again, and how they fail.

use std::net::IpAddr;

use super::*;

#[test]
fn a_connection_is_used_again_only_if_both_ends_are_in_step() {
    for (reply, connections) in [
        (OK, [0, 0]),
        ("HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", [0, 0]),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nA: b\r\n\r\n", [0, 0]),
        ("HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 0\r\n\r\n", [0, 0]),
        ("HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", [0, 1]),
        ("HTTP/1.1 200 OK\r\nConnection: x, close\r\nContent-Length: 0\r\n\r\n", [0, 1]),
        ("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\nHTTP/1.1 204 Unasked\r\n\r\n", [0, 1]),
        ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\nContent-Length: 0\r\n\r\n", [0, 1]),
        ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", [0, 1]),
    ] {
        let client = client(settings());
        let server = Server::keeping(reply);
        let [first, second] =
            [(); 2].map(|()| get_up_to(&client, &server.url(), 2).unwrap().status);
        assert_eq!((first, server.connections()), (second, connections.into()), "{reply}");
    }
}

#[test]
fn a_stale_connection_costs_nothing() {
    for last_words in ["", "HTTP/1.1 408 Idle\r\n\r\n", "the rest of a body\r\n"] {
        let server = Server::start(move |mut peer| peer.answer(OK).and(peer.answer(last_words)));
        let client = client(settings());
        for _ in 0..3 {
            assert_eq!(&*get(&client, &server.url()).unwrap().body, b"ok");
        }
        assert_eq!(server.connections(), [0, 0, 1, 1, 2]);
    }
}

#[test]
fn the_connection_that_waited_longest_makes_room() {
    let (client, server) = (client(Settings { max_idle: 2, ..settings() }), Server::keeping(OK));
    for host in ["a", "b", "a", "c", "a", "b"] {
        get(&client, &format!("http://{host}.test:{}/", server.port)).unwrap();
    }
    assert_eq!(server.connections(), [0, 1, 0, 2, 0, 3]);
}

#[test]
fn a_private_address_is_refused_even_with_a_connection_to_it() {
    let (client, server) = (client(settings()), Server::keeping(OK));
    let [here, there] = ["127.0.0.1", "127.0.0.2"].map(|text| [text.parse::<IpAddr>().unwrap()]);
    get_if(&client, &server.url(), &here[..]).unwrap();
    for host in ["a.test", "0x7f000001", "[::ffff:127.0.0.1]"] {
        let url = format!("http://{host}:{}/", server.port);
        for refused in [get_if(&client, &url, &[]), get_if(&client, &url, &there[..])] {
            assert!(matches!(refused, Err(FetchError::Private { .. })));
        }
    }
    assert_eq!(server.heads().len(), 1);
}

/// Only Linux has a second loopback address without being set up.
#[cfg(target_os = "linux")]
#[test]
fn each_address_is_tried_and_a_forbidden_one_is_not_even_from_the_pool() {
    let addresses = ["127.0.0.2", "127.0.0.1"].map(|text| text.parse::<IpAddr>().unwrap());
    let resolve = addresses.map(|address| ("a.test".into(), address)).into();
    let (client, server) = (client(Settings { resolve, ..settings() }), Server::keeping(OK));
    assert_eq!(get(&client, &server.url()).unwrap().address, Some(addresses[1]));
    assert!(matches!(get_if(&client, &server.url(), &addresses[..1]), Err(FetchError::Connect(_))));
}

#[test]
fn a_star_stands_for_every_host_that_is_not_named_or_on_loopback() {
    let mut settings = settings();
    settings.resolve.push(("b.test".into(), "127.0.0.9".parse().unwrap()));
    let client = client(settings);
    for (host, address) in [
        ("a.test", "127.0.0.1"),
        ("192.0.2.1", "127.0.0.1"),
        ("[2001:db8::1]", "127.0.0.1"),
        ("b.test.", "127.0.0.9"),
        ("127.0.0.2", "127.0.0.2"),
    ] {
        let found = RUNTIME.block_on(client.resolve(&format!("http://{host}/").parse().unwrap()));
        assert_eq!(found.unwrap(), [address.parse::<IpAddr>().unwrap()]);
    }
}

#[test]
fn a_host_that_is_down_is_told_from_a_page_that_is_slow() {
    let url = format!("http://a.test:{}/", closed_port());
    assert!(matches!(failure(&client(settings()), &url), FetchError::Connect(_)));

    // No resolver sends out a name that is too long for the DNS.
    let url = format!("http://{}.invalid/", "a".repeat(300));
    let error = failure(&client(Settings { resolve: Vec::new(), ..settings() }), &url);
    assert!(matches!(error, FetchError::NameNotFound { .. }), "{error}");

    let hasty = client(Settings { timeout: Duration::from_secs(1), ..settings() });
    let stalling = Server::keeping("HTTP/1.1 200 OK\r\n\r\nand so on");
    assert!(matches!(failure(&hasty, &stalling.url()), FetchError::Timeout(_)));
    let silent = Server::start(|mut peer| io::copy(&mut peer.stream, &mut io::sink()).map(drop));
    let url = silent.url().replace("http", "https");
    assert!(matches!(failure(&hasty, &url), FetchError::ConnectTimeout));
}

#[test]
fn a_port_that_speaks_no_tls_and_a_file_with_no_certificate_are_named_as_such() {
    let server = Server::start(|mut peer| {
        peer.stream.get_mut().write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")?;
        io::copy(&mut peer.stream, &mut io::sink()).map(drop)
    });
    let error = failure(&client(settings()), &server.url().replace("http", "https"));
    assert!(matches!(&error, FetchError::Tls(text) if text.contains("not speak TLS")), "{error}");

    let file = tempfile::NamedTempFile::new().unwrap();
    let error = client_in(&Settings { ca_certs: vec![file.path().into()], ..settings() }, &[]);
    assert!(error.err().unwrap().to_string().contains("holds no certificate"));
}
