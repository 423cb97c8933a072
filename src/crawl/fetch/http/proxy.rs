//! Which proxy the environment names for a URL, by curl's conventions.

use std::ffi::OsString;
use std::net::IpAddr;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::error::{FetchError, SetupError};

/// The first that is set counts. `HTTP_PROXY` is left out, since a CGI request can set it.
const FOR_HTTP: &[&str] = &["http_proxy", "all_proxy", "ALL_PROXY"];
const FOR_HTTPS: &[&str] = &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];
const FOR_EXCEPTIONS: &[&str] = &["no_proxy", "NO_PROXY"];
const PLAIN_PORT: u16 = 1080;

#[derive(Default)]
pub struct Proxies {
    http: Option<Proxy>,
    https: Option<Proxy>,
    exceptions: Vec<String>,
}

pub struct Proxy {
    variable: &'static str,
    /// Without user and password.
    pub url: Url,
    /// A whole line of a head, or nothing.
    pub authorization: String,
}

impl Proxies {
    pub fn new(environment: impl Fn(&str) -> Option<OsString>) -> Result<Self, SetupError> {
        let first = |variables: &[&'static str]| {
            variables.iter().find_map(|&variable| {
                Some((variable, environment(variable).filter(|value| !value.is_empty())?))
            })
        };
        let exceptions = first(FOR_EXCEPTIONS).unwrap_or_default().1;
        let exceptions = exceptions.to_string_lossy().to_ascii_lowercase();
        if exceptions.trim() == "*" {
            return Ok(Self::default());
        }
        let exceptions = exceptions.split([',', ' ', '\t']).map(|entry| entry.trim_matches('.'));
        let proxy = |variables| first(variables).map(Proxy::parse).transpose();
        Ok(Self {
            http: proxy(FOR_HTTP)?,
            https: proxy(FOR_HTTPS)?,
            exceptions: exceptions.filter(|entry| !entry.is_empty()).map(Into::into).collect(),
        })
    }

    pub fn for_url(&self, url: &Url) -> Option<&Proxy> {
        let proxy = if url.scheme() == "https" { &self.https } else { &self.http }.as_ref()?;
        let host = url.host()?;
        let is_excepted = |entry: &String| match host {
            Host::Domain(name) => (name.trim_end_matches('.').strip_suffix(entry))
                .is_some_and(|rest| rest.is_empty() || rest.ends_with('.')),
            Host::Ipv4(address) => is_in_network(address.into(), entry) == Some(true),
            Host::Ipv6(address) => is_in_network(address.into(), entry) == Some(true),
        };
        (!self.exceptions.iter().any(is_excepted)).then_some(proxy)
    }
}

/// `None` if `network` is neither an address nor a range of the same family.
fn is_in_network(address: IpAddr, network: &str) -> Option<bool> {
    let (base, length) = network.split_once('/').unzip();
    let base = base.unwrap_or(network).trim_matches(['[', ']']).parse().ok()?;
    let (common, all) = match (address, base) {
        (IpAddr::V4(a), IpAddr::V4(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 32),
        (IpAddr::V6(a), IpAddr::V6(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 128),
        _ => return None,
    };
    Some(common >= length.map_or(Ok(all), str::parse).ok()?)
}

impl Proxy {
    fn parse((variable, value): (&'static str, OsString)) -> Result<Self, SetupError> {
        let unusable = |cause: &str| {
            SetupError(format!(
                "{variable} {cause}: set it as in http://user:password@host:3128, or unset it"
            ))
        };
        let text = value.to_str().ok_or_else(|| unusable("is not UTF-8"))?.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let scheme = scheme.to_ascii_lowercase();
        if scheme.starts_with("socks") {
            return Err(unusable("names a SOCKS proxy, and only an HTTP proxy can be used"));
        } else if scheme != "http" && scheme != "https" {
            return Err(unusable("has a scheme that is neither http nor https"));
        }
        // Split by hand, so that a password needs no escaping.
        let (login, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let mut url = Url::parse(&format!("{scheme}://{address}"))
            .map_err(|error| unusable(&format!("is no proxy's address ({error})")))?;
        // `Url` forgets a port of 80, so the text must tell whether there was one.
        let port = address.split('/').next().and_then(|host| host.rsplit_once(':'));
        if scheme == "http" && port.is_none_or(|(_, port)| port.parse::<u16>().is_err()) {
            url.set_port(Some(PLAIN_PORT)).expect("a web URL may have a port");
        }
        let mut authorization = String::new();
        if !login.is_empty() {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            let login: Vec<_> = percent_decode_str(&format!("{user}:{password}")).collect();
            let login = data_encoding::BASE64.encode(&login);
            authorization = format!("Proxy-Authorization: Basic {login}\r\n");
        }
        Ok(Self { variable, url, authorization })
    }

    /// Lays at the proxy's door what went wrong on the way to it.
    pub fn blame(&self, error: FetchError) -> FetchError {
        match error {
            FetchError::Local(_) | FetchError::Overload => error,
            _ => FetchError::Proxy { variable: self.variable, cause: error.to_string() },
        }
    }

    pub fn check_login(&self, status: u16) -> Result<(), FetchError> {
        if status != 407 {
            return Ok(());
        }
        let cause = "it wants a login (407): check the user and the password in its address".into();
        Err(FetchError::Proxy { variable: self.variable, cause })
    }
}
