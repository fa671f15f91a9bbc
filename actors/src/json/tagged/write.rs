//! Turns serde's plain form of an enum into the tagged one, as it is written.

use serde::ser::{Error, Impossible, Serialize, SerializeMap, SerializeStruct, SerializeStructVariant, Serializer};

/// Takes a variant that is empty, has named fields or wraps a struct.
pub struct Tagging<S> {
    tag: &'static str,
    /// The variant's name, once it is known.
    name: &'static str,
    inner: S,
}

/// An object that has its tag, and takes the other fields.
pub struct Tagged<Map>(Map);

impl<S: Serializer> Tagging<S> {
    pub fn new(tag: &'static str, inner: S) -> Self {
        Self { tag, name: "", inner }
    }

    fn open(self) -> Result<Tagged<S::SerializeMap>, S::Error> {
        let mut map = self.inner.serialize_map(None)?;
        map.serialize_entry(self.tag, self.name).map(|()| Tagged(map))
    }
}

macro_rules! refuse {
    ($($method:ident $(<$value:ident>)? ($($argument:ty),*) -> $ok:ident;)*) => {$(
        fn $method$(<$value: Serialize + ?Sized>)?(self, $(_: $argument),*) -> Result<Self::$ok, S::Error> {
            Err(Error::custom("only a variant with named fields has a place for its tag"))
        }
    )*};
}

type Name = &'static str;

impl<S: Serializer> Serializer for Tagging<S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeStruct = Tagged<S::SerializeMap>;
    type SerializeStructVariant = Tagged<S::SerializeMap>;
    type SerializeMap = Impossible<S::Ok, S::Error>;
    type SerializeSeq = Impossible<S::Ok, S::Error>;
    type SerializeTuple = Impossible<S::Ok, S::Error>;
    type SerializeTupleStruct = Impossible<S::Ok, S::Error>;
    type SerializeTupleVariant = Impossible<S::Ok, S::Error>;

    fn serialize_unit_variant(self, _: Name, _: u32, name: Name) -> Result<S::Ok, S::Error> {
        Self { name, ..self }.open()?.0.end()
    }

    fn serialize_struct_variant(
        self,
        _: Name,
        _: u32,
        name: Name,
        _: usize,
    ) -> Result<Self::SerializeStruct, S::Error> {
        Self { name, ..self }.open()
    }

    fn serialize_newtype_variant<T>(self, _: Name, _: u32, name: Name, wrapped: &T) -> Result<S::Ok, S::Error>
    where
        T: Serialize + ?Sized,
    {
        wrapped.serialize(Self { name, ..self })
    }

    fn serialize_struct(self, _: Name, _: usize) -> Result<Self::SerializeStruct, S::Error> {
        self.open()
    }

    refuse! {
        serialize_bool(bool) -> Ok; serialize_char(char) -> Ok; serialize_str(&str) -> Ok; serialize_bytes(&[u8]) -> Ok;
        serialize_i8(i8) -> Ok; serialize_i16(i16) -> Ok; serialize_i32(i32) -> Ok; serialize_i64(i64) -> Ok;
        serialize_u8(u8) -> Ok; serialize_u16(u16) -> Ok; serialize_u32(u32) -> Ok; serialize_u64(u64) -> Ok;
        serialize_f32(f32) -> Ok; serialize_f64(f64) -> Ok;
        serialize_none() -> Ok; serialize_some<T>(&T) -> Ok;
        serialize_unit() -> Ok; serialize_unit_struct(Name) -> Ok; serialize_newtype_struct<T>(Name, &T) -> Ok;
        serialize_map(Option<usize>) -> SerializeMap;
        serialize_seq(Option<usize>) -> SerializeSeq;
        serialize_tuple(usize) -> SerializeTuple;
        serialize_tuple_struct(Name, usize) -> SerializeTupleStruct;
        serialize_tuple_variant(Name, u32, Name, usize) -> SerializeTupleVariant;
    }
}

impl<Map: SerializeMap> SerializeStruct for Tagged<Map> {
    type Ok = Map::Ok;
    type Error = Map::Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, field: &T) -> Result<(), Map::Error> {
        self.0.serialize_entry(name, field)
    }

    fn end(self) -> Result<Map::Ok, Map::Error> {
        self.0.end()
    }
}

impl<Map: SerializeMap> SerializeStructVariant for Tagged<Map> {
    type Ok = Map::Ok;
    type Error = Map::Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, field: &T) -> Result<(), Map::Error> {
        self.0.serialize_entry(name, field)
    }

    fn end(self) -> Result<Map::Ok, Map::Error> {
        self.0.end()
    }
}
