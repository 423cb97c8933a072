//! The URLs that a crawl can fetch, and the sites that they belong to.

use public_suffix::{DEFAULT_PROVIDER, EffectiveTLDProvider};
use url::{Position, Url};

use crate::{Normalization, Store};

/// A URL that can be fetched, without its fragment.
pub fn web_url(text: &str) -> Result<Url, String> {
    let not_web =
        || "it is not a web address: write a URL that starts with http:// or https://".to_owned();
    let mut url = Url::parse(text).map_err(|error| match error {
        url::ParseError::RelativeUrlWithoutBase => not_web(),
        error => format!("it is not a valid URL ({error}): check its spelling"),
    })?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(not_web());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("it holds a user name or a password: send those with --header".into());
    }
    url.set_fragment(None);
    Ok(url)
}

/// As [`web_url`], with an error that says which seed it was.
pub fn seed_url(text: &str) -> Result<Url, String> {
    // What comes before an `@` may be a password.
    let shown = text.rsplit('@').next().unwrap_or_default();
    web_url(text).map_err(|cause| format!("cannot crawl {shown}: {cause}"))
}

/// What a page is known by, even in a store that takes its keys as they are spelled.
pub fn key_of(store: &Store, url: &str) -> Vec<u8> {
    store.normalization().unwrap_or(&Normalization::new()).apply(url.as_bytes()).into_owned()
}

pub fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

/// A host, and its port unless that is the usual one. So `http` and `https` are one site.
pub fn site_of(url: &Url) -> &str {
    url[Position::BeforeHost..Position::AfterPort].trim_end_matches('.')
}

/// The domain that its owner registered, such as `example.co.uk`, or else the host.
pub fn domain_of(url: &Url) -> &str {
    let registered = |_| DEFAULT_PROVIDER.effective_tld_plus_one(host_of(url)).ok();
    url.domain().and_then(registered).unwrap_or(host_of(url))
}

/// Whether a host is this domain, or one under it.
pub fn is_within(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// Whether its name is that of an image, a style sheet, a script, a font or a recording.
pub fn names_an_asset(url: &Url) -> bool {
    const ENDINGS: &str = "avif bmp css eot gif ico jpeg jpg js mjs mp3 mp4 ogg otf png svg ttf \
                           wav webm webp woff woff2";
    let ending = url.path().rsplit_once('.').map_or("", |(_, ending)| ending);
    ENDINGS.split(' ').any(|known| known.eq_ignore_ascii_case(ending))
}

/// The site of these URLs, if they have just one. It is named with `http` if any of them is.
pub fn only_site(mut urls: impl Iterator<Item = Url>) -> Option<Url> {
    let first = urls.next()?;
    urls.try_fold(first, |site, url| {
        (site_of(&url) == site_of(&site)).then(|| if url.scheme() == "http" { url } else { site })
    })
}
