//! What an interrupt is called: the same in reports, in SQL and in Perfetto.

use crate::timeline::{IrqLine, Softirq};

/// `irq 24 nvme0q1`.
pub fn irq(line: IrqLine, name: Option<&str>) -> String {
    name.map_or_else(|| format!("irq {line}"), |name| format!("irq {line} {name}"))
}

/// `softirq NET_RX`.
pub fn softirq(vector: Softirq) -> String {
    format!("softirq {}", vector.name().map_or_else(|| vector.to_string(), Into::into))
}
