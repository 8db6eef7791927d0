//! fxt
