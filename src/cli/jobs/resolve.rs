//! From a link as a page has it to the entry that is queued.

use std::borrow::Cow;

use percent_encoding::{CONTROLS, percent_encode};
use url::Url;

/// What the links of one entry are resolved against.
pub struct Base {
    url: Option<Url>,
    /// A stranger may have written them, so they may lead only to the web.
    pub is_of_web_page: bool,
}

impl Base {
    /// An entry need not be a URL. Its links then stay as they are.
    pub fn of(entry: &[u8]) -> Self {
        let url = Url::parse(&as_text(entry)).ok();
        Self { is_of_web_page: url.as_ref().is_some_and(is_web), url }
    }

    /// With the base that the page names for itself.
    pub fn moved_to(self, base: &str) -> Result<Self, url::ParseError> {
        Ok(Self { url: Some(Url::options().base_url(self.url.as_ref()).parse(base)?), ..self })
    }

    /// `None` if the link is not to be followed.
    pub fn resolve<'a>(&self, link: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        if link.starts_with(b"https://") || link.starts_with(b"http://") {
            return Some(link.into());
        }
        match self.url.as_ref().and_then(|base| base.join(&as_text(link)).ok()) {
            Some(url) if is_web(&url) || !self.is_of_web_page => {
                Some(String::from(url).into_bytes().into())
            }
            _ => (!self.is_of_web_page && !link.is_empty()).then_some(link.into()),
        }
    }
}

fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// Bytes that are not UTF-8 keep their meaning as escapes.
fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| percent_encode(bytes, CONTROLS).into(), Cow::Borrowed)
}
