//! The answers by which a site turns a client away, as when its session has ended.

use url::Url;

use crate::crawl::extract;
use crate::crawl::fetch::Response;

/// How the reason for every refusal begins.
const REFUSED: &str = "access is refused";
const LOG_IN_AGAIN: &str =
    "if the session has ended, log in again and give the new --cookies or --header";
/// What the addresses of login pages have in them, less any `-` and `_`.
const LOGIN_WORDS: [&str; 9] =
    ["login", "logon", "signin", "signon", "auth", "authorize", "authenticate", "sso", "saml"];

pub struct Refusal {
    pub reason: String,
    /// Whether it may as well be what the page always answers. A second try tells.
    pub may_be_own_answer: bool,
}

impl Refusal {
    /// `has_session` says that the crawl logs in at this site.
    pub fn of(url: &Url, response: &Response, has_session: bool) -> Option<Self> {
        let status = response.status;
        let (answer, may_be_own_answer) = if matches!(status, 401 | 403) {
            (format!("HTTP status {status}"), !has_session)
        } else {
            let target = response.target(url).filter(|_| has_session)?;
            let is_login = is_login(&target) && !is_login(url);
            let is_slash_added = target.path().strip_suffix('/') == Some(url.path());
            if !is_login && (is_slash_added || matches!(status, 301 | 308)) {
                return None;
            }
            // The query of a login page may hold a token, or differ from one try to the next.
            (format!("a redirect to {}", &target[..url::Position::AfterPath]), !is_login)
        };
        let next_step = match has_session {
            true => LOG_IN_AGAIN,
            false => "if the site wants a login, give it with --cookies or --header",
        };
        Some(Self { reason: format!("{REFUSED} by {answer}: {next_step}"), may_be_own_answer })
    }

    /// For a site that refuses with a page like any other, which has this text.
    pub fn by_text(response: &Response, content: &[u8], logged_out: &str) -> Option<Self> {
        // The site's scripts may well hold the text that they would show.
        let is_code =
            |media_type: String| media_type == "text/css" || media_type.ends_with("script");
        if extract::media_type(&response.headers, content).is_some_and(is_code) {
            return None;
        }
        extract::text(&response.headers, content)?.contains(logged_out).then(|| Self {
            reason: format!(
                "{REFUSED} by a page that has the text of --logged-out: {LOG_IN_AGAIN}"
            ),
            may_be_own_answer: false,
        })
    }

    pub fn is_reason(reason: &str) -> bool {
        reason.starts_with(REFUSED)
    }
}

pub fn is_login(url: &Url) -> bool {
    let address = url[url::Position::BeforeHost..].to_ascii_lowercase();
    let mut words = address.split(['/', '.', '?', '&', '=', ':', ';', '#']);
    words.any(|word| {
        // `sign_in` counts, and so do `wp-login` and `ServiceLogin`. `blogin` is about a blog.
        let word = word.replace(['-', '_'], "");
        let is_compound = word.ends_with("login") && word != "blogin";
        is_compound || LOGIN_WORDS.contains(&&*word)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn login_pages_are_known_by_their_addresses() {
        let logins = "a.example/login?next=/ a.example/users/sign_in a.example/wp-login.php \
                      sso.example/x a.example/index.php?title=Special:UserLogin a.example/?do=login \
                      a.example/ServiceLogin a.example/customerlogin a.example/weblogin";
        let others = "a.example/ a.example/authors/1 a.example/blogin/x a.example/lessons";
        for (addresses, expected) in [(logins, true), (others, false)] {
            for address in addresses.split(' ') {
                let url = Url::parse(&format!("https://{address}")).unwrap();
                assert_eq!(is_login(&url), expected, "{address}");
            }
        }
    }
}
