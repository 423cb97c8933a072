//! How JSON, which has only text and small numbers, spells bytes and names.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use data_encoding::{BASE64, HEXLOWER, HEXLOWER_PERMISSIVE};
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::key::Digest;

/// A string if they are plain text, and otherwise `{"base64": "…"}`.
#[derive(Default, PartialEq)]
pub struct Bytes<'a>(pub Cow<'a, [u8]>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Encoded {
    base64: String,
}

impl<'a> From<&'a [u8]> for Bytes<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self(bytes.into())
    }
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Any other control character would take six bytes.
        let is_plain = |&byte: &u8| (byte >= b' ') | matches!(byte, b'\t' | b'\n' | b'\r');
        match str::from_utf8(self) {
            Ok(text) if self.iter().all(is_plain) => serializer.serialize_str(text),
            _ => Encoded { base64: BASE64.encode(self) }.serialize(serializer),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Bytes<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(BytesVisitor)
    }
}

struct BytesVisitor;

impl<'de> Visitor<'de> for BytesVisitor {
    type Value = Bytes<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string, or an object with the field base64")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(text.as_bytes().into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Bytes(text.as_bytes().to_vec().into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let Encoded { base64 } = Encoded::deserialize(de::value::MapAccessDeserializer::new(map))?;
        let bytes = BASE64.decode(base64.as_bytes());
        Ok(Bytes(bytes.map_err(|_| de::Error::custom("its base64 is malformed"))?.into()))
    }
}

/// At most 16 bytes, as hexadecimal digits. Many readers of JSON would round a number that large.
#[derive(Clone, Copy, PartialEq)]
pub struct Hex<const BYTES: usize>(pub [u8; BYTES]);

impl From<Digest> for Hex<16> {
    fn from(digest: Digest) -> Self {
        Self(digest.to_bytes())
    }
}

impl From<Hex<16>> for Digest {
    fn from(hex: Hex<16>) -> Self {
        Self::from_bytes(hex.0)
    }
}

impl From<u64> for Hex<8> {
    fn from(number: u64) -> Self {
        Self(number.to_be_bytes())
    }
}

impl From<Hex<8>> for u64 {
    fn from(hex: Hex<8>) -> Self {
        Self::from_be_bytes(hex.0)
    }
}

impl<const BYTES: usize> Serialize for Hex<BYTES> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(HEXLOWER.encode_mut_str(&self.0, &mut [0; 32][..2 * BYTES]))
    }
}

impl<'de, const BYTES: usize> Deserialize<'de> for Hex<BYTES> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (digits, mut bytes) = (Bytes::deserialize(deserializer)?, [0; BYTES]);
        if digits.len() != 2 * BYTES || HEXLOWER_PERMISSIVE.decode_mut(&digits, &mut bytes).is_err()
        {
            return Err(de::Error::custom(format!("expected {} hexadecimal digits", 2 * BYTES)));
        }
        Ok(Self(bytes))
    }
}

/// As the command spells it.
pub struct Named<T>(pub T);

impl<T: fmt::Display> Serialize for Named<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: FromStr<Err: fmt::Display>> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = Bytes::deserialize(deserializer)?;
        String::from_utf8_lossy(&name).parse().map(Self).map_err(de::Error::custom)
    }
}
