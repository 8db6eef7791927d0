//! Looks up members, enumerators and per-CPU variables in a kernel's BTF.
//!
//! It indexes the bytes in place. The BTF crates copy every type, which takes longer than all the
//! rest of start-up, and aya's parser does not expose members.

use anyhow::{Context, Result, ensure};
use aya_obj::btf::{Btf, BtfType, Func, FuncLinkage, Ptr, Typedef};
use rustc_hash::FxHashMap;

const MAGIC: u16 = 0xeb9f;
/// Anonymous members and typedefs nest far less deeply than this in a real kernel.
const MAX_DEPTH: usize = 16;

const INT: u32 = 1;
const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const ENUM: u32 = 6;
const TYPEDEF: u32 = 8;
const RESTRICT: u32 = 11;
const FUNC: u32 = 12;
const FUNC_PROTO: u32 = 13;
const VAR: u32 = 14;
const DATASEC: u32 = 15;
const DECL_TAG: u32 = 17;
const TYPE_TAG: u32 = 18;
const ENUM64: u32 = 19;

pub struct Types<'a> {
    types: &'a [u8],
    strings: &'a [u8],
    /// Where each type starts and its kind, by id less one.
    index: Vec<(u32, u8)>,
    structs: FxHashMap<&'a [u8], u32>,
}

#[derive(Clone, Copy)]
struct Type<'a> {
    name: u32,
    kind: u32,
    size_or_type: u32,
    /// What follows the common header.
    data: &'a [u8],
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(index * 4..)?.first_chunk()?))
}

impl<'a> Type<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let info = word(bytes, 1)?;
        let (kind, count) = ((info >> 24) & 0x1f, (info & 0xffff) as usize);
        let length = match kind {
            INT | VAR | DECL_TAG => 4,
            ARRAY => 12,
            ENUM | FUNC_PROTO => 8 * count,
            STRUCT | UNION | DATASEC | ENUM64 => 12 * count,
            _ => 0,
        };
        Some(Self {
            name: word(bytes, 0)?,
            kind,
            size_or_type: word(bytes, 2)?,
            data: bytes.get(12..12 + length)?,
        })
    }

    /// The members of a struct, the values of an enum or the variables of a section.
    fn entries(&self) -> impl Iterator<Item = [u32; 3]> {
        let size = if self.kind == ENUM { 8 } else { 12 };
        self.data
            .chunks_exact(size)
            .map(|entry| [0, 1, 2].map(|index| word(entry, index).unwrap_or(0)))
    }
}

