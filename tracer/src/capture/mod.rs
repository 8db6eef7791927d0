//! capture

pub mod launch;
