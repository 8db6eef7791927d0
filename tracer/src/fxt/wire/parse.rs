//! Parses records without allocating.

use super::cursor::Cursor;
use super::record_type::*;
use super::*;

/// The length in bytes of the record that starts with `header`.
#[inline(always)]
pub(super) fn record_len(header: u64) -> u64 {
    let last_bit = if bits(header, 0, 3) == LARGE { 35 } else { 15 };
    bits(header, 4, last_bit) * WORD as u64
}

impl<'a> Record<'a> {
    /// `bytes` is one whole record. Words past its known fields are ignored, as the format asks.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut body = Cursor(bytes);
        let header = body.word()?;
        match header & SCHEDULING_MASK {
            CONTEXT_SWITCH => ContextSwitch::parse(header, body).map(Self::ContextSwitch),
            THREAD_WAKEUP => ThreadWakeup::parse(header, body).map(Self::ThreadWakeup),
            _ => parse_other(header, body),
        }
    }
}

impl<'a> ContextSwitch<'a> {
    #[inline(always)]
    pub(super) fn parse(header: u64, mut body: Cursor<'a>) -> Result<Self, Malformed> {
        Ok(Self {
            ticks: body.word()?,
            cpu: bits(header, 20, 35) as u16,
            outgoing_state: ThreadState(bits(header, 36, 39) as u8),
            outgoing: body.koid()?,
            incoming: body.koid()?,
            arguments: Arguments::last(body, bits(header, 16, 19)),
        })
    }
}

impl<'a> ThreadWakeup<'a> {
    #[inline(always)]
    pub(super) fn parse(header: u64, mut body: Cursor<'a>) -> Result<Self, Malformed> {
        Ok(Self {
            ticks: body.word()?,
            cpu: bits(header, 20, 35) as u16,
            thread: body.koid()?,
            arguments: Arguments::last(body, bits(header, 16, 19)),
        })
    }
}

fn parse_other(header: u64, mut body: Cursor<'_>) -> Result<Record<'_>, Malformed> {
    let field = |first, last| bits(header, first, last);
    Ok(match field(0, 3) {
        METADATA => {
            let id = field(20, 51) as u32;
            match field(16, 19) {
                1 => Record::ProviderInfo { id, name: body.stream(field(52, 59))? },
                2 => Record::ProviderSection { id },
                3 => Record::ProviderEvent { id, event: field(52, 55) as u8 },
                _ if header == MAGIC => Record::Magic,
                _ => Record::Unknown,
            }
        }
        INITIALIZATION => match body.word()? {
            0 => return Err(Malformed),
            ticks_per_second => Record::Initialization { ticks_per_second },
        },
        STRING => {
            Record::String { index: field(16, 30) as u16, value: body.stream(field(32, 46))? }
        }
        THREAD => Record::Thread { index: field(16, 23) as u8, thread: body.inline_thread()? },
        EVENT => return event(header, body),
        BLOB => Record::Blob {
            name: body.string(field(16, 31))?,
            blob_type: field(48, 55) as u8,
            payload: body.stream(field(32, 46))?,
        },
        USERSPACE_OBJECT => Record::UserspaceObject(UserspaceObject {
            pointer: body.word()?,
            process: match field(16, 23) as u8 {
                0 => ThreadRef::Inline(Thread { process: body.koid()?, thread: Koid(0) }),
                index => ThreadRef::Indexed(index),
            },
            name: body.string(field(24, 39))?,
            arguments: Arguments::last(body, field(40, 43)),
        }),
        KERNEL_OBJECT => Record::KernelObject(KernelObject {
            object_type: ObjectType(field(16, 23) as u8),
            koid: body.koid()?,
            name: body.string(field(24, 39))?,
            arguments: Arguments::last(body, field(40, 43)),
        }),
        SCHEDULING if field(60, 63) == 0 => Record::LegacyContextSwitch(LegacyContextSwitch {
            ticks: body.word()?,
            cpu: field(16, 23) as u16,
            outgoing_state: ThreadState(field(24, 27) as u8),
            outgoing: body.thread(field(28, 35))?,
            incoming: body.thread(field(36, 43))?,
            outgoing_priority: field(44, 51) as u8,
            incoming_priority: field(52, 59) as u8,
        }),
        LOG => Record::Log {
            ticks: body.word()?,
            thread: body.thread(field(32, 39))?,
            message: body.stream(field(16, 30))?,
        },
        PROFILER if field(16, 19) <= 2 => Record::Profiler {
            ticks: body.word()?,
            thread: body.thread(field(20, 27))?,
            data: profile(header, body)?,
        },
        LARGE if field(36, 39) == 0 && field(40, 43) <= 1 => {
            Record::LargeBlob(large_blob(field(40, 43) == 0, body)?)
        }
        _ => Record::Unknown,
    })
}

fn event(header: u64, mut body: Cursor<'_>) -> Result<Record<'_>, Malformed> {
    let ticks = body.word()?;
    let thread = body.thread(bits(header, 24, 31))?;
    let category = body.string(bits(header, 32, 47))?;
    let name = body.string(bits(header, 48, 63))?;
    let arguments = Arguments::split_off(&mut body, bits(header, 20, 23))?;
    let kind = match bits(header, 16, 19) {
        0 => EventKind::Instant,
        1 => EventKind::Counter { id: body.word()? },
        2 => EventKind::DurationBegin,
        3 => EventKind::DurationEnd,
        4 => EventKind::DurationComplete { end_ticks: body.word()? },
        5 => EventKind::AsyncBegin { id: body.word()? },
        6 => EventKind::AsyncInstant { id: body.word()? },
        7 => EventKind::AsyncEnd { id: body.word()? },
        8 => EventKind::FlowBegin { id: body.word()? },
        9 => EventKind::FlowStep { id: body.word()? },
        10 => EventKind::FlowEnd { id: body.word()? },
        _ => return Ok(Record::Unknown),
    };
    Ok(Record::Event(EventRecord { kind, ticks, thread, category, name, arguments }))
}

fn profile(header: u64, mut body: Cursor<'_>) -> Result<Profile<'_>, Malformed> {
    let module = bits(header, 28, 43) as u16;
    Ok(match bits(header, 16, 19) {
        0 => Profile::Module {
            id: module,
            name: body.stream(bits(header, 44, 51))?,
            build_id: body.stream(bits(header, 52, 59))?,
        },
        1 => Profile::Mapping {
            module,
            flags: bits(header, 44, 46) as u8,
            start: body.word()?,
            len: body.word()?,
            module_address: body.word()?,
        },
        _ => Profile::Backtrace(body.stream(bits(header, 28, 35) * WORD as u64)?),
    })
}

fn large_blob(has_metadata: bool, mut body: Cursor<'_>) -> Result<LargeBlob<'_>, Malformed> {
    let format = body.word()?;
    let category = body.string(bits(format, 0, 15))?;
    let name = body.string(bits(format, 16, 31))?;
    let mut metadata = None;
    if has_metadata {
        let (ticks, thread) = (body.word()?, body.thread(bits(format, 36, 43))?);
        metadata = Some((ticks, thread, Arguments::split_off(&mut body, bits(format, 32, 35))?));
    }
    let len = body.word()?;
    Ok(LargeBlob { category, name, metadata, payload: body.stream(len)? })
}
