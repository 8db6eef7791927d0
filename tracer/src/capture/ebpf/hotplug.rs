//! Whether a CPU is on its way offline or online. It is silent for part of that way, so a gap that
//! ended meanwhile would leave its states false.

use std::time::{Duration, Instant};

use crate::timeline::Cpu;

/// A change that takes no step for this long is given up on, so that a gap always ends.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Hotplug {
    last_steps: Vec<(Cpu, Instant)>,
}

impl Hotplug {
    pub fn note_step(&mut self, cpu: Cpu) {
        self.last_steps.push((cpu, Instant::now()));
    }

    pub fn is_under_way(&mut self) -> bool {
        self.last_steps.retain(|(cpu, at)| {
            let read = |file| {
                std::fs::read(format!("/sys/devices/system/cpu/cpu{cpu}/hotplug/{file}")).ok()
            };
            at.elapsed() < PATIENCE && read("state") != read("target")
        });
        !self.last_steps.is_empty()
    }
}
