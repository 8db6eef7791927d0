//! What an ELF file says of its code. The file is read and never mapped, since its owner could
//! otherwise kill us by truncating it.

use std::cell::Cell;
use std::ffi::CStr;
use std::fs::File;
use std::ops::Range;

use anyhow::{Result, anyhow};
use gimli::{
    AArch64, BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, RegisterRule,
    UnwindContext, UnwindSection, X86_64,
};
use object::{
    Architecture, Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache, ReadRef,
    SymbolKind,
};

use super::demangle::demangle;
use crate::timeline::Name;

/// The most that is read of one file: its headers, symbols and unwind tables.
pub const MAX_READ_BYTES: u64 = 256 << 20;
const MAX_READS: u64 = 10_000;
const MAX_BUILD_ID_BYTES: usize = 64;
/// Real files have a handful, and each frame looks through them.
const MAX_SEGMENTS: usize = 64;
const MAX_SYMBOL_BYTES: usize = 16 << 10;

/// What a function's frame means for the next address in a chain of frame pointers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    /// It is the caller's, as far as we can tell.
    Caller,
    /// This function left the frame pointer alone, so the chain skips its caller.
    Skips,
    /// This function uses that register for something else.
    Garbage,
    /// Nothing called it.
    Outermost,
}

#[derive(Default)]
pub struct Elf {
    pub build_id: Option<Box<str>>,
    /// It has more than its exported symbols.
    pub has_all_symbols: bool,
    architecture: Option<Architecture>,
    /// Each range of the file, and the address that the symbols assume for it.
    segments: Vec<(Range<u64>, u64)>,
    /// In order of address, each with the place of its name in `strings`.
    functions: Vec<(Range<u64>, usize)>,
    strings: Box<[u8]>,
    unwind_index: (u64, Box<[u8]>),
    unwind_table: (u64, Box<[u8]>),
}

/// Refuses reads past the limits, whatever sizes the file claims.
#[derive(Clone, Copy)]
struct Metered<'a> {
    file: &'a ReadCache<&'a File>,
    left: &'a Cell<(u64, u64)>,
}

impl Metered<'_> {
    fn spend(self, size: u64) -> Result<(), ()> {
        let (reads, bytes) = self.left.get();
        self.left.set(reads.checked_sub(1).zip(bytes.checked_sub(size)).ok_or(())?);
        Ok(())
    }
}

impl<'a> ReadRef<'a> for Metered<'a> {
    fn len(self) -> Result<u64, ()> {
        self.file.len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        self.spend(size)?;
        self.file.read_bytes_at(offset, size)
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        self.spend(0)?;
        self.file.read_bytes_at_until(range, delimiter)
    }
}

impl Elf {
    pub fn read(file: &File) -> Result<Self> {
        let (file, left) = (&ReadCache::new(file), &Cell::new((MAX_READS, MAX_READ_BYTES)));
        let data = Metered { file, left };
        let mut elf = match object::File::parse(data)? {
            object::File::Elf32(file) => Self::of(&file),
            object::File::Elf64(file) => Self::of(&file),
            _ => None,
        }
        .ok_or_else(|| anyhow!("it is no ELF file, or its tables are too large"))?;
        // Of several names for one function, the last is used: the one with the fewest underscores.
        let strings = &elf.strings;
        let underscores =
            |at: usize| strings.iter().skip(at).take(4).take_while(|byte| **byte == b'_').count();
        elf.functions.sort_unstable_by_key(|(range, at)| (range.start, !underscores(*at), *at));
        Ok(elf)
    }

