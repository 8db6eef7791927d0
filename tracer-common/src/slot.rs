//! The frequent events, each packed into one slot of a per-CPU ring.
//!
//! ```text
//! word 0   time: 63                                    lap: 1
//! word 1   first key: 42    kind: 3    detail: 18      lap: 1
//! word 2   second key: 42   extra: 21                  lap: 1
//! ```

use bytemuck::{Pod, Zeroable};

use crate::{LAP_BIT, OffCpu, TaskKey};

const KEY_MASK: u64 = (1 << TaskKey::BITS) - 1;
const CPU_MASK: u64 = 0xfff;
const FLAG: u64 = 1 << 12;

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Slot(pub [u64; 3]);

#[repr(u8)]
#[derive(Clone, Copy)]
enum SlotKind {
    Switch,
    Waking,
    Enqueue,
    Migrate,
    TaskThrottled,
    GroupThrottle,
    Overflow,
    Signal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotEvent {
    Switch(RawSwitch),
    Waking(RawWaking),
    /// The task's `Waking`, which follows, is for a signal.
    Signal {
        task: TaskKey,
    },
    Enqueue {
        task: TaskKey,
        cpu: u16,
    },
    Migrate {
        task: TaskKey,
        to: u16,
    },
    /// Follows the switch that a quota forced on `task`. `group` is the id of its cgroup, and
    /// `cause` of the one whose quota is used up.
    TaskThrottled {
        task: TaskKey,
        group: u64,
        cause: u64,
    },
    /// A quota of `group`, or of an ancestor, starts or stops holding it back on `cpu`.
    GroupThrottle {
        group: u64,
        /// Its parent, or where run queues are watched, the group whose quota is used up.
        above: u64,
        cpu: u16,
        starts: bool,
    },
    Overflow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawSwitch {
    pub prev: TaskKey,
    pub next: TaskKey,
    pub prev_state: OffCpu,
    /// A waker is at work on `prev` as it goes to sleep, so its `sched_waking` may have come first.
    pub being_woken: bool,
    pub syscall: RawSyscall,
    pub next_priority: i16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawWaking {
    pub task: TaskKey,
    /// A bystander if `context` tells of an interrupt.
    pub current: TaskKey,
    /// The CPU that `task` last used.
    pub cpu: u16,
    pub on_cpu: bool,
    pub context: WakeContext,
}

/// A system call's number, or one of the constants.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct RawSyscall(pub u16);

impl RawSyscall {
    pub const UNKNOWN: Self = Self(0xfff);
    pub const PAGE_FAULT: Self = Self(0xffe);
    /// A cgroup's freezer holds it. No system call has so high a number.
    pub const FROZEN: Self = Self(0xffd);
}

/// What the waking CPU was doing. The recorder interprets it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WakeContext {
    pub flags: u8,
    pub softirq_vector: u8,
    /// The line whose handler was running, plus one.
    pub irq_line: u32,
}

impl WakeContext {
    /// Bits 16 to 23 of `preempt_count`: hard interrupts on kernels that never set `COUNT_HIGH`,
    /// and the depth of interrupt disabling on the others.
    pub const COUNT_MIDDLE: u8 = 1;
    /// Bits 24 and up, or an interrupt's tracepoint: a hard interrupt on every kernel.
    pub const COUNT_HIGH: u8 = 2;
    pub const TIMER: u8 = 4;
    pub const SOFTIRQ: u8 = 8;
    /// The current task raised that softirq itself.
    pub const OWN_SOFTIRQ: u8 = 16;
}

/// A slot taken apart. `cpu` and `flag` are parts of `detail`.
struct Fields {
    kind: u8,
    task: TaskKey,
    second: u64,
    detail: u64,
    extra: u64,
    cpu: u16,
    flag: bool,
}

impl Slot {
    #[inline(always)]
    pub fn new(time: u64, event: SlotEvent) -> Self {
        let cpu_bits = |cpu: u16| u64::from(cpu) & CPU_MASK;
        let (kind, first, detail, second, extra) = match event {
            SlotEvent::Switch(switch) => {
                let priority = (switch.next_priority + 1) as u64 & 0xff;
                let detail = switch.prev_state as u64
                    | (priority << 4)
                    | (u64::from(switch.being_woken) * FLAG);
                (SlotKind::Switch, switch.prev.0, detail, switch.next.0, switch.syscall.0.into())
            }
            SlotEvent::Waking(RawWaking { task, current, cpu, on_cpu, context }) => {
                let detail =
                    cpu_bits(cpu) | (u64::from(on_cpu) * FLAG) | (u64::from(context.flags) << 13);
                let extra = u64::from(context.softirq_vector & 0xf)
                    | (u64::from(context.irq_line & 0x1_ffff) << 4);
                (SlotKind::Waking, task.0, detail, current.0, extra)
            }
            SlotEvent::Signal { task } => (SlotKind::Signal, task.0, 0, 0, 0),
            SlotEvent::Enqueue { task, cpu } => (SlotKind::Enqueue, task.0, cpu_bits(cpu), 0, 0),
            SlotEvent::Migrate { task, to } => (SlotKind::Migrate, task.0, cpu_bits(to), 0, 0),
            SlotEvent::TaskThrottled { task, group, cause } => {
                let (low, high) = (cause & 0xffff, (cause >> 16) & 0x1f_ffff);
                (SlotKind::TaskThrottled, task.0, low, group & KEY_MASK, high)
            }
            SlotEvent::GroupThrottle { group, above, cpu, starts } => {
                let detail = cpu_bits(cpu) | (u64::from(starts) * FLAG);
                (SlotKind::GroupThrottle, group & KEY_MASK, detail, above & KEY_MASK, 0)
            }
            SlotEvent::Overflow => (SlotKind::Overflow, 0, 0, 0, 0),
        };
        let tagged = kind as u64 | (detail << 3);
        Self([time, first | (tagged << TaskKey::BITS), second | (extra << TaskKey::BITS)])
    }

    #[inline(always)]
    pub fn time(&self) -> u64 {
        self.0[0] & !LAP_BIT
    }

    /// The first task that it tells of.
    #[inline(always)]
    pub fn task(&self) -> TaskKey {
        self.fields().task
    }

    /// The recorder asks for the two frequent kinds by name, which spares it building an enum.
    #[inline(always)]
    pub fn as_switch(&self) -> Option<RawSwitch> {
        let Fields { kind, task, second, detail, extra, flag, .. } = self.fields();
        (kind == SlotKind::Switch as u8).then(|| RawSwitch {
            prev: task,
            next: TaskKey(second),
            prev_state: OffCpu::from_code((detail & 0xf) as u8).unwrap_or(OffCpu::Dead),
            being_woken: flag,
            syscall: RawSyscall(extra as u16),
            next_priority: ((detail >> 4) & 0xff) as i16 - 1,
        })
    }

    #[inline(always)]
    pub fn as_waking(&self) -> Option<RawWaking> {
        let Fields { kind, task, second, detail, extra, cpu, flag } = self.fields();
        let context = WakeContext {
            flags: (detail >> 13) as u8,
            softirq_vector: (extra & 0xf) as u8,
            irq_line: (extra >> 4) as u32,
        };
        let waking = RawWaking { task, current: TaskKey(second), cpu, on_cpu: flag, context };
        (kind == SlotKind::Waking as u8).then_some(waking)
    }

    #[inline(always)]
    fn fields(&self) -> Fields {
        let [tagged, extra] =
            [(self.0[1] & !LAP_BIT) >> TaskKey::BITS, (self.0[2] & !LAP_BIT) >> TaskKey::BITS];
        let detail = tagged >> 3;
        Fields {
            kind: (tagged & 7) as u8,
            task: TaskKey(self.0[1] & KEY_MASK),
            second: self.0[2] & KEY_MASK,
            detail,
            extra,
            cpu: (detail & CPU_MASK) as u16,
            flag: detail & FLAG != 0,
        }
    }

    #[inline(always)]
    pub fn event(&self) -> SlotEvent {
        let Fields { kind, task, second, detail, extra, cpu, flag } = self.fields();
        match kind {
            _ if let Some(switch) = self.as_switch() => SlotEvent::Switch(switch),
            _ if let Some(waking) = self.as_waking() => SlotEvent::Waking(waking),
            kind if kind == SlotKind::Signal as u8 => SlotEvent::Signal { task },
            kind if kind == SlotKind::Enqueue as u8 => SlotEvent::Enqueue { task, cpu },
            kind if kind == SlotKind::Migrate as u8 => SlotEvent::Migrate { task, to: cpu },
            kind if kind == SlotKind::TaskThrottled as u8 => {
                SlotEvent::TaskThrottled { task, group: second, cause: detail | (extra << 16) }
            }
            kind if kind == SlotKind::GroupThrottle as u8 => {
                SlotEvent::GroupThrottle { group: task.0, above: second, cpu, starts: flag }
            }
            _ => SlotEvent::Overflow,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every field keeps its widest value, and none reaches the lap bit.
    #[test]
    fn events_survive_packing() {
        let (task, other) = (TaskKey(KEY_MASK), TaskKey(KEY_MASK - 1));
        let switch = |next_priority| RawSwitch {
            prev: task,
            next: other,
            prev_state: OffCpu::Dead,
            being_woken: true,
            syscall: RawSyscall::UNKNOWN,
            next_priority,
        };
        let context = WakeContext { flags: 31, softirq_vector: 15, irq_line: 0x1_ffff };
        for event in [
            SlotEvent::Switch(switch(-1)),
            SlotEvent::Switch(switch(139)),
            SlotEvent::Waking(RawWaking { task, current: other, cpu: 4095, on_cpu: true, context }),
            SlotEvent::Signal { task },
            SlotEvent::Enqueue { task, cpu: 4095 },
            SlotEvent::Migrate { task, to: 7 },
            SlotEvent::TaskThrottled { task, group: 99, cause: u32::MAX.into() },
            SlotEvent::GroupThrottle { group: KEY_MASK, above: 1, cpu: 3, starts: true },
            SlotEvent::Overflow,
        ] {
            let slot = Slot::new(!LAP_BIT, event);
            assert!(slot.0.iter().all(|word| word & LAP_BIT == 0));
            let marked = Slot(slot.0.map(|word| word | LAP_BIT));
            assert_eq!((marked.time(), marked.event()), (!LAP_BIT, event));
        }
    }
}