impl<'a> Types<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        ensure!(bytes.starts_with(&MAGIC.to_ne_bytes()), "it is not BTF for this machine");
        Self::index(bytes).context("its BTF is damaged")
    }

    fn index(bytes: &'a [u8]) -> Option<Self> {
        let body = bytes.get(word(bytes, 1)? as usize..)?;
        let section =
            |at| body.get(word(bytes, at)? as usize..)?.get(..word(bytes, at + 1)? as usize);
        let (types, strings) = (section(2)?, section(4)?);
        let mut all = Self {
            types,
            strings,
            index: Vec::with_capacity(types.len() / 12),
            structs: FxHashMap::default(),
        };
        let mut start = 0;
        while start < types.len() {
            let found = Type::parse(&types[start..])?;
            all.index.push((start as u32, found.kind as u8));
            if found.kind == STRUCT {
                all.structs.entry(all.string(found.name)).or_insert(all.index.len() as u32);
            }
            start += 12 + found.data.len();
        }
        Some(all)
    }

    fn string(&self, offset: u32) -> &'a [u8] {
        let rest = self.strings.get(offset as usize..).unwrap_or_default();
        rest.split(|byte| *byte == 0).next().unwrap_or_default()
    }

    fn is_named(&self, offset: u32, name: &str) -> bool {
        let rest =
            self.strings.get(offset as usize..).and_then(|rest| rest.strip_prefix(name.as_bytes()));
        rest.is_some_and(|rest| rest.first() == Some(&0))
    }

    fn by_id(&self, id: u32) -> Option<Type<'a>> {
        Type::parse(&self.types[self.index.get((id as usize).checked_sub(1)?)?.0 as usize..])
    }

    fn id_of(&self, kind: u32, name: &str) -> Option<u32> {
        let is_wanted = |&(start, found): &(u32, u8)| {
            u32::from(found) == kind
                && word(&self.types[start as usize..], 0)
                    .is_some_and(|offset| self.is_named(offset, name))
        };
        Some(self.index.iter().position(is_wanted)? as u32 + 1)
    }

    fn by_name(&self, kind: u32, name: &str) -> Option<Type<'a>> {
        self.by_id(self.id_of(kind, name)?)
    }

    pub fn struct_id(&self, name: &str) -> Option<u32> {
        self.structs.get(name.as_bytes()).copied()
    }

    /// Looks through typedefs, qualifiers and arrays.
    fn underlying(&self, mut id: u32) -> Option<Type<'a>> {
        for _ in 0..MAX_DEPTH {
            let found = self.by_id(id)?;
            id = match found.kind {
                TYPEDEF..=RESTRICT | TYPE_TAG => found.size_or_type,
                ARRAY => word(found.data, 0)?,
                _ => return Some(found),
            };
        }
        None
    }

    /// The member's offset in bits, and its type.
    fn member(&self, parent: Type<'a>, name: &str, depth: usize) -> Option<(u32, u32)> {
        if depth > MAX_DEPTH || !matches!(parent.kind, STRUCT | UNION) {
            return None;
        }
        parent.entries().find_map(|[member_name, id, offset]| {
            // The top byte is a bitfield's width.
            let offset = offset & 0xff_ffff;
            if member_name != 0 {
                return self.is_named(member_name, name).then_some((offset, id));
            }
            let (inner, id) = self.member(self.underlying(id)?, name, depth + 1)?;
            Some((offset + inner, id))
        })
    }

    /// For a path such as `task_struct.se.cfs_rq`. An array stands for its first element.
    pub fn bit_offset(&self, path: &str) -> Option<u32> {
        let mut names = path.split('.');
        let mut parent = self.by_id(self.struct_id(names.next()?)?);
        names.try_fold(0, |total, name| {
            let (offset, id) = self.member(parent?, name, 0)?;
            parent = self.underlying(id);
            Some(total + offset)
        })
    }

    pub fn offset(&self, path: &str) -> Option<u32> {
        Some(self.bit_offset(path)? / 8)
    }

    pub fn size_of(&self, name: &str) -> Option<u32> {
        Some(self.by_id(self.struct_id(name)?)?.size_or_type)
    }

    pub fn function_id(&self, name: &str) -> Option<u32> {
        self.id_of(FUNC, name)
    }

    pub fn has_function(&self, name: &str) -> bool {
        self.function_id(name).is_some()
    }

    /// BTF in which only these functions and tracepoints keep their names, and all keep their ids.
    /// That is all that aya needs to load a program, and it takes no parsing.
    pub fn outline(&self, functions: &[&str], tracepoints: &[&str]) -> Btf {
        let functions = functions.iter().map(|name| (FUNC, name.to_string()));
        let wanted =
            functions.chain(tracepoints.iter().map(|name| (TYPEDEF, format!("btf_trace_{name}"))));
        let mut found: Vec<_> = wanted
            .filter_map(|(kind, name)| Some((self.id_of(kind, &name)?, kind, name)))
            .collect();
        found.sort();
        let (mut outline, mut last) = (Btf::new(), 0);
        for (id, kind, name) in found {
            for _ in last + 1..id {
                outline.add_type(BtfType::Ptr(Ptr::new(0, 0)));
            }
            let name = outline.add_string(&name);
            last = outline.add_type(if kind == FUNC {
                BtfType::Func(Func::new(name, 0, FuncLinkage::Static))
            } else {
                // SAFETY: a `Typedef` is the three words of the format. aya has no public constructor.
                BtfType::Typedef(unsafe {
                    std::mem::transmute::<[u32; 3], Typedef>([name, TYPEDEF << 24, 0])
                })
            });
        }
        outline
    }

    pub fn has_tracepoint(&self, name: &str) -> bool {
        self.by_name(TYPEDEF, &format!("btf_trace_{name}")).is_some()
    }

    pub fn enumerator(&self, enumeration: &str, name: &str) -> Option<u32> {
        let found = self.by_name(ENUM, enumeration)?;
        found.entries().find(|entry| self.is_named(entry[0], name)).map(|entry| entry[1])
    }

    /// The variable's offset in each CPU's area.
    pub fn percpu(&self, name: &str) -> Option<u32> {
        let section = self.by_name(DATASEC, ".data..percpu")?;
        let is_wanted =
            |id| self.by_id(id).is_some_and(|variable| self.is_named(variable.name, name));
        section.entries().find(|entry| is_wanted(entry[0])).map(|entry| entry[1])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// `struct outer { int a; union { struct inner { int a; int b: 1; } b; }; }`
    fn sample() -> Vec<u8> {
        let strings = b"\0outer\0inner\0a\0b\0";
        let (outer, inner, a, b) = (1, 7, 13, 15);
        let types = [
            &[0, INT << 24, 4, 32][..],
            &[inner, (STRUCT << 24) | 2, 8, a, 1, 0, b, 1, (1 << 24) | 35],
            &[0, (UNION << 24) | 1, 8, b, 2, 0],
            &[outer, (STRUCT << 24) | 2, 16, a, 1, 0, 0, 3, 64],
        ]
        .concat();
        let size = types.len() as u32 * 4;
        let header = [u32::from(MAGIC) | (1 << 16), 24, 0, size, size, strings.len() as u32];
        [bytemuck::cast_slice(&header), bytemuck::cast_slice(&types), &strings[..]].concat()
    }

    #[test]
    fn paths_lead_through_anonymous_members_to_bitfields() {
        let bytes = sample();
        let types = Types::parse(&bytes).unwrap();
        assert_eq!(types.offset("outer.b.a"), Some(8));
        assert_eq!(types.bit_offset("outer.b.b"), Some(99));
        assert_eq!(types.size_of("outer"), Some(16));
        assert_eq!(
            [types.offset("outer.c"), types.offset("outer.a.a"), types.offset("none.a")],
            [None; 3]
        );
    }

    proptest! {
        #![proptest_config(crate::timeline::testing::config(512))]

        /// `--btf` takes any file, so damage gives an error or an answer and never a panic or a hang.
        #[test]
        fn damaged_btf_is_survived(at in 2..sample().len(), byte: u8) {
            let mut bytes = sample();
            bytes[at] = byte;
            if let Ok(types) = Types::parse(&bytes) {
                prop_assert_eq!(types.offset("outer.missing"), None);
            }
        }
    }
}
