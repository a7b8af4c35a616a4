//! Reading the types of a function from the validator's tables.

use wasmparser::PrimitiveValType as Primitive;
use wasmparser::component_types::{
    ComponentDefinedType as Defined, ComponentFuncType, ComponentValType,
};
use wasmparser::types::Types;

use super::{Fields, WitType};

/// A small binary can name a type many times over, so what it unfolds to is bounded, for the whole component.
const MAX_UNFOLDED_BYTES: usize = 8 << 20;
/// What each part of a type costs of that, besides its name.
const NODE_BYTES: usize = 64;
const MAX_DEPTH: usize = 24;

/// A part of a type, or why JSON cannot carry it, in words that follow "since".
type Read<T> = Result<T, &'static str>;

/// Reads the types of one component's functions, within one budget for all.
pub(in crate::backend) struct TypeReader<'a> {
    types: &'a Types,
    budget: usize,
}

impl<'a> TypeReader<'a> {
    pub(in crate::backend) fn new(types: &'a Types) -> Self {
        Self {
            types,
            budget: MAX_UNFOLDED_BYTES,
        }
    }

    /// A function's parameters and result, or why JSON cannot carry them.
    pub(in crate::backend) fn function(
        &mut self,
        function: &ComponentFuncType,
    ) -> Read<(Fields, Option<WitType>)> {
        if function.async_ {
            return Err("it is async");
        }
        let parameters = self.fields(
            function.params.iter().map(|(name, ty)| (name.as_str(), ty)),
            0,
        )?;
        Ok((parameters, self.optional(function.result.as_ref(), 0)?))
    }

    fn charge(&mut self, bytes: usize) -> Read<()> {
        self.budget = self
            .budget
            .checked_sub(NODE_BYTES + bytes)
            .ok_or("the component's types are too large")?;
        Ok(())
    }

    fn name(&mut self, name: &str) -> Read<String> {
        self.charge(name.len()).map(|()| name.to_owned())
    }

    fn fields<'f>(
        &mut self,
        fields: impl Iterator<Item = (&'f str, &'f ComponentValType)>,
        depth: usize,
    ) -> Read<Fields> {
        fields
            .map(|(name, ty)| Ok((self.name(name)?, self.value(ty, depth)?)))
            .collect::<Read<_>>()
            .map(Fields)
    }

    fn optional(&mut self, ty: Option<&ComponentValType>, depth: usize) -> Read<Option<WitType>> {
        ty.map(|ty| self.value(ty, depth)).transpose()
    }

    fn value(&mut self, ty: &ComponentValType, depth: usize) -> Read<WitType> {
        self.charge(0)?;
        if depth == MAX_DEPTH {
            return Err("its types are nested too deep");
        }
        let depth = depth + 1;
        let defined = match ty {
            ComponentValType::Primitive(ty) => return primitive(*ty),
            ComponentValType::Type(id) => &self.types[*id],
        };
        Ok(match defined {
            Defined::Primitive(ty) => primitive(*ty)?,
            Defined::List { element, .. } => match self.value(element, depth)? {
                WitType::Integer {
                    signed: false,
                    bits: 8,
                } => WitType::Bytes,
                element => WitType::List(Box::new(element)),
            },
            Defined::Tuple(tuple) => WitType::Tuple(
                tuple
                    .types
                    .iter()
                    .map(|ty| self.value(ty, depth))
                    .collect::<Read<_>>()?,
            ),
            Defined::Record(record) => WitType::Record(self.fields(
                record.fields.iter().map(|(name, ty)| (name.as_str(), ty)),
                depth,
            )?),
            Defined::Enum(names) => WitType::Enum(
                names
                    .iter()
                    .map(|name| self.name(name))
                    .collect::<Read<_>>()?,
            ),
            Defined::Flags(names) => WitType::Flags(
                names
                    .iter()
                    .map(|name| self.name(name))
                    .collect::<Read<_>>()?,
            ),
            Defined::Variant(variant) => {
                let cases = variant.cases.iter().map(|(tag, case)| {
                    Ok((self.name(tag)?, self.optional(case.ty.as_ref(), depth)?))
                });
                WitType::Variant(cases.collect::<Read<_>>()?)
            }
            Defined::Option { ty, .. } => WitType::Option(Box::new(self.value(ty, depth)?)),
            Defined::Result { ok, err, .. } => WitType::Result(
                self.optional(ok.as_ref(), depth)?.map(Box::new),
                self.optional(err.as_ref(), depth)?.map(Box::new),
            ),
            Defined::Own(_) | Defined::Borrow(_) => return Err("it takes or gives a resource"),
            _ => return Err("it uses a stream, a future or another type beyond WASI 0.2"),
        })
    }
}

fn primitive(ty: Primitive) -> Read<WitType> {
    let integer = |signed: bool, bits: u32| WitType::Integer { signed, bits };
    Ok(match ty {
        Primitive::Bool => WitType::Bool,
        Primitive::S8 => integer(true, 8),
        Primitive::U8 => integer(false, 8),
        Primitive::S16 => integer(true, 16),
        Primitive::U16 => integer(false, 16),
        Primitive::S32 => integer(true, 32),
        Primitive::U32 => integer(false, 32),
        Primitive::S64 => integer(true, 64),
        Primitive::U64 => integer(false, 64),
        Primitive::F32 => WitType::F32,
        Primitive::F64 => WitType::F64,
        Primitive::Char => WitType::Char,
        Primitive::String => WitType::String,
        Primitive::ErrorContext => return Err("it uses an error context"),
    })
}
