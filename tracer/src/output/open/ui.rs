//! The address of a Perfetto UI.

use std::str::FromStr;

use hyper::Uri;

/// The UI's content security policy lets it fetch from loopback on this port alone.
pub const UI_PORT: u16 = 9001;

#[derive(Clone, Debug, PartialEq)]
pub struct Ui {
    /// As a browser spells it in the `Origin` header.
    pub(super) origin: String,
    path: String,
}

impl Ui {
    /// The page that loads the trace at `path`.
    pub(super) fn link(&self, path: &str) -> String {
        format!("{}{}#!/?url=http://127.0.0.1:{UI_PORT}{path}", self.origin, self.path)
    }
}

impl FromStr for Ui {
    type Err = &'static str;

    /// A pasted address may end in a route, which is dropped.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const WRONG: &str = "it is not an address that starts with http:// or https://";
        let uri: Uri = text.trim().parse().map_err(|_| WRONG)?;
        let (scheme, usual_port) = match uri.scheme_str() {
            Some("http") => ("http", ":80"),
            Some("https") => ("https", ":443"),
            _ => return Err(WRONG),
        };
        let host = uri.authority().ok_or(WRONG)?.as_str().to_ascii_lowercase();
        if host.contains('@') {
            return Err("leave the user's name out of it; the browser will ask");
        }
        let origin = format!("{scheme}://{}", host.strip_suffix(usual_port).unwrap_or(&host));
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        Ok(Self { origin, path: format!("{}{query}", uri.path()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// However an address is typed, its origin is the one that a browser sends.
    #[test]
    fn addresses_are_read_as_typed() {
        let link = |text: &str| text.parse::<Ui>().map(|ui| ui.link("/t"));
        for text in ["https://ui.example", " HTTPS://UI.example:443/", "https://ui.example/#!/a?b"]
        {
            assert_eq!(link(text).unwrap(), "https://ui.example/#!/?url=http://127.0.0.1:9001/t");
        }
        let nested: Ui = "http://[::1]:8080/tools/perfetto/".parse().unwrap();
        assert_eq!((&*nested.origin, &*nested.path), ("http://[::1]:8080", "/tools/perfetto/"));
        for text in
            ["", "localhost:10000", "ui.example", "file:///ui", "https://a@b/", "http://a b"]
        {
            assert!(link(text).is_err(), "{text}");
        }
    }
}
