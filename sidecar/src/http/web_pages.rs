//! Keeps web pages off the loopback port. Any page can make a browser call it, and so use up a sequence's values.

use std::net::IpAddr;

use http::HeaderMap;
use http::header::{HOST, ORIGIN};
use http::uri::Authority;

use super::error::HttpError;

pub fn check(headers: &HeaderMap) -> Result<(), HttpError> {
    // An address typed into the browser comes with `none`.
    if headers.contains_key(ORIGIN) || headers.get("sec-fetch-site").is_some_and(|site| site != "none") {
        return Err(HttpError::FromWebPage);
    }
    // A page whose own name has been pointed at the loopback address sends neither header.
    if headers.get(HOST).is_some_and(|host| !Authority::try_from(host.as_bytes()).is_ok_and(|host| is_local(&host))) {
        return Err(HttpError::ForeignHost);
    }
    Ok(())
}

fn is_local(authority: &Authority) -> bool {
    let host = authority.host();
    host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}
