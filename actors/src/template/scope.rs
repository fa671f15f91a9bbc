//! What a template reads. JSON is taken apart only as far as it is looked into.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};
use parking_lot::Mutex;
use serde::Serialize;

use crate::json::{Json, MAX_DEPTH};

/// No template can spell this name.
const DIGITS: &str = "$digits";
/// A list or object of at least this many bytes caches its parsed parts, so that reading it again is cheap.
const LARGE: usize = 256;

/// The names that a template can read.
#[derive(Clone, Default)]
pub struct Scope {
    names: BTreeMap<String, Value>,
    digits: Arc<Digits>,
}

impl Scope {
    /// With each field of `names`, which is copied.
    pub fn new(names: &impl Serialize) -> Self {
        Json::of(names).fields().iter().fold(Self::default(), |scope, (name, value)| scope.with(name, value))
    }

    pub fn with(mut self, name: &str, value: &Json) -> Self {
        self.names.insert(name.to_owned(), self.digits.read(value));
        self
    }

    pub fn with_table<'a>(mut self, name: &str, fields: impl IntoIterator<Item = (&'a str, Json)>) -> Self {
        self.names.insert(name.to_owned(), self.put_together(self.fields(fields)));
        self
    }

    /// The table `job`. Its `inputs` is a list that copies none of them.
    pub fn with_job<'a>(
        mut self,
        fields: impl IntoIterator<Item = (&'a str, Json)>,
        inputs: impl IntoIterator<Item = Json>,
    ) -> Self {
        let (mut job, values) = (self.fields(fields), inputs.into_iter().map(Part::Unread).collect());
        job.places.insert("inputs".into(), job.values.len());
        job.values.push(Part::Kept(self.put_together(Parts { values, is_list: true, ..Parts::default() })));
        self.names.insert("job".into(), self.put_together(job));
        self
    }

    fn fields<'a>(&self, fields: impl IntoIterator<Item = (&'a str, Json)>) -> Parts {
        Parts::of_fields(fields.into_iter().map(|(name, field)| (name.to_owned(), field)), &self.digits)
    }

    fn put_together(&self, parts: Parts) -> Value {
        Value::from_object(Container { json: None, digits: self.digits.clone(), parts: parts.into() })
    }

    pub(super) fn root(&self) -> Value {
        let digits = (DIGITS.to_owned(), Value::from_dyn_object(self.digits.clone()));
        Value::from_pairs(self.names.clone().into_iter().chain([digits]))
    }

    pub(super) fn get(&self, path: &str) -> Option<Value> {
        let found = path.split('.').try_fold(self.root(), |value, name| value.get_attr(name));
        found.ok().filter(|value| !value.is_undefined())
    }

    /// What an expression over this scope came to.
    pub(super) fn to_json(&self, value: &Value) -> Result<Json, Error> {
        self.digits.write(value)
    }
}

/// How `{{ value }}` reads: a string as it is, and anything else as JSON.
pub(super) fn to_text(state: &State, value: &Value) -> Result<String, Error> {
    if let Some(text) = value.as_str() {
        return Ok(text.to_owned());
    }
    let digits = state.lookup(DIGITS).and_then(|digits| digits.downcast_object::<Digits>()).unwrap_or_default();
    Ok(digits.write(value)?.text().into_owned())
}

/// The text that each float was last read from. A template computes with floats, but a number that it only
/// passes on must keep all its digits.
#[derive(Debug, Default)]
struct Digits(Mutex<HashMap<u64, Json>>);

impl Object for Digits {}

impl Digits {
    fn read(self: &Arc<Self>, json: &Json) -> Value {
        let text = json.as_str();
        if json.is_object() || json.is_list() {
            return Value::from_object(Container {
                json: Some(json.clone()),
                digits: self.clone(),
                parts: OnceLock::new(),
            });
        }
        let whole = || {
            let small = text.parse::<u64>().map(Value::from).or_else(|_| text.parse::<i64>().map(Value::from));
            small.or_else(|_| text.parse::<i128>().map(Value::from)).ok()
        };
        let float = || {
            let float = text.parse::<f64>().ok()?;
            self.0.lock().insert(float.to_bits(), json.clone());
            Some(Value::from(float))
        };
        let flag = || text.parse::<bool>().map(Value::from).ok();
        json.string().map(|text| Value::from(&*text)).or_else(whole).or_else(float).or_else(flag).unwrap_or(().into())
    }