    fn of<'a, Header: object::read::elf::FileHeader>(
        file: &object::read::elf::ElfFile<'a, Header, Metered<'a>>,
    ) -> Option<Self> {
        use object::read::elf::Sym;

        let build_id = file.build_id().ok().flatten().filter(|id| id.len() <= MAX_BUILD_ID_BYTES);
        let has_all_symbols = file.symbols().next().is_some();
        let (symbols, table) = match has_all_symbols {
            true => (file.symbols(), file.elf_symbol_table()),
            false => (file.dynamic_symbols(), file.elf_dynamic_symbol_table()),
        };
        let functions = symbols.filter(|it| it.kind() == SymbolKind::Text && it.size() > 0);
        let functions = functions.filter(|it| !it.is_undefined()).map(|it| {
            let name = it.elf_symbol().st_name(file.endian()) as usize;
            (it.address()..it.address().saturating_add(it.size()), name)
        });
        let segments = file.segments().take(MAX_SEGMENTS).map(|segment| {
            let (start, size) = segment.file_range();
            (start..start.saturating_add(size), segment.address())
        });
        let section = |name| match file.section_by_name(name) {
            Some(section) => Some((section.address(), section.data().ok()?.into())),
            None => Some(Default::default()),
        };
        Some(Self {
            build_id: build_id.map(|id| hex::encode(id).into()),
            has_all_symbols,
            architecture: Some(file.architecture()),
            segments: segments.collect(),
            functions: functions.collect(),
            strings: match file.section_by_index(table.string_section()) {
                Ok(strings) => strings.data().ok()?.into(),
                Err(_) => Box::default(),
            },
            unwind_index: section(".eh_frame_hdr")?,
            unwind_table: section(".eh_frame")?,
        })
    }

    pub fn adopt_symbols(&mut self, debug_file: Self) {
        if debug_file.has_all_symbols && debug_file.build_id == self.build_id {
            (self.functions, self.strings) = (debug_file.functions, debug_file.strings);
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&self.functions[..])
            + self.strings.len()
            + self.unwind_index.1.len()
            + self.unwind_table.1.len()
    }

    fn address(&self, offset: u64) -> Option<u64> {
        let (range, address) = self.segments.iter().find(|(range, _)| range.contains(&offset))?;
        address.checked_add(offset - range.start)
    }

    /// Only a function that holds the offset counts: in a stripped file, the nearest is a guess.
    pub fn function(&self, offset: u64) -> Option<Name> {
        let address = self.address(offset)?;
        let before = self.functions.partition_point(|(range, _)| range.start <= address);
        let (_, name) = self.functions[..before].last().filter(|it| it.0.contains(&address))?;
        let text = self.strings.get(*name..)?;
        let symbol = CStr::from_bytes_until_nul(&text[..text.len().min(MAX_SYMBOL_BYTES)]).ok()?;
        // What follows an @ is the symbol's version.
        symbol.to_bytes().split(|byte| *byte == b'@').next().map(demangle)
    }

    pub fn link(&self, offset: u64) -> Link {
        self.link_by_unwind_table(offset).unwrap_or(Link::Caller)
    }

    fn link_by_unwind_table(&self, offset: u64) -> Option<Link> {
        let address = self.address(offset)?;
        let ((index_address, index), (table_address, table)) =
            (&self.unwind_index, &self.unwind_table);
        let bases =
            BaseAddresses::default().set_eh_frame_hdr(*index_address).set_eh_frame(*table_address);
        let (table, get_cie) = (EhFrame::new(table, NativeEndian), EhFrame::cie_from_offset);
        let entry = match EhFrameHdr::new(index, NativeEndian).parse(&bases, 8) {
            Ok(index) => index.table()?.fde_for_address(&table, &bases, address, get_cie),
            // A static executable may have no index.
            Err(_) => table.fde_for_address(&bases, address, get_cie),
        };
        let (entry, mut context) = (entry.ok()?, UnwindContext::new());
        let row = entry.unwind_info_for_address(&table, &bases, &mut context, address).ok()?;
        let saves =
            |register| row.register(register).is_some_and(|it| it != RegisterRule::SameValue);
        let return_address = row.register(entry.cie().return_address_register());
        Some(match (self.architecture?, row.cfa()) {
            _ if return_address == Some(RegisterRule::Undefined) => Link::Outermost,
            _ if entry.is_signal_trampoline() => Link::Skips,
            (Architecture::X86_64, CfaRule::RegisterAndOffset { register, .. })
                if *register != X86_64::RBP =>
            {
                if saves(X86_64::RBP) {
                    Link::Garbage
                } else {
                    Link::Skips
                }
            }
            (Architecture::Aarch64, _) if !saves(AArch64::X29) => Link::Skips,
            _ => Link::Caller,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::fs::FileExt;

    use object::LittleEndian;
    use object::elf::{FileHeader64, SHT_SYMTAB};
    use object::read::elf::{FileHeader, SectionHeader};

    use super::*;

    /// A sparse file that claims a symbol table of 24 GiB is refused without reading it.
    #[test]
    fn a_huge_table_is_refused() -> Result<()> {
        const SIZE_FIELD: u64 = 32;
        let mut own = Vec::new();
        File::open("/proc/self/exe")?.read_to_end(&mut own)?;
        assert!(Elf::read(&File::open("/proc/self/exe")?)?.has_all_symbols);

        let header = FileHeader64::<LittleEndian>::parse(&*own)?;
        let sections = header.section_headers(LittleEndian, &*own)?;
        let table = sections.iter().find(|it| it.sh_type(LittleEndian) == SHT_SYMTAB).unwrap();
        let place = (std::ptr::from_ref(table).addr() - own.as_ptr().addr()) as u64;
        let file = tempfile::tempfile()?;
        file.write_all_at(&own, 0)?;
        file.write_all_at(&(24u64 << 30).to_le_bytes(), place + SIZE_FIELD)?;
        file.set_len(25 << 30)?;
        assert!(Elf::read(&file).is_err());
        Ok(())
    }
}
