//! Keeps web pages off the TCP port. Any page can make a browser call it, and so use up a sequence's values.

use std::net::IpAddr;

use http::header::{HOST, ORIGIN, REFERER};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue};

use super::error::HttpError;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WebPageCheck {
    /// No browser can reach a Unix socket.
    None,
    /// On an address that the user chose, callers come by names that this program cannot know.
    Origin,
    OriginAndHost,
}

impl WebPageCheck {
    #[inline]
    pub(super) fn run(self, headers: &HeaderMap) -> Result<(), HttpError> {
        if self == Self::None {
            return Ok(());
        }
        // An address typed into the browser comes with `none`.
        if headers.contains_key(ORIGIN) || headers.get("sec-fetch-site").is_some_and(|site| site != "none") {
            return Err(HttpError::FromWebPage);
        }
        // To plain HTTP on an address that is not loopback, a page's image or script comes with this header alone.
        if self == Self::Origin && headers.contains_key(REFERER) {
            return Err(HttpError::FromWebPage);
        }
        // A page whose own name has been pointed at the loopback address sends neither header.
        let is_foreign = |host: &HeaderValue| !Authority::try_from(host.as_bytes()).is_ok_and(|host| is_local(&host));
        if self == Self::OriginAndHost && headers.get(HOST).is_some_and(is_foreign) {
            return Err(HttpError::ForeignHost);
        }
        Ok(())
    }
}

fn is_local(authority: &Authority) -> bool {
    let host = authority.host();
    host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}
