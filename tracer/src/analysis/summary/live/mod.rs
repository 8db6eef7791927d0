//! A stream summarised as it comes, one period after another. What is still under way as a period
//! ends counts in it. Memory follows the living threads.

mod books;
mod model;
mod quotas;
mod rows;
mod sheet;
#[cfg(test)]
pub(crate) mod tests;

use self::books::Books;
pub use self::model::*;
use crate::timeline::*;

#[derive(Debug, Default)]
pub struct Live {
    tracker: Tracker,
    books: Books,
}

impl Live {
    pub fn event(&mut self, event: &Event) {
        match event {
            Event::Switch(switch) => self.switch(switch),
            _ => {
                self.tracker.apply(event, &mut self.books);
                self.books.event(event, self.tracker.catalog());
            }
        }
    }

    #[inline(always)]
    pub fn switch(&mut self, switch: &Switch) {
        self.tracker.switch(switch, &mut self.books);
        self.books.switch(switch);
    }

    #[inline(always)]
    pub fn wake(&mut self, wake: &Wake) {
        self.tracker.wake(wake, &mut self.books);
    }

    /// When the present period began. `None` until the stream has started.
    pub fn start(&self) -> Option<Timestamp> {
        self.books.has_started.then_some(self.books.start)
    }

    /// Ends the period at `reached`, before the next event, and starts another. `swept` is
    /// `Capture::swept`.
    pub fn cut(&mut self, reached: Timestamp, swept: Option<Timestamp>) -> Period {
        let end = reached.max(self.tracker.now()).max(self.books.start);
        self.tracker.preview(end, &mut self.books.under_way(swept.unwrap_or_default()));
        self.books.close(end, self.tracker.catalog())
    }
}

impl Period {
    pub fn length(&self) -> Nanos {
        self.end - self.start
    }
}
