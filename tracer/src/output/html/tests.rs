use proptest::prelude::*;

use super::*;
use crate::analysis::overview::tests::read;
use crate::analysis::summary::Request;
use crate::timeline::testing::{Script, config, stream};
use crate::timeline::*;

fn page_of(events: &[Event]) -> String {
    let request = Request { rows: Some(ROWS), ..Request::default() };
    let (summary, builder) = read(events, &request).unwrap();
    page(&summary, &builder.finish(&summary, ROWS)).unwrap()
}

proptest! {
    #![proptest_config(config(12))]

    /// Whatever a trace holds, its page has only our three scripts, and no character that upsets a screen.
    #[test]
    fn any_trace_makes_a_page(events in stream()) {
        let page = page_of(&events).replace(LIBRARY, "");
        prop_assert_eq!(page.matches("<script").count(), 3);
        prop_assert!(!page.contains(|it| escape::is_unsafe_on_screen(it) && !"\n\t".contains(it)));
    }
}

/// With a thousand busy CPUs, and deep stacks of long names that all need escaping, the page stays under 5 MB.
#[test]
fn the_page_is_bounded() {
    const CPUS: u16 = 1024;
    let mut s = Script::new(CPUS);
    let threads: Vec<_> =
        (0..CPUS).map(|cpu| s.thread(&format!("{cpu}{}", "<".repeat(300)))).collect();
    for (cpu, &thread) in (0..CPUS).zip(&threads) {
        let function = |depth| Some(format!("{cpu}-{depth}{}", "<".repeat(300)).as_str().into());
        let frames = (0..8).map(|depth| Frame { function: function(depth), ..Frame::default() });
        let (id, state) =
            (StackId(cpu.into()), [State::Sleeping, State::Uninterruptible][usize::from(cpu % 2)]);
        s.push(|_| {
            Event::Stack(Box::new(Stack { id, frames: frames.collect(), cut_short: false }))
        });
        s.found(thread, state, false);
        s.push(|ts| Event::WaitStack { ts, thread, role: StackRole::User, stack: id });
    }
    s.at(1000);
    for (cpu, &thread) in (0..CPUS).zip(&threads).skip(100) {
        s.wake(thread, cpu, Waker::Timer).run(cpu, thread);
    }
    let page = page_of(&s.at(399 << 20).end());
    assert!(page.contains("CPUs 1020 to 1023") && page.contains("All threads</button>"));
    assert!(page.len() < 4_000_000, "{}", page.len());
}
