//! Gets a page. The [`fetcher`] knows where a request may go, and which [`secrets`] and [`cookies`]
//! it may carry there over [`http`]. [`robots`] has each site's rules, and [`answer`] reads a status.

mod answer;
mod cookies;
mod fetcher;
mod http;
mod robots;
mod secrets;

pub use answer::PageError;
pub use cookies::forget_cookies;
pub use fetcher::{Fetcher, Request, Setup};
pub use http::{Content, Response, fields};
pub use robots::{Robots, robots_url};
pub use secrets::{Header, Login, Secrets};
