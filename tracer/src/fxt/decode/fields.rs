//! Finds arguments by key. Text is compared only once, when a string is defined.

use super::*;
use crate::fxt::values::Keyed;
use crate::fxt::wire::{Arguments, LAST_STRING_INDEX, StrRef};

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Nothing,
    Key(Key),
    Syscall(SyscallId),
    Counter(CounterId),
}

/// What each string index stands for.
#[derive(Default)]
pub struct Meanings(Vec<Meaning>);

impl Meanings {
    pub fn define(&mut self, index: u16, text: &[u8]) {
        // A counter that is declared again keeps its index, and so its id.
        if !matches!(self.get(StrRef::Indexed(index)), Meaning::Counter(_)) {
            self.set(index, Key::from_text(text).map_or(Meaning::Nothing, Meaning::Key));
        }
    }

    pub fn set(&mut self, index: u16, meaning: Meaning) {
        if (1..=LAST_STRING_INDEX).contains(&index) {
            let index = usize::from(index);
            self.0.resize(self.0.len().max(index + 1), Meaning::Nothing);
            self.0[index] = meaning;
        }
    }

    #[inline(always)]
    pub fn get(&self, string: StrRef<'_>) -> Meaning {
        match string {
            StrRef::Indexed(index) => *self.0.get(usize::from(index)).unwrap_or(&Meaning::Nothing),
            StrRef::Inline(_) => Meaning::Nothing,
        }
    }

    #[inline(always)]
    pub fn key(&self, string: StrRef<'_>) -> Option<Key> {
        if let Meaning::Key(key) = self.get(string) { Some(key) } else { None }
    }

    /// `None` for a value that a later version added.
    #[inline(always)]
    pub fn keyed<T: Keyed>(&self, value: Value<'_>) -> Option<T> {
        let Value::String(string) = value else { return None };
        T::from_key(self.key(string)?)
    }

    #[inline(always)]
    pub fn syscall(&self, value: Value<'_>) -> Result<SyscallId, Damage> {
        match value {
            Value::String(name) if let Meaning::Syscall(id) = self.get(name) => Ok(id),
            _ => Err(Damage::Undeclared),
        }
    }
}

/// A record's arguments. Each can be taken once, so that those left over can be counted.
/// An optional one of the wrong type counts as absent.
pub struct Fields<'a> {
    values: [(Option<Key>, Value<'a>); 15],
    len: usize,
    pub left: u64,
}

impl<'a> Fields<'a> {
    pub fn new(arguments: &Arguments<'a>, meanings: &Meanings) -> Result<Self, Skip> {
        let mut fields = Self { values: [(None, Value::Null); 15], len: 0, left: 0 };
        for (slot, argument) in fields.values.iter_mut().zip(arguments.clone()) {
            let argument = argument?;
            *slot = (meanings.key(argument.name), argument.value);
            fields.len += 1;
        }
        fields.left = fields.len as u64;
        if fields.flag(Key::Derived) { Err(Skip::Silent) } else { Ok(fields) }
    }

    fn take<T>(&mut self, key: Key, convert: impl FnOnce(Value<'a>) -> Option<T>) -> Option<T> {
        let (name, value) =
            self.values[..self.len].iter_mut().find(|field| field.0 == Some(key))?;
        let value = convert(*value)?;
        *name = None;
        self.left -= 1;
        Some(value)
    }

    pub fn value(&mut self, key: Key) -> Option<Value<'a>> {
        self.take(key, Some)
    }

    pub fn flag(&mut self, key: Key) -> bool {
        self.value(key) == Some(Value::Bool(true))
    }

    pub fn number<T: TryFrom<i128>>(&mut self, key: Key) -> Option<T> {
        self.take(key, Value::integer)
    }

    pub fn required<T: TryFrom<i128>>(&mut self, key: Key) -> Result<T, Damage> {
        self.number(key).ok_or(Damage::Malformed)
    }

    pub fn cpu(&mut self) -> Result<Cpu, Damage> {
        cpu(self.required(Key::Cpu)?)
    }

    pub fn optional_cpu(&mut self) -> Result<Option<Cpu>, Damage> {
        self.number(Key::Cpu).map(cpu).transpose()
    }

    pub fn koid(&mut self, key: Key) -> Option<Koid> {
        self.take(key, |value| if let Value::Koid(koid) = value { Some(koid) } else { None })
    }

    /// Text is always inline, so that a small record cannot stand for much memory.
    pub fn optional_text(&mut self, key: Key) -> Option<&'a str> {
        self.take(key, |value| match value {
            Value::String(StrRef::Inline(bytes)) => str::from_utf8(bytes).ok(),
            _ => None,
        })
    }

    pub fn text(&mut self, key: Key) -> Result<&'a str, Damage> {
        self.optional_text(key).ok_or(Damage::Malformed)
    }

    pub fn hex(&mut self, key: Key) -> Option<Name> {
        Some(Name(hex::decode(self.optional_text(key)?).ok()?.into()))
    }

    pub fn name(&mut self, text_key: Key, hex_key: Key) -> Option<Name> {
        self.optional_text(text_key).map(Name::from).or_else(|| self.hex(hex_key))
    }
}
