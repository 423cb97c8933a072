//! Proxies, and the variables that name them.

use super::super::proxy::Proxies;
use super::*;

/// The proxy that `variables`, parted by `&`, name for `url`.
fn chosen(variables: &str, url: &str) -> Result<String, SetupError> {
    let proxies = Proxies::new(|wanted| {
        let mut variables = variables.split('&').filter_map(|pair| pair.split_once('='));
        variables.find(|(name, _)| *name == wanted).map(|(_, value)| value.into())
    })?;
    let proxy = proxies.for_url(&url.parse().unwrap());
    Ok(proxy.map_or("none".into(), |proxy| proxy.url.to_string()))
}

#[test]
fn the_variables_count_as_in_curl() {
    for (variables, for_http, for_https) in [
        ("HTTP_PROXY=p:1", "none", "none"),
        ("http_proxy=p", "http://p:1080/", "none"),
        ("HTTPS_PROXY=HTTP://p:80/&https_proxy=", "none", "http://p/"),
        (
            "HTTPS_PROXY=q:1&https_proxy=https://p&ALL_PROXY=[::1]",
            "http://[::1]:1080/",
            "https://p/",
        ),
        ("all_proxy=socks5://s&http_proxy=p:1&https_proxy=q:2", "http://p:1/", "http://q:2/"),
        ("all_proxy=socks5://s&NO_PROXY=*", "none", "none"),
    ] {
        assert_eq!(chosen(variables, "http://a.test/").unwrap(), for_http);
        assert_eq!(chosen(variables, "https://a.test/").unwrap(), for_https);
    }
    let variables =
        "all_proxy=p:1&no_proxy=.A.test, b.test.,,10.0.0.0/9 192.0.2.1,fd00::/8,::1,0.7";
    for (hosts, expected) in [
        ("a.test www.a.test. x.b.test:81 10.127.0.1 192.0.2.1 [fd12::1] [::1]", "none"),
        ("aa.test a.test.example 10.128.0.1 192.0.2.10 [fe00::1] 127.0.0.7", "http://p:1/"),
    ] {
        for host in hosts.split(' ') {
            assert_eq!(chosen(variables, &format!("http://{host}/")).unwrap(), expected, "{host}");
        }
    }
}

#[test]
fn an_address_that_cannot_be_used_is_refused_without_showing_it() {
    for address in ["socks5h://u:secret@p", "ftp://u:secret@p", "u:secret@p:x", "u:secret", " "] {
        let error = chosen(&format!("https_proxy={address}"), "http://a.test/").unwrap_err();
        let text = error.to_string();
        assert!(text.starts_with("https_proxy ") && !text.contains("secret"), "{text}");
    }
}

#[test]
fn plain_requests_are_forwarded_and_the_login_stays_out_of_the_archive() {
    let proxy = Server::keeping(OK);
    let address = format!("joe:^a/#@%41@127.0.0.1:{}", proxy.port);
    let resolve = vec![("a.test".into(), Ipv4Addr::LOCALHOST.into())];
    let named =
        client_in(&Settings { resolve, ..settings() }, &[("http_proxy", &address)]).unwrap();
    let response = get(&named, "http://a.test/page").unwrap();
    let kept = String::from_utf8(response.request_head).unwrap();
    assert!(kept.starts_with("GET /page ") && !kept.contains("Proxy"));
    assert_eq!(response.address, None);
    let login = data_encoding::BASE64.encode(b"joe:^a/#@A");
    let expected = (kept.replace("/page", "http://a.test/page"))
        .replace("\r\n\r\n", &format!("\r\nProxy-Authorization: Basic {login}\r\n\r\n"));
    assert_eq!(proxy.heads(), [expected]);

    // The guard holds for what is known here, and what is not is left to the proxy.
    assert!(matches!(get_if(&named, "http://a.test/", &[]), Err(FetchError::Private { .. })));
    get_if(&named, &format!("http://{}.invalid/", "a".repeat(300)), &[]).unwrap();

    let confined = client_in(&settings(), &[("http_proxy", &address)]).unwrap();
    get(&confined, "http://a.test/").unwrap();
    assert!(proxy.heads()[2].starts_with("GET http://127.0.0.1:80/ HTTP/1.1\r\nHost: a.test\r\n"));
}

#[test]
fn a_proxys_own_failure_is_told_from_a_hosts() {
    let through = |port: u16, url| {
        failure(&client_in(&settings(), &[("all_proxy", &format!("p.test:{port}"))]).unwrap(), url)
    };
    let wants_login = Server::closing("HTTP/1.1 407 Who\r\n\r\n").port;
    for url in ["http://a.test/", "https://a.test/"] {
        for port in [closed_port(), wants_login] {
            assert!(matches!(through(port, url), FetchError::Proxy { variable: "all_proxy", .. }));
        }
    }
    let finds_no_host = Server::closing("HTTP/1.1 502 Bad Gateway\r\n\r\n").port;
    assert!(matches!(through(finds_no_host, "https://a.test/"), FetchError::Connect(_)));
}
