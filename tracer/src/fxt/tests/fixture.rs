//! A real recording, which every later reader must open. Never record it anew.
//!
//! In a guest with Linux 6.12, `record --stacks --enqueue --buffer-size 24KiB` was paused until it
//! lost events. Then ran a ping-pong, a spinner under a CPU quota, and five reads of a slow disk.

use std::path::Path;

use serde_json::{Value, json};

use crate::analysis::summary;
use crate::fxt::{ReadOutcome, read};

/// Switch counts and counters are as the kernel gave them, and times as Perfetto reads them.
#[test]
fn version_1_keeps_its_meaning() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/version-1.fxt.zst");
    assert_eq!(read(&path, Default::default(), |_, _| {}).unwrap(), ReadOutcome::default());
    let report =
        serde_json::to_value(summary::of_file(&path, &Default::default()).unwrap()).unwrap();
    let named = |list: &Value, name: &str| {
        list.as_array().unwrap().iter().find(|item| item["name"] == name).unwrap().clone()
    };
    let [ping, spinner, dd] =
        ["ping-pong-0", "spinner", "dd"].map(|name| named(&report["threads"], name));
    for (actual, expected) in [
        (&report["complete"], json!(true)),
        (&report["self_check"]["verdict"], json!("agree")),
        (&report["lost_events"], json!(2701)),
        (&report["gaps"][0]["duration_ns"], json!(126_240_587)),
        (&report["throttling"][0]["cgroup"], json!("/limited")),
        (&ping["switches"], json!(52)),
        (&ping["running_ns"], json!(3_306_864)),
        (&named(&ping["counters"], "thread.cpu_wait")["total"], json!(10_414_141)),
        (&spinner["running_ns"], json!(57_819_002)),
        (&spinner["throttled_ns"], json!(233_753_763)),
        (&dd["io_wait_ns"], json!(102_549_888)),
        (&dd["blocked_in"][0]["syscall"], json!("read")),
        (&dd["blocked_in"][0]["blocked_function"], json!("submit_bio_wait")),
    ] {
        assert_eq!(*actual, expected);
    }
}