    fn write(&self, value: &Value) -> Result<Json, Error> {
        if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { self.write_within(value, MAX_DEPTH) }
    }

    fn write_within(&self, value: &Value, levels: usize) -> Result<Json, Error> {
        let unwritable = |why: String| Error::new(ErrorKind::BadSerialization, why);
        let inner = |value: &Value| match levels.checked_sub(1) {
            Some(levels) => self.write_within(value, levels),
            None => Err(unwritable(format!("the result is nested more than {MAX_DEPTH} deep"))),
        };
        let float = || f64::try_from(value.clone()).ok().filter(|_| value.is_number() && !value.is_integer());
        let as_read = value.downcast_object_ref::<Container>().and_then(|container| container.json.clone());
        if let Some(json) = as_read.or_else(|| self.0.lock().get(&float()?.to_bits()).cloned()) {
            return Ok(json);
        }
        Ok(match value.kind() {
            ValueKind::Seq | ValueKind::Iterable => {
                Json::list(value.try_iter()?.map(|item| inner(&item)).collect::<Result<Vec<_>, _>>()?)
            }
            ValueKind::Map => {
                let field = |name: Value| Ok((inner(&name)?.text().into_owned(), inner(&value.get_item(&name)?)?));
                Json::object(value.try_iter()?.map(field).collect::<Result<Vec<_>, Error>>()?)
            }
            ValueKind::Invalid => return Err(unwritable(value.to_string())),
            _ => Json::of(value),
        })
    }
}

/// A list or an object.
#[derive(Debug)]
struct Container {
    /// `None` for one that was put together from its parts.
    json: Option<Json>,
    digits: Arc<Digits>,
    parts: OnceLock<Parts>,
}

#[derive(Debug, Default)]
struct Parts {
    values: Vec<Part>,
    /// For an object, the place of each field.
    places: BTreeMap<String, usize>,
    is_list: bool,
}

#[derive(Debug)]
enum Part {
    Unread(Json),
    Kept(Value),
}

impl Part {
    fn new(json: Json, digits: &Arc<Digits>) -> Self {
        let is_large = json.as_str().len() >= LARGE && (json.is_object() || json.is_list());
        if is_large { Self::Kept(digits.read(&json)) } else { Self::Unread(json) }
    }
}

impl Parts {
    fn of_fields(fields: impl Iterator<Item = (String, Json)>, digits: &Arc<Digits>) -> Self {
        let (places, values) =
            fields.enumerate().map(|(at, (name, json))| ((name, at), Part::new(json, digits))).unzip();
        Self { values, places, is_list: false }
    }
}

impl Container {
    fn is_list(&self) -> bool {
        self.json.as_ref().map_or_else(|| self.parts().is_list, Json::is_list)
    }

    fn parts(&self) -> &Parts {
        self.parts.get_or_init(|| match &self.json {
            Some(list) if list.is_list() => {
                let values = list.items().map(|item| Part::new(item, &self.digits)).collect();
                Parts { values, is_list: true, ..Parts::default() }
            }
            object => {
                let fields = object.iter().flat_map(Json::fields).map(|(name, field)| (name.into_owned(), field));
                Parts::of_fields(fields, &self.digits)
            }
        })
    }
}

impl Object for Container {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.is_list() { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let place = if self.is_list() { key.as_usize()? } else { *self.parts().places.get(key.as_str()?)? };
        Some(match self.parts().values.get(place)? {
            Part::Unread(json) => self.digits.read(json),
            Part::Kept(value) => value.clone(),
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        if self.is_list() {
            return Enumerator::Seq(self.parts().values.len());
        }
        let mut names: Vec<_> = self.parts().places.iter().collect();
        names.sort_by_key(|(_, place)| **place);
        Enumerator::Values(names.into_iter().map(|(name, _)| Value::from(&**name)).collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.parts().values.len())
    }
}
