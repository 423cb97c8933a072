//! Gets a page. The [`fetcher`] knows where a request may go, and which [`secrets`] and [`cookies`]
//! it may carry there over [`http`], on the threads of the [`network`]. [`servers`] spaces those to one
//! address, [`robots`] has each site's rules, and [`answer`] reads a status.

mod answer;
mod cookies;
mod fetcher;
mod http;
mod network;
mod robots;
mod secrets;
mod servers;

pub use answer::PageError;
pub use cookies::forget_cookies;
pub use fetcher::{Fetcher, Request, Setup};
pub use http::{Content, LONGEST_DURATION, Response, fields};
pub use robots::{Download, Robots, Rules, robots_url};
pub use secrets::{Header, Login, Secrets};
pub use servers::{LONGEST_WAIT, Pace};
