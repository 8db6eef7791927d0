//! Turns Rust and C++ symbols back into the names in the source.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};

use crate::timeline::Name;

/// A short symbol can stand for a name of any length.
pub const MAX_NAME_BYTES: usize = 1024;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = text.floor_char_boundary(MAX_NAME_BYTES - self.0.len());
        self.0.push_str(&text[..room]);
        if room == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

/// Hashes, parameters and return types are left out.
pub fn demangle(symbol: &[u8]) -> Name {
    let mut name = Bounded(String::new());
    let outcome = if let Ok(Ok(rust)) = str::from_utf8(symbol).map(rustc_demangle::try_demangle) {
        write!(name, "{rust:#}")
    } else if symbol.starts_with(b"_Z")
        && let Ok(cpp) = Symbol::new(symbol)
    {
        cpp.structured_demangle(&mut name, &DemangleOptions::new().no_params().no_return_type())
    } else {
        Err(fmt::Error)
    };
    match outcome {
        Ok(()) => name.0.as_str().into(),
        Err(_) if name.0.len() > MAX_NAME_BYTES / 2 => (name.0 + "…").as_str().into(),
        Err(_) => symbol[..symbol.len().min(MAX_NAME_BYTES)].into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// C++ and both of Rust's schemes are demangled, and C is left alone.
    #[test]
    fn symbols_become_names() {
        for (symbol, name) in [
            ("_ZN2db4Pool4waitEi", "db::Pool::wait"),
            ("_ZN3std6thread5sleep17h0123456789abcdefE", "std::thread::sleep"),
            ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
            ("i", "i"),
        ] {
            assert_eq!(demangle(symbol.as_bytes()), name.into());
        }
    }

    /// A name that doubles with every few bytes of its symbol is cut.
    #[test]
    fn an_exploding_name_is_cut() {
        let levels = ('1'..='9').chain('A'..='Z').map(|it| format!("S0_IS{it}_S{it}_E"));
        let symbol = format!("_Z1fI1pIiiE{}Evv", levels.collect::<String>());
        let name = demangle(symbol.as_bytes());
        assert!(name.0.starts_with(b"f<p<int") && name.0.ends_with("…".as_bytes()), "{name:?}");
    }
}
