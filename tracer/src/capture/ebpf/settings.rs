//! Turns the user's choices and the kernel's BTF into what the programs are told.

use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use schedtrace_common::{AFFINITY_BYTES, Settings};

use super::btf::Types;
use super::layout;
use super::programs::CAST;
use super::sizes::Sizes;
use crate::capture::Options;
use crate::capture::cgroups::Mount;

const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;

pub fn settings(
    types: &Types,
    options: &Options,
    sizes: Sizes,
    cpu_mount: Option<&Mount>,
    can_name_kernel_code: bool,
) -> Result<Settings> {
    let layout = layout::layout(types)?;
    let cgroup = options.scope.cgroup.as_ref();
    let namespace = std::fs::metadata("/proc/self/ns/pid")
        .context("cannot find our pid namespace in /proc")?
        .ino();
    Ok(Settings {
        has_scope_cgroup: cgroup.is_some().into(),
        scope_hierarchy: layout::hierarchy(
            types,
            cgroup.and_then(|cgroup| cgroup.mount.controllers.as_deref()),
        )?,
        cpu_hierarchy: layout::hierarchy(
            types,
            cpu_mount.and_then(|mount| mount.controllers.as_deref()),
        )?,
        pid_namespace: if namespace == INITIAL_PID_NAMESPACE { 0 } else { namespace as u32 },
        slots_per_cpu: sizes.slots_per_cpu,
        affinity_bytes: (sizes.cpus.div_ceil(64) * 8).min(AFFINITY_BYTES as u32),
        scoped: options.scope.is_narrow().into(),
        blocked_functions: (can_name_kernel_code || options.stacks).into(),
        stacks: options.stacks.into(),
        bracket_interrupts: (!layout::shows_interrupts(&layout)).into(),
        word_type: types.function_id(CAST).and(types.struct_id("range")).unwrap_or(0),
        layout,
    })
}
