//! The answers by which a site turns a client away, as when its session has ended.

use url::Url;

use super::http::Response;

/// How the reason for every refusal begins.
const REFUSED: &str = "access is refused";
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
            let target = url.join(&response.location().filter(|_| has_session)?).ok()?;
            let is_login = is_login(&target) && !is_login(url);
            let is_slash_added = target.path().strip_suffix('/') == Some(url.path());
            if !is_login && (is_slash_added || matches!(status, 301 | 308)) {
                return None;
            }
            // The query of a login page may hold a token, or differ from one try to the next.
            (format!("a redirect to {}", &target[..url::Position::AfterPath]), !is_login)
        };
        let next_step = match has_session {
            true => "if the session has ended, log in again and give the new --header",
            false => "if the site wants a login, give it with --header",
        };
        Some(Self { reason: format!("{REFUSED} by {answer}: {next_step}"), may_be_own_answer })
    }

    pub fn is_reason(reason: &str) -> bool {
        reason.starts_with(REFUSED)
    }
}

fn is_login(url: &Url) -> bool {
    let address = url[url::Position::BeforeHost..].to_ascii_lowercase();
    let mut words = address.split(['/', '.', '?', '&', '=', ':', ';', '#']);
    words.any(|word| {
        // `sign_in` counts, and so do `wp-login` and `UserLogin`.
        let last = word.rsplit(['-', '_']).next().unwrap_or(word).trim_start_matches("user");
        last == "login" || LOGIN_WORDS.contains(&&*word.replace(['-', '_'], ""))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn login_pages_are_known_by_their_addresses() {
        let logins = "a.example/login?next=/ a.example/users/sign_in a.example/wp-login.php \
                      sso.example/x a.example/index.php?title=Special:UserLogin a.example/?do=login";
        let others = "a.example/ a.example/authors/1 a.example/blogin/x a.example/lessons";
        for (addresses, expected) in [(logins, true), (others, false)] {
            for address in addresses.split(' ') {
                let url = Url::parse(&format!("https://{address}")).unwrap();
                assert_eq!(is_login(&url), expected, "{address}");
            }
        }
    }
}
